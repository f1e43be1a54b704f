"""A model's outputs as the Predictions and Classifications messages."""

from collections.abc import Sequence
from typing import Any

from neurond.protocol import wire
from neurond.v1 import data_pb2
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Answer
from neurond_server.prediction.reasons import fill_explanations
from nn_core import Classification, InputError
from nn_core.model.outputs import NO_CLASS, Doubles

_RULES = ("min_score", "positive", "threshold")


def fill_reply(
    reply: Any, version: LoadedVersion, answer: Answer, options: PredictOptions | ClassifyOptions
) -> None:
    """Write an answer into a Predictions or a Classifications message, whichever `options` is for."""
    model, (outputs, unknown, x, explain, readings) = version.model, answer
    reply.version = version.number
    if unknown:
        reply.unknown.update(unknown)
    if readings is not None:
        unusual = version.watched.meter.unusual(readings)
        reply.out_of_range.update(unusual.out_of_range)
        reply.missing.update(unusual.missing)
    if isinstance(options, PredictOptions):
        bounds = model.interval(x, outputs, options.interval) if options.HasField("interval") else ()
        reply.names.extend(version.output_names)
        fill_predictions(reply, outputs, bounds, packed=options.packed)
        if options.quantiles:
            reply.levels.extend(options.quantiles)
            _fill_quantiles(reply, model.quantiles(x, outputs, list(options.quantiles)), options)
        if explain:
            fill_explanations(reply, explain(None))
        return
    if options.top_k < 0:
        raise InputError(f"must be 0 or more, not {options.top_k}", "top_k")
    rules = {field.name: value for field, value in options.ListFields() if field.name in _RULES}
    classification = model.decide(outputs, **rules)
    reply.label_type = wire.label_type(classification.classes)
    reply.classes.extend(map(wire.label_text, classification.classes))
    _fill_classifications(reply, classification, options)
    if explain:
        fill_explanations(reply, explain(classification.indices))


def fill_predictions(
    message: data_pb2.Predictions, values: Doubles, bounds: Sequence[Doubles] = (), *, packed: bool
) -> None:
    parts = dict(zip(("values", "lower", "upper"), (values, *bounds), strict=False))
    if packed:
        for name, array in parts.items():
            wire.pack(array, getattr(message, name))
    else:
        for row in zip(*(array.tolist() for array in parts.values()), strict=True):
            message.rows.add(**dict(zip(parts, row, strict=True)))


def _fill_quantiles(message: data_pb2.Predictions, quantiles: Doubles, options: PredictOptions) -> None:
    quantiles = quantiles.reshape(len(quantiles), len(message.names) * len(message.levels))
    if options.packed:
        wire.pack(quantiles, message.quantiles)
    else:
        for row, values in zip(message.rows, quantiles, strict=True):
            row.quantiles.extend(values.tolist())


def _fill_classifications(
    message: data_pb2.Classifications, answer: Classification, options: ClassifyOptions
) -> None:
    if options.packed:
        wire.pack(answer.indices, message.indices)
        wire.pack(answer.probabilities, message.probabilities)
        if options.top_k:
            wire.pack(answer.top(options.top_k), message.top)
        return
    classes = list(message.classes)
    rows = zip(answer.indices.tolist(), answer.probabilities.tolist(), answer.top(options.top_k), strict=True)
    for index, scores, top in rows:
        row = message.rows.add(index=index, probabilities=scores, top=[classes[best] for best in top])
        if index != NO_CLASS:
            row.label, row.probability = classes[index], scores[index]
