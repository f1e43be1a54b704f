"""A request's settings: what it inherits, and which of them are the core's."""

from collections.abc import Mapping
from typing import Any

from neurond.v1.service_pb2 import TrainRequest
from neurond.v1.training_pb2 import Settings
from neurond_server.messages import set_fields
from nn_core.columns import Kind
from nn_core.errors import InputError, listed, quoted
from nn_core.settings import STOP_RULES

# These say how to read the rows. All the others say how to train.
_ABOUT_TARGET = ("target", "task", "class_weights", "balance_classes")
_ABOUT_DATA = (*_ABOUT_TARGET, "columns", "weight_column", "group_column", "time_column")
_VALIDATION = ("group_column", "time_column")
_NEVER_INHERITED = ("report_epochs", "report_rows")


def core_options(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in set_fields(settings).items() if name not in _ABOUT_DATA}


def column_kinds(columns: Mapping[str, str]) -> dict[str, Kind]:
    for name, kind in columns.items():
        if kind not in list(Kind):
            raise InputError(
                f"{quoted(name)} cannot be {quoted(kind)}; choose from {listed(Kind)}", "columns"
            )
    return {name: Kind(kind) for name, kind in sorted(columns.items())}


def inherit(request: TrainRequest, earlier: Settings) -> tuple[Settings, list[str]]:
    """The request's settings on top of the last training's, with remarks on what stays and differs."""
    given, before = set_fields(request.settings), set_fields(earlier)
    replaced = {*given, *_NEVER_INHERITED}
    if given.keys() & STOP_RULES or given.get("validation_fraction") == 0:
        replaced.update(STOP_RULES)
    if given.keys() & _VALIDATION or request.HasField("validation_inputs"):
        replaced.update(_VALIDATION)
    if given.keys() & {"class_weights", "balance_classes"}:
        replaced.update(["class_weights", "balance_classes"])
    if "target" in given and "target" in before and given["target"] != before["target"]:
        replaced.update(_ABOUT_TARGET)
    if given.get("optimizer", before.get("optimizer")) != before.get("optimizer"):
        replaced.update(["learning_rate", "momentum"])
    replaced.update(
        name
        for table, name in (("targets", "target"), ("weights", "weight_column"))
        if getattr(request, table).dataset
    )

    kept = {name: value for name, value in before.items() if name not in replaced}
    changed = [
        f"{name} {before[name]} -> {given[name]}"
        for name in before
        if given.get(name, before[name]) != before[name]
    ]
    remarks = [f"Inherited {', '.join(f'{name}={value}' for name, value in kept.items())}."] * bool(kept)
    remarks += [f"Changed {', '.join(changed)}."] * bool(changed)
    columns = before.get("columns", {}) | given.get("columns", {})
    return Settings(**kept | given | {"columns": columns}), remarks
