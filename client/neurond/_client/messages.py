"""Converts replies to the dataclasses in `results`, which have the same names and fields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any, TypeVar

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from neurond import results
from neurond.protocol import wire
from neurond.results.reasons import with_integers
from neurond.v1 import data_pb2, reasons_pb2, resources_pb2, training_pb2
from neurond.v1.service_pb2 import PredictStreamResponse

Result = TypeVar("Result")
Answer = TypeVar("Answer", results.Predictions, results.Classifications)

_UNARY = PredictStreamResponse()  # a unary reply has no kept columns and no count of empty rows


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


def predictions(message: data_pb2.Predictions, part: PredictStreamResponse = _UNARY) -> results.Predictions:
    lower, upper = (
        (_array(message.lower), _array(message.upper)) if message.HasField("lower") else (None, None)
    )
    values = _array(message.values)
    return results.Predictions(
        message.version,
        list(message.names),
        values,
        lower,
        upper,
        dict(message.unknown),
        _texts(part.kept),
        part.empty_rows,
        list(message.remarks),
        list(message.levels),
        _array(message.quantiles).reshape(*values.shape, len(message.levels)) if message.levels else None,
        _explanations(message),
        out_of_range=dict(message.out_of_range),
        missing=dict(message.missing),
    )


def classifications(
    message: data_pb2.Classifications, part: PredictStreamResponse = _UNARY
) -> results.Classifications:
    return results.Classifications(
        version=message.version,
        classes=wire.parse_labels(message.classes, message.label_type),
        indices=_array(message.indices),
        probabilities=_array(message.probabilities),
        top_indices=_array(message.top) if message.HasField("top") else None,
        unknown=dict(message.unknown),
        out_of_range=dict(message.out_of_range),
        missing=dict(message.missing),
        kept=_texts(part.kept),
        empty_rows=part.empty_rows,
        remarks=list(message.remarks),
        explanations=_explanations(message),
    )


def joined(parts: Sequence[Answer]) -> Answer:
    """Concatenate the parts of a streamed answer."""
    first = parts[0]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name, value in vars(first).items()
        if isinstance(value, np.ndarray)
    }
    counts: dict[str, Any] = {
        name: dict(sum((Counter(getattr(part, name)) for part in parts), Counter[str]()))
        for name in ("unknown", "out_of_range", "missing")
    }
    kept = {name: [text for part in parts for text in part.kept[name]] for name in first.kept}
    return replace(
        first,
        **arrays,
        **counts,
        kept=kept,
        empty_rows=sum(part.empty_rows for part in parts),
        remarks=[remark for part in parts for remark in part.remarks],
        explanations=[row for part in parts for row in part.explanations],
    )


def _explanations(
    message: data_pb2.Predictions | data_pb2.Classifications,
) -> list[list[results.Explanation]]:
    rows: dict[int, list[results.Explanation]] = {}
    for each in message.explanations:
        reasons = results.Listing(map(_reason, each.reasons))
        found = results.Explanation(each.output, each.answer, each.typical, reasons, each.rest)
        rows.setdefault(each.row, []).append(found)
    return list(rows.values())


def _reason(message: reasons_pb2.Reason) -> results.Reason:
    words = {each.word: each.effect for each in message.words}
    return results.Reason(message.column, with_integers(MessageToDict(message.value)), message.effect, words)


def _array(tensor: data_pb2.Tensor) -> Any:
    return wire.unpack(tensor).copy()  # callers expect to be able to write to it


def _texts(columns: Sequence[data_pb2.Column]) -> dict[str, list[str]]:
    return {each.name: np.array(each.levels, object)[wire.unpack(each.codes)].tolist() for each in columns}
