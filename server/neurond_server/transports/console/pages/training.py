"""The page on which a file is dropped, its columns are checked, and a training is started."""

import re

import msgspec

from neurond.results import TablePreview
from neurond.results.messages import convert
from neurond_server.common.names import check_name
from neurond_server.transports.console.pages.asking import Asked, Shown, chosen_version, noting_problem
from neurond_server.transports.console.viewer import Viewer
from nn_core import InputError
from nn_core.data.columns import Kind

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

    with noting_problem() as unreadable:
        preview = read(columns={name: kind for name, kind in choices.columns.items() if kind == Kind.IGNORED})
    target, problem = choices.target or [], unreadable
    if preview:
        if choices.target is None and base:
            earlier = {each.name for each in base.columns if each.role == "target"}
            target = [each.name for each in preview.columns if each.name in earlier]
        with noting_problem() as problem:
            preview = read(target=target, columns=choices.columns) if target or choices.columns else preview
    if _READ_OPTION.search(problem.message):
        problem.message += ". Here, that option is under “How to read the file”."
    return {
        "network": network,
        "preview": preview,
        "target": target,
        "chosen": choices.columns,
        "kinds": list(Kind),
        "problem": problem.message,
    }
