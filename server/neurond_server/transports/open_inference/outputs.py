"""The tensors that a version gives, and its answer as those that a request asks for."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from neurond.protocol import wire
from neurond.results.reasons import reasons_object
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Predictor
from neurond_server.prediction.reasons import Reasons
from neurond_server.prediction.replies import DECISION_RULES, Part
from neurond_server.transports.open_inference import inference_pb2 as pb
from neurond_server.transports.open_inference import tensors
from neurond_server.transports.open_inference.tensors import TEXT, Elements
from nn_core import Classification, Task
from nn_core.data.columns import Doubles
from nn_core.errors import InputError, listed, quoted
from nn_core.model.outputs import NO_CLASS

_COVERAGE = 0.9  # of an interval that is asked for without one
_LEVELS = 0.1, 0.5, 0.9  # of quantiles that are asked for without any
_REASONS = 3  # that are given when the output is asked for without a count
_TRITON_EXTENSIONS = ("classification", "shared_memory_region")  # ignoring these would mislead


class _Numbers(NamedTuple):
    """What any model but a classifier answers."""

    names: tuple[str, ...]
    values: Doubles
    bounds: Sequence[Doubles]
    quantiles: Doubles | None


class _Output(NamedTuple):
    datatype: str
    shape: tuple[str, ...]
    take: Callable[[Any], Elements]


def _texts(labels: Iterable[object]) -> list[bytes]:
    return [wire.label_text(label).encode() for label in labels]


def _labels(result: Classification) -> list[bytes]:
    classes = _texts([*result.classes, ""])  # NO_CLASS picks the last
    return [classes[index] for index in result.indices.tolist()]


def _probability(result: Classification) -> Doubles:
    picked = result.probabilities[np.arange(len(result.indices)), result.indices]
    picked[result.indices == NO_CLASS] = np.nan
    return picked


_OF_CLASSIFIERS = {
    "label": _Output(TEXT, ("rows",), _labels),
    "index": _Output("INT64", ("rows",), lambda result: result.indices),
    "probability": _Output("FP64", ("rows",), _probability),
    "probabilities": _Output("FP64", ("rows", "classes"), lambda result: result.probabilities),
    "classes": _Output(TEXT, ("classes",), lambda result: _texts(result.classes)),
}
_VALUES = {"values": _Output("FP64", ("rows", "outputs"), lambda result: result.values)}
_BOUNDS = {
    "lower": _Output("FP64", ("rows", "outputs"), lambda result: result.bounds[0]),
    "upper": _Output("FP64", ("rows", "outputs"), lambda result: result.bounds[1]),
}
_QUANTILES = {"quantiles": _Output("FP64", ("rows", "outputs", "levels"), lambda result: result.quantiles)}
_NAMES = {"names": _Output(TEXT, ("outputs",), lambda result: _texts(result.names))}
_EXPLAINED = {
    "reasons": _Output(TEXT, ("rows",), lambda rows: [json.dumps(reasons_object(r)).encode() for r in rows])
}

# What MLServer's codecs can decode: a frame has one value a row in each column, and an array is alone.
_FOR_CODECS = {
    "pd": ("label", "index", "probability", *_VALUES, *_BOUNDS, *_EXPLAINED),
    "np": ("probabilities", *_VALUES),
}


def describe(loaded: LoadedVersion) -> Iterator[pb.ModelMetadataResponse.TensorMetadata]:
    outputs = loaded.model.outputs
    sizes = {"rows": -1, "outputs": outputs, "classes": max(outputs, 2)}
    for name, output in _offered(loaded).items():
        shape = [sizes[dimension] for dimension in output.shape]
        yield pb.ModelMetadataResponse.TensorMetadata(name=name, datatype=output.datatype, shape=shape)


def levels(request: pb.ModelInferRequest) -> Sequence[float]:
    """The levels of the quantiles that a request asks for, if it asks for any."""
    if "quantiles" in request.parameters:
        return [_number("quantiles", part) for part in str(_value("quantiles", request)).split(",")]
    return _LEVELS if any(output.name == "quantiles" for output in request.outputs) else ()


def reasons(loaded: LoadedVersion, request: pb.ModelInferRequest) -> Reasons | None:
    """The reasons that a request asks for, if it asks for any."""
    count = _REASONS * any(output.name == "reasons" for output in request.outputs)
    if "reasons" in request.parameters:
        if not (text := str(_value("reasons", request))).isdecimal() or len(text) > 9:
            raise InputError(f"must be a whole number, such as 3, not {quoted(text)}", "reasons")
        count = int(text)
    output = wire.label_text(_value("explain", request)) if "explain" in request.parameters else None
    if not count and output is None:
        return None
    return Reasons(loaded, count, output, classifying="label" in _offered(loaded))


def writer(predictor: Predictor, request: pb.ModelInferRequest) -> Callable[[Part], pb.ModelInferResponse]:
    """Check what a request asks for. Returns a function that makes its reply, once its rows are answered."""
    offered, raw = _offered(predictor.version), bool(request.raw_input_contents)
    if shares := levels(request):  # only on request, since the metadata cannot give their shape
        predictor.version.model.check_levels(shares)
        offered = offered | _QUANTILES
    if predictor.reasons:
        offered = offered | _EXPLAINED
    names = _requested(request, offered)
    given = {
        name: _parameter(name, request)
        for name in request.parameters
        if name in ("interval", *DECISION_RULES)
    }
    for name in given:
        if (name in DECISION_RULES) != ("label" in offered):
            raise InputError(f"does not apply to this model, which gives {listed(offered)}", name)
    model = predictor.version.model
    if "interval" in given:
        model.check_coverage(given["interval"])
    elif given:  # tried on no rows, so that a refused call is neither counted nor logged
        model.decide(np.empty((0, model.outputs)), **given)

    def write(part: Part) -> pb.ModelInferResponse:
        version, x, values = predictor.version, part.results.answer.x[part.rows], part.outputs
        reply = pb.ModelInferResponse(
            model_name=version.network, model_version=str(version.number), id=request.id
        )
        quantiles = model.quantiles(x, values, shares) if shares else None
        result: Classification | _Numbers
        if "label" in offered:
            result = model.decide(values, **given)
        else:
            bounded = given or not _BOUNDS.keys().isdisjoint(names)
            bounds = model.interval(x, values, given.get("interval", _COVERAGE)) if bounded else ()
            result = _Numbers(model.head.outputs, values, bounds, quantiles)
        picked = result.indices if isinstance(result, Classification) else None
        for name in names:
            source = part.explain(picked) if part.explain and name in _EXPLAINED else result
            tensors.write(reply, name, offered[name].datatype, offered[name].take(source), raw=raw)
        for what, counts in part.warnings().items():
            for column, count in counts.items():
                reply.parameters[f"{what}.{column}"].int64_param = count
        return reply

    return write


def _offered(loaded: LoadedVersion) -> dict[str, _Output]:
    head = loaded.model.head
    if head.task is Task.CLASSIFICATION:
        return _OF_CLASSIFIERS
    return _VALUES | (_BOUNDS if head.has_quantiles else {}) | (_NAMES if len(head.outputs) > 1 else {})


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
    value = _value(name, request)
    return wire.label_text(value) if name == "positive" else _number(name, value)


def _value(name: str, request: pb.ModelInferRequest) -> Any:
    return next((value for _, value in request.parameters[name].ListFields()), "")


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        raise InputError(f"must be a number, such as 0.9, not {quoted(value)}", name) from None
