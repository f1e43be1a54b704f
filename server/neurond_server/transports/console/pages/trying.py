"""A form for one row, and the answer to it with its reasons."""

import math
import re
from contextlib import suppress
from typing import Any

from google.protobuf.json_format import ParseDict

from neurond.results import InputColumn, Version, replies
from neurond.results.messages import convert
from neurond.v1.data_pb2 import Table
from neurond_server.transports.console.pages.asking import Asked, Shown, chosen_version, noting_problem
from neurond_server.transports.console.viewer import Viewer

_REASONS = 8
_MOST_CLASSES = 5
_INTERVAL = 0.9
_NOT_FOR_A_FORM = re.compile(r"^row 1, |pass --[a-z-]+, or ")  # in the table reader's errors


def row_form(viewer: Viewer, asked: Asked) -> Shown:
    network, version = chosen_version(viewer, asked)
    return {
        "network": network,
        "version": version,
        "versions": viewer.list_versions(network.name),
        "inputs": _inputs(viewer, version) if version else [],
    }


def answer(viewer: Viewer, asked: Asked) -> Shown:
    """The form names a cell by its column's place: "3" holds text, and "level 3" the index of a level."""
    version = viewer.get_version(f"{asked['network']}@{asked.number('version')}")
    inputs = _inputs(viewer, version)
    cells = {each.name: _cell(each, asked, place) for place, each in enumerate(inputs)}
    table = ParseDict({"rows": [cells.get("", cells)]}, Table())
    classifies = version.task == "classification"

    def ask(**options: Any) -> Any:
        request = {"network": f"{version.network}@{version.number}", "inputs": table}
        options |= {"packed": True, "unwatched": True}
        if classifies:
            options["top_k"] = min(len(version.classes), _MOST_CLASSES)
            return replies.classifications(
                viewer.call("Classify", **request, options=options).classifications
            )
        return replies.predictions(viewer.call("Predict", **request, options=options).predictions)

    found, explanations, unexplained = None, [], ""
    with noting_problem() as problem:
        found = ask()
    if found:
        with noting_problem() as no_reasons:
            explanations = ask(reasons=_REASONS).explanations[0]
        unexplained = no_reasons.message
        if version.task == "regression" and version.training and version.training.held_out:
            with noting_problem():
                found = ask(interval=_INTERVAL)
    return {
        "version": version,
        "found": found,
        "classifies": classifies,
        "explanations": explanations,
        "problem": _NOT_FOR_A_FORM.sub("", problem.message),
        "unexplained": unexplained,
    }


def _inputs(viewer: Viewer, version: Version) -> list[InputColumn]:
    reply = viewer.call("DescribeInputs", network=f"{version.network}@{version.number}")
    return [convert(each, InputColumn) for each in reply.inputs]


def _cell(column: InputColumn, asked: Asked, place: int) -> object:
    if asked[f"level {place}"]:
        return next(iter(column.levels[asked.number(f"level {place}") :]), None)
    if not (text := asked[str(place)].strip()):
        return None
    if column.kind == "vector":
        return [_number(each) for each in re.split(r"[\s,;]+", text.strip("[] "))]
    return _number(text) if column.kind == "number" else text


def _number(text: str) -> float | str:
    """The form shows decimal points, whatever the training file had. Other text is for the table reader."""
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text
