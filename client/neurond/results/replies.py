"""Converts the packed replies of prediction calls to results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray

from neurond import results
from neurond.protocol import wire
from neurond.results.reasons import with_integers
from neurond.v1 import data_pb2, reasons_pb2
from neurond.v1.service_pb2 import GetWeightsResponse, PredictStreamResponse

Answer = TypeVar("Answer", results.Predictions, results.Classifications)

_UNARY = PredictStreamResponse()  # a unary reply has no kept columns and no count of empty rows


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


def weights(reply: GetWeightsResponse) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """Each layer's weights, with a row for each neuron, and its biases."""
    return [
        (
            np.array([each.weights for each in layer.neurons], np.float32),
            np.array([each.bias for each in layer.neurons], np.float32),
        )
        for layer in reply.layers
    ]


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
