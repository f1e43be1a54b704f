"""Numbers that are codes, and the target statistics of codes."""

from collections.abc import Mapping, Sequence

import numpy as np

from nn_core.export.categories import Codes, Tidy, look_up
from nn_core.export.graph import Graph
from nn_core.features.kinds.number import LARGEST_CODE, NumberFeature
from nn_core.features.statistics import Statistics
from nn_core.kernels.statistics import CODE_SPAN


def number_codes(
    graph: Graph, features: Sequence[NumberFeature], inputs: Mapping[str, str], _: Tidy
) -> Codes:
    """`NumberFeature.to_codes`. The output `unknown` is for categories, so it gets nothing from these."""
    op, parts = graph.op, []
    for feature in features:
        given = inputs[feature.name]
        whole = op("Equal", given, op("Floor", given))
        whole = op("And", whole, op("LessOrEqual", op("Abs", given), float(LARGEST_CODE)))
        keys = graph.cast(op("Where", whole, given, LARGEST_CODE + 1.0), np.int64)
        found = look_up(graph, keys, {value: code for code, value in enumerate(feature.codes, 1)})
        parts.append(op("Where", op("IsNaN", given), len(feature.codes) + 1, op("Max", found, 0)))
    return Codes(graph.beside(parts), None)


def statistics_of(graph: Graph, statistics: Statistics, codes: str) -> str:
    """The values that `Statistics.extend` puts after a row's numbers."""
    op, keys = graph.op, statistics.keys
    firsts, seconds = (graph.pick(codes, [key.slots[side] for key in keys]) for side in (0, 1))
    cells = op("Add", op("Mul", op("Add", firsts, np.arange(len(keys)) * CODE_SPAN), CODE_SPAN), seconds)
    # A last row stands for every cell that the table lacks.
    values = np.pad(statistics.values, ((0, 1), (0, 0)))
    # A cell that is not found gets the index -1, and so the last row. No cell is negative.
    table = {int(cell): place for place, cell in enumerate(statistics.cells)} | {-1: -1}
    return op("Flatten", op("Gather", values, look_up(graph, cells, table)))
