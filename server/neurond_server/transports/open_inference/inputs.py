"""The tensors that a version takes, and a request's tensors as columns for its reader."""

import math
from collections.abc import Iterator

import numpy as np

from neurond_server.common.limits import LIMITS
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Predictor
from neurond_server.tables import Batch, Cells
from neurond_server.tables.limits import check_sent
from neurond_server.tables.schema import LIST_SPLITS, UNNAMED_AS
from neurond_server.transports.open_inference import inference_pb2 as pb
from neurond_server.transports.open_inference import tensors
from neurond_server.transports.open_inference.tensors import TEXT, Elements
from nn_core.data.columns import UNNAMED, Categories
from nn_core.errors import InputError, quoted

# The datatype for the NumPy type of a column's values. Columns of any other type are sent as text.
_DATATYPES = {"float64": "FP64", "bool": "BOOL"}
_TEXT_BYTES = 16  # what an element counts for against the limit: each becomes an object, however short
_FEW = 8  # texts, for which parsing each is quicker than finding the distinct ones


def describe(loaded: LoadedVersion) -> Iterator[pb.ModelMetadataResponse.TensorMetadata]:
    for field in loaded.artifact.input_fields:
        yield pb.ModelMetadataResponse.TensorMetadata(
            name=field.name or UNNAMED_AS,
            datatype=TEXT if field.split in LIST_SPLITS else _DATATYPES.get(field.kind.dtype.name, TEXT),
            shape=[-1, field.width] if field.kind.has_width else [-1],
        )


def read(predictor: Predictor, request: pb.ModelInferRequest) -> Batch:
    LIMITS.check("columns", len(request.inputs), "the request has too many tensors")
    inputs, raws = request.inputs[:], request.raw_input_contents
    if not inputs:
        raise InputError("there are no tensors; ModelMetadata lists those to send")
    if raws and len(raws) != len(inputs):
        problem = f"needs an entry for each of the {len(inputs):,} inputs, not {len(raws):,}"
        raise InputError(problem, "raw_input_contents")

    sizes = [tensors.size_of(tensor) for tensor in inputs]
    _check_sizes(predictor, inputs, sizes)
    matrix = len(inputs) == 1 and _is_matrix(predictor.version, inputs[0].name, sizes[0][1])
    batch = {}
    for index, (tensor, (rows, width)) in enumerate(zip(inputs, sizes, strict=True)):
        name = UNNAMED if matrix else tensor.name
        if name in batch:
            raise InputError(f"two tensors are named {quoted(name)}; rename one")
        if width > 1 and tensor.datatype == TEXT and not matrix:
            raise InputError(
                f"tensor {quoted(name)} has {width:,} texts a row; send a tensor for each column"
            )
        batch[name] = _cells(tensors.read(tensor, raws[index] if raws else None, rows * width), width)
    return batch


def _check_sizes(predictor: Predictor, inputs: list[tensors.Input], sizes: list[tuple[int, int]]) -> None:
    """Weigh all that the shapes would cost, before any tensor is read."""
    predictor.check_row_count(max(rows for rows, _ in sizes))
    texts = sum(math.prod(size) for each, size in zip(inputs, sizes, strict=True) if each.datatype == TEXT)
    check_sent(texts * _TEXT_BYTES)


def _is_matrix(loaded: LoadedVersion, name: str, width: int) -> bool:
    """Whether a lone tensor holds every column by position. Clients name such a one as they please."""
    columns = loaded.artifact.inputs
    return name not in columns or (width > 1 and len(columns) > 1)


def _cells(elements: Elements, width: int) -> Cells:
    if isinstance(elements, np.ndarray):
        return elements if width == 1 else elements.reshape(-1, width)
    if width > 1:
        return [elements[start : start + width] for start in range(0, len(elements), width)]
    return Categories.of(elements) if len(elements) > _FEW and list not in map(type, elements) else elements
