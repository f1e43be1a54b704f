"""A request's settings: what it inherits, and which of them are the core's."""

from collections.abc import Mapping
from typing import Any

from neurond.protocol.keys import fold
from neurond.v1.service_pb2 import TrainRequest
from neurond.v1.training_pb2 import Settings
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.models.messages import set_fields
from nn_core.automl.constraints import DIRECTIONS
from nn_core.automl.recipe import SHAPE_CHOICES
from nn_core.data.columns import Kind
from nn_core.errors import InputError, listed, quoted
from nn_core.training.settings import STOP_RULES, Budget

_CLASS_WEIGHTS = ("class_weights", "balance_classes")
_VALIDATION = ("group_column", "time_column")
# These say how to read the rows. All the others say how to train.
_ABOUT_DATA = ("target", "task", "columns", "weight_column", *_CLASS_WEIGHTS, *_VALIDATION)
_DEPENDANTS = {"target": ("task", "loss", *_CLASS_WEIGHTS), "task": ("loss", *_CLASS_WEIGHTS)}
_NEVER_INHERITED = ("report_epochs", "report_rows")


def core_options(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in set_fields(settings).items() if name not in _ABOUT_DATA}


def without_unchanged_shape(options: Mapping[str, Any], earlier: Settings) -> dict[str, Any]:
    """A warm start's options, less those that only repeat how its members were shaped."""
    before = set_fields(earlier)
    return {
        name: value
        for name, value in options.items()
        if name not in SHAPE_CHOICES or value != before.get(name)
    }


def tuning_budget(request: TrainRequest) -> Budget:
    given = {field.name: value for field, value in request.tuning.ListFields()}
    return Budget(**given, parameters=LIMITS.parameters, memory=LIMITS.job_memory_mib * MIB)


def column_kinds(columns: Mapping[str, str]) -> dict[str, Kind]:
    for name, kind in columns.items():
        if kind not in list(Kind):
            raise InputError(
                f"{quoted(name)} cannot be {quoted(kind)}; choose from {listed(Kind)}", "columns"
            )
    return {name: Kind(kind) for name, kind in sorted(columns.items())}


def inherit(request: TrainRequest, earlier: Settings, *, automatic: bool) -> tuple[Settings, list[str]]:
    """The request's settings on top of the last training's, with remarks on what stays and differs."""
    given, before = set_fields(request.settings), set_fields(earlier)
    replaced = _superseded(request, given, before, automatic)
    kept = {name: value for name, value in before.items() if name not in replaced}
    for name in kept.keys() & DIRECTIONS:
        kept[name] = _still_constrained(kept[name], given)
        if not kept[name]:
            del kept[name]
    changed = [f"{name} {before[name]} -> {given[name]}" for name in before if _differs(name, given, before)]
    remarks = []
    if kept:
        remarks.append(f"Inherited {', '.join(f'{name}={value}' for name, value in kept.items())}.")
    if changed:
        remarks.append(f"Changed {', '.join(changed)}.")
    columns = before.get("columns", {}) | given.get("columns", {})
    return Settings(**kept | given | {"columns": columns}), remarks


def _still_constrained(columns: list[str], given: Mapping[str, Any]) -> list[str]:
    """These inherited columns, less those that the request ignores or gives the other direction."""
    ignored = [name for name, kind in given.get("columns", {}).items() if kind == Kind.IGNORED]
    released = {
        fold(name) for names in (ignored, *(given.get(each, ()) for each in DIRECTIONS)) for name in names
    }
    return [name for name in columns if fold(name) not in released]


def _superseded(
    request: TrainRequest, given: Mapping[str, Any], before: Mapping[str, Any], automatic: bool
) -> set[str]:
    """Earlier settings that this request replaces, or that made sense only beside one that it replaces."""
    replaced = {*given, *_NEVER_INHERITED}
    if given.get("validation_fraction") == 0:
        replaced.update(STOP_RULES)
    for alternatives in (STOP_RULES, _VALIDATION, _CLASS_WEIGHTS):
        if given.keys() & alternatives:
            replaced.update(alternatives)
    for name, dependants in _DEPENDANTS.items():
        if _differs(name, given, before):
            replaced.update(dependants)
    if given.get("optimizer", before.get("optimizer")) != before.get("optimizer"):
        replaced.update(["learning_rate", "momentum"])
    if request.HasField("validation_inputs"):
        replaced.update(_VALIDATION)
    elif not any(each.get(way) for each in (given, before) for way in (*_VALIDATION, "validation_fraction")):
        # Any validation rows came in a table of their own, which is not inherited.
        replaced.add("validation_fraction" if automatic else "patience")
    for table, name in (("targets", "target"), ("weights", "weight_column")):
        if getattr(request, table).dataset:
            replaced.add(name)
    return replaced


def _differs(name: str, given: Mapping[str, Any], before: Mapping[str, Any]) -> bool:
    """Columns are remembered as the data spelled them, which need not be as they are typed."""
    if name not in given or name not in before:
        return False
    if name in ("target", *DIRECTIONS):
        return list(map(fold, given[name])) != list(map(fold, before[name]))
    return bool(
        fold(given[name]) != fold(before[name]) if name.endswith("_column") else given[name] != before[name]
    )
