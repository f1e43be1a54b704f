"""The blend and the head: from members' outputs to values and bounds, or labels and probabilities."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nn_core.data.vocabulary import label_text
from nn_core.export.graph import Graph, text
from nn_core.model.intervals import Residuals
from nn_core.model.model import Model
from nn_core.model.outputs import NO_CLASS, Task

OUTPUTS = ("values", "lower", "upper", "label", "class_index", "probabilities", "unknown")


def class_names(model: Model) -> list[str]:
    """Each class as the gRPC API spells it. A model that predicts numbers has none."""
    if model.head.task is Task.REGRESSION:
        return []
    classes = model.head.classes or range(max(model.outputs, 2))
    return [label_text(each) for each in classes]


def give_answers(graph: Graph, model: Model, outputs: Sequence[str], coverage: float | None) -> None:
    values = _blended(graph, model, outputs) if model.automatic else outputs[0]
    overflows = graph.op("Or", graph.op("IsNaN", values), graph.op("IsInf", values))
    values = graph.unless(overflows, "the inputs are so large that the answer overflows", values)
    width = [model.outputs]
    if classes := class_names(model):
        signed = model.head.signed and width == [1]
        scores = graph.op("Div", graph.op("Add", values, 1.0), 2.0) if signed else values
        _give_classes(graph, scores, classes, lone=width == [1])
    if not (classes and model.automatic):
        graph.give("values", values, np.float64, width, "What Predict answers.")
    if coverage and model.head.residuals:
        for name, limit, level in (("lower", "Min", 1 - coverage), ("upper", "Max", 1 + coverage)):
            bound = graph.op("Add", values, _offsets(graph, model.head.residuals, values, level / 2))
            about = f"The {name} end of an interval that holds {100 * coverage:g}% of true values."
            graph.give(name, graph.op(limit, bound, values), np.float64, width, about)


def _blended(graph: Graph, model: Model, outputs: Sequence[str]) -> str:
    op, head = graph.op, model.head
    parts = [op("Mul", output, float(share)) for output, share in zip(outputs, model.blend, strict=True)]
    total = reduce(lambda left, right: op("Add", left, right), parts)
    if head.task is Task.REGRESSION:
        return op("Add", op("Mul", total, np.array(head.spreads, float)), np.array(head.centres, float))
    shares = op("Div", total, op("ReduceSum", total, [1]))
    return op("Add", op("Mul", shares, 1.0 - head.floor), head.floor / len(head.classes))


def _give_classes(graph: Graph, outputs: str, classes: list[str], *, lone: bool) -> None:
    """Write the label, probabilities and class index, by the rules of `decide`."""
    op = graph.op
    if lone:
        scores = graph.beside([op("Sub", 1.0, outputs), outputs])
        indices = graph.cast(op("Squeeze", op("GreaterOrEqual", outputs, 0.5), [1]), np.int64)
    else:
        scores, any_wins = outputs, op("Greater", op("ReduceMax", outputs, [1], keepdims=0), 0.0)
        indices = op("Where", any_wins, op("ArgMax", scores, axis=1, keepdims=0), NO_CLASS)
    labels = op("Gather", text([*classes, ""]), indices)  # NO_CLASS picks the last
    graph.give("label", labels, object, [], "The best class, as text; empty if there is none.")
    graph.give("probabilities", scores, np.float64, [len(classes)], "A score for each of the classes.")
    graph.give("class_index", indices, np.int64, [], "The label's place among the classes, or -1.")


def _offsets(graph: Graph, residuals: Residuals, values: str, level: float) -> str:
    """The interpolation of `Residuals.around`: from the last band, undo each stretch that lies above."""
    op, centres = graph.op, residuals.centres.astype(np.float64)  # (targets, bands)
    offsets = residuals.offsets(level)
    widths = np.maximum(np.diff(centres, prepend=centres[:, :1]), np.finfo(float).tiny)
    above = op("Clip", op("Div", op("Sub", centres, op("Unsqueeze", values, [2])), widths), 0.0, 1.0)
    undone = op("ReduceSum", op("Mul", above, np.diff(offsets, prepend=offsets[:, :1])), [2], keepdims=0)
    return op("Sub", offsets[:, -1], undone)
