"""The page on which a file is dropped, its columns are checked, and a training is started."""

import re
import shlex

import msgspec

from neurond.results import TablePreview
from neurond.results.messages import convert
from neurond_server.common.names import check_name
from neurond_server.transports.console.pages.asking import Asked, Shown, chosen_version, noting_problem
from neurond_server.transports.console.viewer import Viewer
from nn_core import InputError
from nn_core.data.columns import Kind

_MOST_SET_ASIDE = 10
_COLUMN_ADVICE = re.compile(r"""pass --column (?P<column>(?:[\w@%+=:,./-]|'[^']*'|"'")+)=(?P<kind>\w+)$""")
_READ_OPTION = re.compile(r"--(sheet|encoding|date-order|decimal-mark)\b")


class _Choices(msgspec.Struct):
    target: list[str] | None = None  # None until the viewer has chosen, so that a retrain suggests its own
    columns: dict[str, str] = {}


def train(_: Viewer, asked: Asked) -> Shown:
    return {"name": asked["network"]}


def reading(viewer: Viewer, asked: Asked) -> Shown:
    """If the viewer's choices cannot be read, it shows why, above the columns as they are without them."""
    try:
        choices = msgspec.json.decode(asked["choices"] or "{}", type=_Choices)
    except msgspec.DecodeError:
        raise InputError("must hold a target and kinds of columns, as JSON", "choices") from None
    network = base = preview = None
    with noting_problem():  # most often the name is new
        network, base = chosen_version(viewer, Asked(network=check_name(asked["network"])))

    def read(**chosen: object) -> TablePreview:
        name = network.name if network else ""
        return convert(
            viewer.call("PreviewTable", network=name, inputs=asked.table(), **chosen), TablePreview
        )

    # A column that cannot be read as found is set aside, or there would be no table in which to correct it.
    aside = {name: kind for name, kind in choices.columns.items() if kind == Kind.IGNORED}
    for _ in range(_MOST_SET_ASIDE):
        with noting_problem() as problem:
            preview = read(columns=aside)
        if not (advice := _COLUMN_ADVICE.search(problem.message)):
            break
        aside[shlex.split(advice["column"])[0]] = Kind.IGNORED
    target = choices.target or []
    if preview:
        if choices.target is None and base:
            earlier = {each.name for each in base.columns if each.role == "target"}
            target = [each.name for each in preview.columns if each.name in earlier]
        with noting_problem() as problem:
            if target or choices.columns or aside:
                preview = read(target=target, columns=choices.columns)
    problem.message = _COLUMN_ADVICE.sub(r"choose “\g<kind>” under “Read as”", problem.message)
    if _READ_OPTION.search(problem.message):
        problem.message += ". Here, that option is under “How to read the file”."
    return {
        "network": network,
        "preview": preview,
        "target": target,
        "chosen": dict.fromkeys(aside, "") | choices.columns,
        "kinds": list(Kind),
        "problem": problem.message,
    }
