"""Runs any number of networks in one call to the kernels, since a call costs more than a small one's work."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.kernels import passes
from nn_core.kernels.layout import BAG, BLOCK, NO_BAGS, STACKED, Bags, Floats, Indices, Layout
from nn_core.resources import run_in_parallel, shrinking_parts

# Prediction gains nothing from blocks that outgrow the nearest caches.
_BLOCK = BLOCK // 4
_PART_PRODUCTS = 30_000_000  # multiplications, which take long enough to be worth handing to a thread


class Stacked(NamedTuple):
    """A network's arrays, and its part in a sum of several."""

    layout: Layout
    parameters: Floats
    products: int  # for each row
    workspace: tuple[int, int]  # the floats that it needs at the least, and for each row
    share: float = 1.0
    temperature: float = 1.0
    reads_extended: bool = False  # whether it reads the second of the two forms of a row


class Stack:
    """It reads the networks' parameters where they are, so it follows any change to them."""

    def __init__(self, networks: Sequence[Stacked]) -> None:
        self._networks = networks  # which keeps the addresses good
        layouts = [each.layout for each in networks]
        self._layouts = Layout(*map(np.concatenate, zip(*layouts, strict=True)))
        ends = np.cumsum([[len(array) for array in layout[1:]] for layout in layouts], axis=0)
        self._table = np.array(
            [
                (each.parameters.ctypes.data, each.reads_extended, *own, each.share, each.temperature)
                for each, own in zip(networks, ends, strict=True)
            ],
            STACKED,
        )
        self._least_room, self._row_room = map(max, zip(*(each.workspace for each in networks), strict=True))
        self._reads_bags = BAG in self._layouts.embeddings["knots"]
        self._part_rows = _BLOCK * math.ceil(
            _PART_PRODUCTS / sum(each.products for each in networks) / _BLOCK
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Stack, (self._networks,)  # a copy's parameters are at other addresses

    def add_outputs(
        self,
        out: Doubles,
        share: float,
        temperature: float,
        x: Floats,
        extended: Floats,
        rows: Indices,
        bags: Bags,
    ) -> bool:
        """out += share * the sum for x[rows], split among the cores. Returns whether all are finite."""
        assert not (self._reads_bags and bags is NO_BAGS)

        def add(out: Doubles, rows: Indices) -> bool:
            capacity = min(len(rows), _BLOCK) or 1
            memory = np.empty(self._least_room + self._row_room * capacity, np.float32)
            return passes.predict(
                self._table, self._layouts, memory, capacity, x, extended, bags, rows, share, temperature, out
            )

        if len(rows) <= self._part_rows:
            return add(out, rows)
        parts = shrinking_parts(len(rows), self._part_rows)
        return all(run_in_parallel(lambda part: add(out[part], rows[part]), parts))
