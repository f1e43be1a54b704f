"""The protocol's tensors, raw or typed, to and from arrays and lists of text."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neurond.protocol.labels import label_text
from neurond_server.tables import flat
from neurond_server.transports.open_inference import inference_pb2 as pb
from nn_core.errors import InputError, quoted

Input: TypeAlias = "pb.ModelInferRequest.InferInputTensor"
Elements: TypeAlias = NDArray[Any] | list[Any]

TEXT = "BYTES"
_LENGTH_BYTES = 4
_MOST_DIMENSIONS = 8


class _Numbers(NamedTuple):
    raw: str  # NumPy's name for a raw element
    field: str = ""  # of InferTensorContents, which has none for 16-bit fractions
    typed: str = ""  # NumPy's name for an element of that field


_NUMBERS = {
    "BOOL": _Numbers("u1", "bool_contents", "u1"),
    "INT8": _Numbers("i1", "int_contents", "i4"),
    "INT16": _Numbers("<i2", "int_contents", "i4"),
    "INT32": _Numbers("<i4", "int_contents", "i4"),
    "INT64": _Numbers("<i8", "int64_contents", "i8"),
    "UINT8": _Numbers("u1", "uint_contents", "u4"),
    "UINT16": _Numbers("<u2", "uint_contents", "u4"),
    "UINT32": _Numbers("<u4", "uint_contents", "u4"),
    "UINT64": _Numbers("<u8", "uint64_contents", "u8"),
    "FP16": _Numbers("<f2"),
    "BF16": _Numbers("<u2"),
    "FP32": _Numbers("<f4", "fp32_contents", "f4"),
    "FP64": _Numbers("<f8", "fp64_contents", "f8"),
}


def size_of(tensor: Input) -> tuple[int, int]:
    """Its rows and its width. Dimensions after the first, as of an image, make one row together."""
    shape = tensor.shape[: _MOST_DIMENSIONS + 1]
    if 0 < len(shape) <= _MOST_DIMENSIONS and min(shape) >= 0 and 0 < (width := math.prod(shape[1:])) < 2**31:
        return shape[0], width
    raise _refusal(tensor, f"has the shape {shape}; give its real size, as [rows] or [rows, width]")


def read(tensor: Input, raw: bytes | None, count: int) -> Elements:
    """Its `count` elements in a row, from `raw` if the request is raw."""
    if raw is not None and tensor.HasField("contents") and tensor.contents.ListFields():
        raise _refusal(tensor, "has contents, though the request has raw_input_contents; use one of them")
    if tensor.datatype == TEXT:
        return _read_texts(tensor, raw, count)
    numbers = _numbers_of(tensor)
    if raw is not None:
        if len(raw) != (size := count * np.dtype(numbers.raw).itemsize):
            raise _mismatch(tensor, f"{size:,} bytes, not {len(raw):,}")
        array = np.frombuffer(raw, numbers.raw)
    elif numbers.field:
        array = np.array(_contents(tensor, numbers.field, count), numbers.typed)
    else:
        raise _refusal(tensor, f"is {tensor.datatype}, which travels only in raw_input_contents")
    if tensor.datatype == "BF16":  # the upper half of a float32
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(bool) if tensor.datatype == "BOOL" else array


def write(reply: pb.ModelInferResponse, name: str, datatype: str, elements: Elements, *, raw: bool) -> None:
    """Add an output: an array of the datatype's numbers, or a list of encoded texts."""
    if isinstance(elements, list):
        output = reply.outputs.add(name=name, datatype=datatype, shape=[len(elements)])
        output.parameters["content_type"].string_param = "str"
        if raw:
            reply.raw_output_contents.append(_framed(elements))
        else:
            output.contents.bytes_contents.extend(elements)
        return
    output = reply.outputs.add(name=name, datatype=datatype, shape=elements.shape)
    if raw:
        reply.raw_output_contents.append(elements.tobytes())
    else:
        getattr(output.contents, _NUMBERS[datatype].field).extend(elements.ravel().tolist())


def raw_of(tensor: Input, data: list[Any]) -> bytes:
    """The raw contents for a tensor's JSON values, flat or nested. Null is a missing value."""
    for size in tensor.shape[1:_MOST_DIMENSIONS]:
        if data and all(type(each) is list and len(each) == size for each in data):
            data = list(chain.from_iterable(data))
    if len(data) != (count := math.prod(size_of(tensor))):
        raise _mismatch(tensor, f"{count:,} values in data, not {len(data):,}")
    types = set(map(type, data))
    if tensor.datatype == TEXT and types.isdisjoint((list, dict)):
        return _framed([b"" if each is None else label_text(each).encode() for each in data])
    if tensor.datatype == "BF16":
        raise _refusal(tensor, "is BF16, which travels only as binary data")
    if tensor.datatype != TEXT:
        dtype = np.dtype(_numbers_of(tensor).raw)
        with suppress(ArithmeticError, ValueError), np.errstate(all="raise", under="ignore"):
            if dtype.kind == "f" and types <= {int, float, bool, type(None)}:
                return np.array(data, dtype).tobytes()
            if types <= {int, float, bool}:
                array = np.array(data, bool if tensor.datatype == "BOOL" else dtype)
                if array.tolist() == data:  # nothing was rounded or wrapped around
                    return array.tobytes()
    remedy = "send numbers that may be missing as FP64, and text as BYTES"
    raise _refusal(tensor, f"holds a value that is not {tensor.datatype}; {remedy}")


def values_of(output: Any, raw: bytes) -> list[Any]:
    """An output's raw contents as flat JSON values."""
    if output.datatype == TEXT:
        return [text.decode() for text in _unframe(output, raw, math.prod(output.shape))]
    return list(np.frombuffer(raw, _NUMBERS[output.datatype].raw).tolist())


def content_type(parameters: Mapping[str, pb.InferParameter]) -> str:
    """Which of MLServer's codecs made a request or a tensor, if one did."""
    return parameters["content_type"].string_param if "content_type" in parameters else ""


def _numbers_of(tensor: Input) -> _Numbers:
    if tensor.datatype not in _NUMBERS:
        raise _refusal(
            tensor, f"has the datatype {quoted(tensor.datatype)}; use {', '.join(_NUMBERS)} or {TEXT}"
        )
    return _NUMBERS[tensor.datatype]


def _contents(tensor: Input, field: str, count: int) -> Sequence[Any]:
    contents: Sequence[Any] = getattr(tensor.contents, field)
    if len(contents) != count:
        raise _mismatch(tensor, f"{count:,} values in contents.{field}, not {len(contents):,}")
    return contents


def _read_texts(tensor: Input, raw: bytes | None, count: int) -> list[Any]:
    encoded = _contents(tensor, "bytes_contents", count) if raw is None else _unframe(tensor, raw, count)
    try:
        texts = [each.decode() for each in encoded]
    except UnicodeDecodeError:
        raise _refusal(tensor, "holds bytes that are not text; encode them as UTF-8") from None
    # MLServer's PandasCodec sends a column of lists, or of mixed types, with each cell as JSON.
    if content_type(tensor.parameters) == "pd_json":
        try:
            return [flat(json.loads(text)) for text in texts]
        except (ValueError, RecursionError):
            raise _refusal(tensor, "has the content_type pd_json, but holds text that is not JSON") from None
    return texts


def _framed(texts: list[bytes]) -> bytes:
    framed = {text: len(text).to_bytes(_LENGTH_BYTES, "little") + text for text in set(texts)}
    return b"".join(map(framed.__getitem__, texts))


def _unframe(tensor: Input, raw: bytes, count: int) -> list[bytes]:
    elements, end = list[bytes](), 0
    while len(elements) < count and end < len(raw):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        elements.append(raw[start:end])
    if (len(elements), end) != (count, len(raw)):
        needed = f"{count:,} elements, each after its 4-byte little-endian length"
        raise _mismatch(tensor, f"{needed}, which its {len(raw):,} bytes are not")
    return elements


def _mismatch(tensor: Input, needs: str) -> InputError:
    return _refusal(tensor, f"is {tensor.datatype} of shape {list(tensor.shape)}, so it needs {needs}")


def _refusal(tensor: Input, problem: str) -> InputError:
    return InputError(f"tensor {quoted(tensor.name)} {problem}")
