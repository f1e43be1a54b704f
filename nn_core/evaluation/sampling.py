"""A fair sample of a stream of rows, in bounded memory."""

import numpy as np

from nn_core.data.columns import Doubles


class RowSample:
    """Keeps every row until `capacity` is reached, and then a random half whenever it is full again."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows = np.empty((capacity, width))  # takes memory only as it is filled
        self._count, self._share, self._rng = 0, 1.0, np.random.default_rng(0)

    @property
    def rows(self) -> Doubles:
        return self._rows[: self._count]

    def add(self, rows: Doubles) -> None:
        if self._share < 1:
            rows = rows[self._rng.random(len(rows)) < self._share]
        while self._count + len(rows) > len(self._rows):
            kept, rows = self._half(self.rows), self._half(rows)
            self._rows[: len(kept)], self._count, self._share = kept, len(kept), self._share / 2
        self._rows[self._count : self._count + len(rows)] = rows
        self._count += len(rows)

    def _half(self, rows: Doubles) -> Doubles:
        return rows[self._rng.random(len(rows)) < 0.5]
