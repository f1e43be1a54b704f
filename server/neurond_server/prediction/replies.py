"""What a call's options make of a model's outputs, and those results as messages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neurond.protocol import wire
from neurond.v1 import data_pb2
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Answer, Observers, Options, Predictor
from neurond_server.prediction.reasons import Explain, fill_explanations, reasons_asked
from nn_core import Classification, InputError, Task
from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Indices
from nn_core.model.outputs import NO_CLASS

DECISION_RULES = ("min_score", "positive", "threshold")  # the options that `Model.decide` takes


def predictor_for(version: LoadedVersion, observers: Observers, options: Options) -> Predictor:
    """The predictor for a call. Bad options are refused here, before any row is counted or logged."""
    model, levels = version.model, 0
    if isinstance(options, PredictOptions):
        if options.HasField("interval"):
            model.check_coverage(options.interval)
        if levels := len(options.quantiles):
            model.check_levels(options.quantiles)
    elif options.top_k < 0:
        raise InputError(f"must be 0 or more, not {options.top_k}", "top_k")
    elif (rules := _rules(options)) or model.head.task is not Task.CLASSIFICATION:
        model.decide(np.empty((0, model.outputs)), **rules)
    return Predictor(version, observers, levels, reasons_asked(version, options), options.unwatched)


def _rules(options: ClassifyOptions) -> dict[str, Any]:
    return {field.name: value for field, value in options.ListFields() if field.name in DECISION_RULES}


class Results:
    """All that some options ask of an answer. It is worked out once, however many replies share its rows."""

    bounds: Sequence[Doubles] = ()  # the lower and the upper
    quantiles: Doubles | None = None  # (rows, outputs, levels)
    classification: Classification | None = None
    top: Indices | None = None  # (rows, top_k)

    def __init__(self, version: LoadedVersion, answer: Answer, options: Options) -> None:
        self.version, self.answer, self.options = version, answer, options
        self.levels: list[float] = []
        model, x, outputs = version.model, answer.x, answer.outputs
        if isinstance(options, PredictOptions):
            if options.HasField("interval"):
                self.bounds = model.interval(x, outputs, options.interval)
            if options.quantiles:
                self.levels = list(options.quantiles)
                self.quantiles = model.quantiles(x, outputs, self.levels)
            return
        self.classification = model.decide(outputs, **_rules(options))
        if options.top_k:
            self.top = self.classification.top(options.top_k)

    def whole(self) -> "Part":
        return Part(self, slice(None), self.answer.unknown, self.answer.explain)


class Part(NamedTuple):
    """The rows of some results that go into one reply."""

    results: Results
    rows: slice
    unknown: dict[str, int]  # for each column, how many of their values the model has no category for
    explain: Explain | None = None

    @property
    def outputs(self) -> Doubles:
        return self.results.answer.outputs[self.rows]

    def warnings(self) -> dict[str, dict[str, int]]:
        """Their counts by column of each sort of doubtful value, under its name in a reply."""
        found = {"unknown": self.unknown} if self.unknown else {}
        if (readings := self.results.answer.readings) is not None:
            unusual = self.results.version.watched.meter.unusual(readings[self.rows])
            found |= {name: counts for name, counts in unusual._asdict().items() if counts}
        return found


def fill_reply(reply: Any, part: Part) -> None:
    """Write to a Predictions or a Classifications message, whichever the results' options are for."""
    results, rows, _, explain = part
    reply.version = results.version.number
    for name, counts in part.warnings().items():
        getattr(reply, name).update(counts)
    if classification := results.classification:
        _fill_classifications(reply, classification, results, rows)
    else:
        reply.names.extend(results.version.output_names)
        bounds = [each[rows] for each in results.bounds]
        fill_predictions(reply, part.outputs, bounds, packed=results.options.packed)
        if results.quantiles is not None:
            _fill_quantiles(reply, results.quantiles[rows], results)
    if explain:
        fill_explanations(reply, explain(classification.indices[rows] if classification else None))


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


def _fill_quantiles(message: data_pb2.Predictions, quantiles: Doubles, results: Results) -> None:
    message.levels.extend(results.levels)
    quantiles = quantiles.reshape(len(quantiles), len(message.names) * len(results.levels))
    if results.options.packed:
        wire.pack(quantiles, message.quantiles)
    else:
        for row, values in zip(message.rows, quantiles, strict=True):
            row.quantiles.extend(values.tolist())


def _fill_classifications(
    message: data_pb2.Classifications, classification: Classification, results: Results, rows: slice
) -> None:
    message.label_type = wire.label_type(classification.classes)
    message.classes.extend(classes := [*map(wire.label_text, classification.classes)])
    indices, probabilities = classification.indices[rows], classification.probabilities[rows]
    if results.options.packed:
        wire.pack(indices, message.indices)
        wire.pack(probabilities, message.probabilities)
        if results.top is not None:
            wire.pack(results.top[rows], message.top)
        return
    for index, scores in zip(indices.tolist(), probabilities.tolist(), strict=True):
        row = message.rows.add(index=index, probabilities=scores)
        if index != NO_CLASS:
            row.label, row.probability = classes[index], scores[index]
    if results.top is not None:
        for row, top in zip(message.rows, results.top[rows].tolist(), strict=True):
            row.top.extend(classes[best] for best in top)
