"""Encodes arrays and class labels for protobuf messages, and decodes them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurond.protocol.labels import Label
from neurond.protocol.labels import label_text as label_text
from neurond.v1 import data_pb2

# Well under the 4 MiB that gRPC clients accept by default.
CHUNK_BYTES = 1 << 20

_NUMBERS = ["bool", "float16", "float32", "float64"]
_NUMBERS += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = {name: np.dtype(name).newbyteorder("<") for name in (*_NUMBERS, "datetime64[us]", "timedelta64[us]")}
_NAMES = {dtype: name for name, dtype in TYPES.items()}


def _boolean(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false"):
        raise ValueError(f"a boolean level must be true or false, not {text[:60]!r}")
    return word == "true"


_LABEL_TYPES = {
    bool: data_pb2.LABEL_TYPE_BOOLEAN,
    int: data_pb2.LABEL_TYPE_INTEGER,
    float: data_pb2.LABEL_TYPE_NUMBER,
}
_PARSERS: dict[int, Callable[[str], Label]] = {
    data_pb2.LABEL_TYPE_BOOLEAN: _boolean,
    data_pb2.LABEL_TYPE_INTEGER: int,
    data_pb2.LABEL_TYPE_NUMBER: float,
}


def pack(array: NDArray[Any], tensor: data_pb2.Tensor) -> None:
    """Fill in `tensor`. Building a new one and assigning it would copy the bytes once more."""
    if array.dtype not in _NAMES:
        nearest = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(array.dtype.kind, "float64")
        array = array.astype(TYPES.get(array.dtype.name, TYPES[nearest]))
    tensor.type, tensor.data = _NAMES[array.dtype], array.tobytes()
    tensor.shape.extend(array.shape)


def unpack(tensor: data_pb2.Tensor) -> NDArray[Any]:
    """A read-only view of the tensor's bytes."""
    dtype, shape, data = TYPES.get(tensor.type), tuple(tensor.shape), tensor.data
    if dtype is None:
        raise ValueError(f"the type {tensor.type[:40]!r} is not one of {', '.join(TYPES)}")
    if len(shape) not in (1, 2) or shape[0] < 0 or min(shape[1:], default=1) < 1:
        raise ValueError(f"the shape must be [rows] or [rows, width], not {list(shape[:4])}")
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"{tensor.type} of shape {list(shape)} takes {size:,} bytes, not {len(data):,}")
    return np.frombuffer(data, dtype).reshape(shape)


def label_type(labels: Sequence[object]) -> data_pb2.LabelType.ValueType:
    types = set(map(type, labels))
    if len(types) == 1:
        return _LABEL_TYPES.get(types.pop(), data_pb2.LABEL_TYPE_TEXT)
    return data_pb2.LABEL_TYPE_TEXT if types else data_pb2.LABEL_TYPE_UNSPECIFIED


def parse_labels(texts: Iterable[str], label_type: int) -> list[Label]:
    return list(map(_PARSERS.get(label_type, str), texts))
