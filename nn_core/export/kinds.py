"""How each kind of column enters an ONNX graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nn_core.data.columns import Kind
from nn_core.export.categories import Codes, Tidy, coded
from nn_core.export.codes import number_codes
from nn_core.export.encoding import as_given, with_cycles
from nn_core.export.graph import Graph
from nn_core.features.kinds import Feature

_DATE_RANGE = -62_135_596_800.0, 253_402_300_800.0  # seconds: the years 1 to 9999. Milliseconds fall outside
_TIME_RANGE = 0.0, 86_401.0  # a day with a leap second


class OnnxKind(NamedTuple):
    """A kind's input, and the functions that write its `to_numbers` and `to_codes` as operators.

    Each function gets all of its features at once, so that the graph does not grow with the columns.
    """

    description: str
    numbers: Callable[[Graph, Sequence[Any], Mapping[str, str]], str] | None = None
    codes: Callable[[Graph, Sequence[Any], Mapping[str, str], Tidy], Codes] | None = None
    dtype: DTypeLike = np.float64
    missing: str = "NaN"


ONNX_KINDS = {
    Kind.NUMBER: OnnxKind("A number", as_given, number_codes),
    Kind.BOOLEAN: OnnxKind("1 for true and 0 for false", as_given),
    Kind.VECTOR: OnnxKind("A row of numbers", as_given),
    Kind.DATE: OnnxKind(
        "Seconds since 1970-01-01 00:00, on the clock that the model was trained on",
        partial(with_cycles, valid=_DATE_RANGE, advice="dates in seconds since 1970"),
    ),
    Kind.TIME: OnnxKind(
        "Seconds since midnight",
        partial(with_cycles, valid=_TIME_RANGE, advice="times in seconds since 0:00"),
    ),
    Kind.CATEGORY: OnnxKind("Text", codes=coded, dtype=object, missing="empty"),
    Kind.TEXT: OnnxKind("Text", dtype=object, missing="empty"),
}


def number_slots(graph: Graph, features: Sequence[Feature], inputs: Mapping[str, str]) -> str:
    """The features' unscaled numbers, in the encoder's order."""
    parts, owners = [], []
    for write in dict.fromkeys(ONNX_KINDS[each.kind].numbers for each in features):
        assert write
        group = [index for index, each in enumerate(features) if ONNX_KINDS[each.kind].numbers is write]
        parts.append(write(graph, [features[index] for index in group], inputs))
        owners += [index for index in group for _ in range(features[index].numbers)]
    return graph.in_order(parts, owners)


def code_slots(graph: Graph, features: Sequence[Feature], inputs: Mapping[str, str], tidy: Tidy) -> Codes:
    """The features' codes, in the encoder's order."""
    codes, owners, unknown, unknown_owners = [], [], [], []
    for write in dict.fromkeys(ONNX_KINDS[each.kind].codes for each in features):
        assert write
        group = [index for index, each in enumerate(features) if ONNX_KINDS[each.kind].codes is write]
        part = write(graph, [features[index] for index in group], inputs, tidy)
        codes.append(part.codes)
        owners += (own := [index for index in group for _ in features[index].code_sizes])
        if part.unknown:
            unknown.append(part.unknown)
            unknown_owners += own
    return Codes(graph.in_order(codes, owners), graph.in_order(unknown, unknown_owners) if unknown else None)
