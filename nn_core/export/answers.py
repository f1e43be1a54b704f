"""The blend and the head: from members' outputs to values and bounds, or labels and probabilities."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nn_core.data.vocabulary import label_text
from nn_core.export.graph import Graph, text
from nn_core.export.quantiles import Slots, quantiles
from nn_core.model.decision import EVEN, Decision
from nn_core.model.model import Model
from nn_core.model.outputs import NO_CLASS, Task
from nn_core.model.trend import Trend, unclipped

OUTPUTS = ("values", "lower", "upper", "quantiles", "label", "class_index", "probabilities", "unknown")


def class_names(model: Model) -> list[str]:
    """Each class as the gRPC API spells it. A model that picks no class has none."""
    if model.head.task in (Task.REGRESSION, Task.MULTILABEL):
        return []
    classes = model.head.classes or range(max(model.outputs, 2))
    return [label_text(each) for each in classes]


def give_answers(
    graph: Graph,
    model: Model,
    outputs: Sequence[str],
    slots: Slots,
    coverage: float | None,
    levels: Sequence[float],
) -> None:
    values = _blended(graph, model, outputs) if model.automatic else outputs[0]
    overflows = graph.op("Or", graph.op("IsNaN", values), graph.op("IsInf", values))
    values = graph.unless(overflows, "the inputs are so large that the answer overflows", values)
    if any(model.head.nonnegative):
        values = graph.op("Max", values, model.head.least)
    if model.head.trend and slots.numbers:
        values = graph.op("Max", _continued(graph, model.head.trend, values, slots.numbers), model.head.least)
    width = [model.outputs]
    if classes := class_names(model):
        signed = model.head.signed and width == [1]
        scores = graph.op("Div", graph.op("Add", values, 1.0), 2.0) if signed else values
        _give_classes(graph, scores, classes, model.head.decision, lone=width == [1])
    if not (classes and model.automatic):
        graph.give("values", values, np.float64, width, "What Predict answers.")
    ends = [(1 - coverage) / 2, (1 + coverage) / 2] if coverage else []
    if not (ends or levels):
        return
    found = quantiles(graph, model, slots, values, [*ends, *levels])
    for index, (name, limit) in enumerate([("lower", "Min"), ("upper", "Max")] if coverage else []):
        bound = graph.op(limit, graph.op("Gather", found, index, axis=2), values)
        about = f"The {name} end of an interval that holds {100 * (coverage or 0):g}% of true values."
        graph.give(name, bound, np.float64, width, about)
    if levels:
        asked = graph.op("Gather", found, len(ends) + np.arange(len(levels)), axis=2)
        about = "For each value, its quantile at each of the metadata's `quantiles`."
        graph.give("quantiles", asked, np.float64, [*width, len(levels)], about)


def held_back(graph: Graph, trend: Trend | None, numbers: str, count: int) -> str:
    """`Trend.held_back`, for the `count` numbers of the encoded rows."""
    if not trend:
        return numbers
    return graph.op("Min", numbers, np.where(np.arange(count) == trend.slot, trend.last, np.inf).astype("f4"))


def _continued(graph: Graph, trend: Trend, values: str, numbers: str) -> str:
    op = graph.op
    dates = op("Clip", graph.cast(graph.pick(numbers, [trend.slot]), np.float64), trend.last, trend.horizon)
    times = op("Div", dates, op("Sqrt", op("Sub", 1.0, op("Div", op("Mul", dates, dates), 9.0))))
    leads = op("Mul", graph.cast(op("Greater", dates, trend.last), np.float64), np.array(trend.leads, float))
    elapsed = op("Add", op("Sub", times, unclipped(np.array(trend.last))), leads)
    speeds = op("Add", op("Mul", values, np.array(trend.rates, float)), np.array(trend.slopes, float))
    return op("Add", values, op("Mul", elapsed, speeds))


def _blended(graph: Graph, model: Model, outputs: Sequence[str]) -> str:
    op, head = graph.op, model.head
    parts = [op("Mul", output, float(share)) for output, share in zip(outputs, model.blend, strict=True)]
    total = reduce(lambda left, right: op("Add", left, right), parts)
    if head.task is Task.REGRESSION:
        return op("Add", op("Mul", total, np.array(head.spreads, float)), np.array(head.centres, float))
    if head.task is Task.MULTILABEL or head.monotone:
        return op("Add", op("Mul", total, 1.0 - head.floor), head.floor / 2)
    shares = op("Div", total, op("ReduceSum", total, [1]))
    return op("Add", op("Mul", shares, 1.0 - head.floor), head.floor / len(head.classes))


def _give_classes(
    graph: Graph, outputs: str, classes: list[str], decision: Decision | None, *, lone: bool
) -> None:
    """Write the label, probabilities and class index, by the rules of `decide`."""
    op = graph.op
    scores = graph.beside([op("Sub", 1.0, outputs), outputs]) if lone else outputs
    if lone or decision:
        side, threshold = (decision.positive, decision.threshold) if decision else (1, EVEN)
        reached = op("GreaterOrEqual", op("Gather", scores, side, axis=1), float(threshold))
        indices = op("Where", reached, side, 1 - side)
    else:
        indices = op("ArgMax", scores, axis=1, keepdims=0)
    if not lone:
        any_wins = op("Greater", op("ReduceMax", outputs, [1], keepdims=0), 0.0)
        indices = op("Where", any_wins, indices, NO_CLASS)
    labels = op("Gather", text([*classes, ""]), indices)  # NO_CLASS picks the last
    graph.give("label", labels, object, [], "The picked class, as text; empty if there is none.")
    graph.give("probabilities", scores, np.float64, [len(classes)], "A score for each of the classes.")
    graph.give("class_index", indices, np.int64, [], "The label's place among the classes, or -1.")
