"""Whether one version can stand in for another: it takes the same requests, and its answers mean the same."""

from collections.abc import Callable, Iterable, Iterator

from neurond.protocol.keys import fold
from neurond.v1.resources_pb2 import ColumnUse, Version
from nn_core.data.columns import UNNAMED, Kind
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import listed
from nn_core.networks.architecture import Architecture

_WITHOUT_VALUES = ("empty", "constant")  # the core's reasons for leaving such a column out


def objections(live: Version, new: Version, earlier: Callable[[], Iterable[Version]]) -> Iterator[str]:
    """How serving `new` in place of `live` would break callers. `earlier` gives those served before it."""
    yield from filter(None, [_input_objection(live, new, earlier), output_objection(live, new)])


def output_objection(live: Version, new: Version) -> str:
    if live.task and new.task != live.task:
        return f"it changes the task from {live.task} to {new.task or 'none'}"
    had, has = _output_count(live), new.outputs
    if had != has and not live.classes:
        return f"it changes the number of outputs from {had} to {has}"
    classes = Vocabulary(new.classes)
    if dropped := [label for label in live.classes if classes.find(label) < 0]:
        return f"it drops the class {listed(dropped)}"
    was, now = ([c.name for c in each.columns if c.role == "target" and c.name] for each in (live, new))
    if was and now and set(map(fold, was)) != set(map(fold, now)):
        return f"it predicts {listed(now)} in place of {listed(was)}"
    return ""


def _output_count(version: Version) -> int:
    """Versions stored before `outputs` was recorded have it only in their first member's layers."""
    return version.outputs or Architecture.parse(version.members[0]).outputs


def _inputs(version: Version) -> dict[str, ColumnUse]:
    return {fold(column.name): column for column in version.columns if column.role == "input"}


def _input_objection(live: Version, new: Version, earlier: Callable[[], Iterable[Version]]) -> str:
    had, needs = _inputs(live), _inputs(new)
    # A column that was blank in the live version's table is one that callers sent before, and still may.
    if lapsed := {fold(c.name) for c in live.columns if c.reason in _WITHOUT_VALUES} & needs.keys():
        for version in earlier():
            had = {name: column for name, column in _inputs(version).items() if name in lapsed} | had
            if lapsed <= had.keys():
                break
    # A plain network that was created or loaded has no names until its first table gives it some. But one
    # that learned from a bare matrix has callers, who may send it a vector under any name.
    awaits_names = (
        UNNAMED in had and not live.automatic and live.origin not in ("train", "learn", "threshold")
    )
    if awaits_names and had[UNNAMED].width == sum(column.width for column in needs.values()):
        return ""
    if extra := [column.name for name, column in needs.items() if name not in had]:
        wanted = f"the column {listed(extra)}" if any(extra) else "a bare matrix"
        return f"it needs {wanted}, which the live version does not"
    for name, column in needs.items():
        old = had[name]
        if column.width != old.width or not Kind(column.kind).accepts(old.kind):
            where = listed([column.name]) if name else "each row"
            return f"it needs other values in {where} than the live version does"
    return ""
