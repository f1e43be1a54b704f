"""A regressor's quantiles, at levels that are fixed when it is exported."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from nn_core.export.graph import Graph
from nn_core.export.members import Members
from nn_core.model.intervals import Residuals
from nn_core.model.model import Model
from nn_core.model.quantiles import KNOT_GAP, QuantileModel


class Slots(NamedTuple):
    """The encoded rows, of which either part may be absent."""

    numbers: str | None
    codes: str | None


def quantiles(graph: Graph, model: Model, slots: Slots, values: str, levels: Sequence[float]) -> str:
    """(rows, outputs, levels), as `Model.quantiles` gives them."""
    op, head = graph.op, model.head
    if head.residuals:
        by_level = [op("Add", values, _offsets(graph, head.residuals, values, level)) for level in levels]
        found = op("Concat", *(op("Unsqueeze", each, [2]) for each in by_level), axis=2)
    else:
        by_target = [
            _of_target(graph, each, slots, model.encoder.numbers, graph.pick(values, [index]), levels)
            for index, each in enumerate(head.quantiles)
        ]
        found = op("Concat", *(op("Unsqueeze", each, [1]) for each in by_target), axis=1)
    return op("Max", found, head.least[:, None])


def _of_target(
    graph: Graph, model: QuantileModel, slots: Slots, numbers: int, values: str, levels: Sequence[float]
) -> str:
    """`QuantileModel.at`. A row has this many `numbers` before its codes."""
    op, scale, count = graph.op, model.scale, model.architecture.outputs
    offsets = op("Sub", values, scale.centre)
    inputs = [graph.cast(op("Div", offsets, op("Add", op("Abs", offsets), scale.width)), np.float32)]
    read, coded = [s for s in model.slots if s < numbers], [s - numbers for s in model.slots if s >= numbers]
    if read and slots.numbers:
        inputs.append(graph.pick(slots.numbers, read))
    members = Members(
        graph, graph.beside(inputs), graph.pick(slots.codes, coded) if coded and slots.codes else None
    )
    total = reduce(lambda left, right: op("Add", left, right), (members.mlp(n, 1.0) for n in model.networks))
    ordered, _ = graph.ops(2, "TopK", op("Div", total, float(len(model.networks))), [count], largest=0)
    inner = op("Add", ordered, KNOT_GAP * np.arange(count))
    first, last = graph.pick(inner, [0]), graph.pick(inner, [count - 1])
    span = op("Sub", last, first)
    knots = graph.beside([op("Sub", first, span), inner, op("Add", last, span)])
    below, fractions = model.segments(levels)
    low, high = graph.pick(knots, below.tolist()), graph.pick(knots, (below + 1).tolist())
    errors = op("Add", low, op("Mul", op("Sub", high, low), fractions))
    sizes = op("Mul", op("Pow", op("Add", op("Abs", values), scale.floor), scale.power), scale.factor)
    return op("Add", values, op("Mul", sizes, errors))


def _offsets(graph: Graph, residuals: Residuals, values: str, level: float) -> str:
    """The interpolation of `Residuals.at`: from the last band, undo each stretch that lies above."""
    op, centres = graph.op, residuals.centres.astype(np.float64)  # (targets, bands)
    offsets = residuals.offsets(level)
    widths = np.maximum(np.diff(centres, prepend=centres[:, :1]), np.finfo(float).tiny)
    above = op("Clip", op("Div", op("Sub", centres, op("Unsqueeze", values, [2])), widths), 0.0, 1.0)
    undone = op("ReduceSum", op("Mul", above, np.diff(offsets, prepend=offsets[:, :1])), [2], keepdims=0)
    return op("Sub", offsets[:, -1], undone)
