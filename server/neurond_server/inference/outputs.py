"""The tensors that a version gives, made from its answers to Predict and Classify."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from neurond import wire
from neurond.v1.data_pb2 import Classifications, ClassifyOptions, Predictions, PredictOptions
from neurond_server.inference import inference_pb2 as pb
from neurond_server.inference import tensors
from neurond_server.inference.inputs import check_answer
from neurond_server.inference.tensors import TEXT, Elements
from neurond_server.serving import Served
from nn_core import Task
from nn_core.columns import Table
from nn_core.errors import InputError, listed, quoted
from nn_core.head import NO_CLASS

_COVERAGE = 0.9  # of an interval that is asked for without one
_RULES = ("min_score", "positive", "threshold")
_TRITON_EXTENSIONS = ("classification", "shared_memory_region")  # ignoring these would mislead


def _labels(answer: Classifications) -> list[bytes]:
    classes = [*map(str.encode, answer.classes), b""]  # NO_CLASS picks the last
    labels = [classes[index] for index in wire.unpack(answer.indices).tolist()]
    check_answer(sum(map(len, labels)))
    return labels


def _probability(answer: Classifications) -> Elements:
    indices, scores = wire.unpack(answer.indices), wire.unpack(answer.probabilities)
    return np.where(indices == NO_CLASS, np.nan, scores[np.arange(len(indices)), indices])


class _Output(NamedTuple):
    datatype: str
    shape: tuple[str, ...]
    take: Callable[[Any], Elements]


_OF_CLASSIFIERS = {
    "label": _Output(TEXT, ("rows",), _labels),
    "index": _Output("INT64", ("rows",), lambda answer: wire.unpack(answer.indices)),
    "probability": _Output("FP64", ("rows",), _probability),
    "probabilities": _Output("FP64", ("rows", "classes"), lambda answer: wire.unpack(answer.probabilities)),
    "classes": _Output(TEXT, ("classes",), lambda answer: list(map(str.encode, answer.classes))),
}
_VALUES = {"values": _Output("FP64", ("rows", "outputs"), lambda answer: wire.unpack(answer.values))}
_BOUNDS = {
    "lower": _Output("FP64", ("rows", "outputs"), lambda answer: wire.unpack(answer.lower)),
    "upper": _Output("FP64", ("rows", "outputs"), lambda answer: wire.unpack(answer.upper)),
}
_NAMES = {"names": _Output(TEXT, ("outputs",), lambda answer: list(map(str.encode, answer.names)))}

# What MLServer's codecs can decode: a frame has one value a row in each column, and an array is alone.
_FOR_CODECS = {"pd": ("label", "index", "probability", *_VALUES, *_BOUNDS), "np": ("probabilities", *_VALUES)}


def describe(served: Served) -> Iterator[pb.ModelMetadataResponse.TensorMetadata]:
    outputs = served.model.architecture.outputs
    sizes = {"rows": -1, "outputs": outputs, "classes": max(outputs, 2)}
    for name, output in _offered(served).items():
        shape = [sizes[dimension] for dimension in output.shape]
        yield pb.ModelMetadataResponse.TensorMetadata(name=name, datatype=output.datatype, shape=shape)


def answer(served: Served, table: Table, request: pb.ModelInferRequest, reply: pb.ModelInferResponse) -> None:
    offered, raw = _offered(served), bool(request.raw_input_contents)
    names = _requested(request, offered)
    given = {name: _parameter(name, request) for name in request.parameters if name in ("interval", *_RULES)}
    for name in given:
        if (name in _RULES) != ("label" in offered):
            raise InputError(f"does not apply to this model, which gives {listed(offered)}", name)
    result: Classifications | Predictions
    if "label" in offered:
        served.classify(table, ClassifyOptions(packed=True, **given), result := Classifications())
    else:
        if not _BOUNDS.keys().isdisjoint(names):
            given.setdefault("interval", _COVERAGE)
        served.predict(table, PredictOptions(packed=True, **given), result := Predictions())
    for name in names:
        tensors.write(reply, name, offered[name].datatype, offered[name].take(result), raw=raw)
    for column, count in result.unknown.items():
        reply.parameters[f"unknown.{column}"].int64_param = count


def _offered(served: Served) -> dict[str, _Output]:
    head = served.model.head
    if head.task is Task.CLASSIFICATION:
        return _OF_CLASSIFIERS
    return _VALUES | (_BOUNDS if head.residuals else {}) | (_NAMES if len(head.outputs) > 1 else {})


def _requested(request: pb.ModelInferRequest, offered: Mapping[str, _Output]) -> list[str]:
    if not request.outputs:
        wanted = _FOR_CODECS.get(tensors.content_type(request.parameters), offered)
        return [name for name in wanted if name in offered]
    names: list[str] = []
    for output in request.outputs:
        if output.name not in offered:
            raise InputError(
                f"there is no {quoted(output.name)}; this model gives {listed(offered)}", "outputs"
            )
        if output.name in names:
            raise InputError(f"{quoted(output.name)} is asked for twice", "outputs")
        for extension in _TRITON_EXTENSIONS:
            if extension in output.parameters:
                raise InputError(
                    f"Triton's parameter {quoted(extension)} is not supported; drop it", "outputs"
                )
        names.append(output.name)
    return names


def _parameter(name: str, request: pb.ModelInferRequest) -> Any:
    value = next((value for _, value in request.parameters[name].ListFields()), "")
    if name == "positive":
        return wire.label_text(value)
    try:
        return float(value)
    except ValueError:
        raise InputError(f"must be a number, such as 0.9, not {quoted(value)}", name) from None
