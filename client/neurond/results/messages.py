"""Converts replies to the dataclasses of this package, which have the same names and fields."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any, TypeVar

from google.protobuf.message import Message

from neurond import results
from neurond.protocol import wire
from neurond.v1 import data_pb2, resources_pb2, training_pb2
from neurond.v1.service_pb2 import CompareResponse, EvaluateResponse

Result = TypeVar("Result")


def convert(message: Message, kind: type[Result]) -> Result:
    return kind(**fields_of(message))


def fields_of(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {
        field.name: None
        if field.has_presence and not message.HasField(field.name)
        else _value(getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
    }
    if isinstance(message, resources_pb2.Version):
        fields["classes"] = wire.parse_labels(message.classes, fields.pop("label_type"))
    elif isinstance(message, resources_pb2.Publication):
        fields |= {
            "network": message.version.network,
            "version": message.version.number,
            "details": fields["version"],
        }
    elif isinstance(message, training_pb2.Training):
        fields |= {name: fields[name] or {} for name in ("overrides", "settings")}
    elif isinstance(message, training_pb2.Trial):
        fields["settings"] = fields["settings"] or {}
    elif isinstance(message, resources_pb2.Job):
        fields["state"] = resources_pb2.JobState.Name(message.state).removeprefix("JOB_STATE_").lower()
    return fields


def _value(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if not isinstance(value, Message):
        if isinstance(value, Mapping):
            return dict(sorted(value.items()))
        items = list(map(_value, value))
        return items if items and not isinstance(items[0], results.Result) else results.Listing(items)
    name = value.DESCRIPTOR.name
    if name == "Timestamp":
        return value.ToDatetime(UTC)  # type: ignore[attr-defined]
    if name == "Tensor":
        return _sample(value)  # type: ignore[arg-type]
    if name == "Settings":
        return {field.name: _value(given) for field, given in value.ListFields()}
    return convert(value, getattr(results, name))


def _sample(tensor: data_pb2.Tensor) -> list[Any] | None:
    """As lists, so that results compare equal. A model file that was edited may hold a broken one."""
    try:
        return list(wire.unpack(tensor).tolist())
    except ValueError:
        return None


def evaluation(reply: EvaluateResponse) -> results.Evaluation:
    return results.Evaluation(**fields_of(reply.scores), version=reply.version, remarks=list(reply.remarks))


def compare_result(reply: CompareResponse) -> results.CompareResult:
    fields = fields_of(reply)
    return results.CompareResult(**vars(fields.pop("comparison")), **fields)
