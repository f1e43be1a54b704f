"""Counting target statistics so that no row's target reaches that row's own inputs.

A member's statistics come from its training rows alone. Those rows are dealt into parts, and each reads
the statistics of the other parts. Every other row reads those of all the parts.
"""

import threading
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.data.hashing import Hashes, row_hashes
from nn_core.data.known_rows import KnownRows
from nn_core.features.statistics import Key, Statistics
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.kernels.statistics import CODE_SPAN
from nn_core.networks.network import read_only
from nn_core.training.dataset import Prepared, stretches_of
from nn_core.training.trainer import Subset

LEAST_ROWS = 2  # in a cell. The mean of one row would be its target.

_PARTS = 10
# Added to each cell's sum, in standard deviations of the target. Without it, a cell less the pairs within
# it could give one row's target exactly.
_NOISE = 0.5
_UNSEEN_SHARE = 0.01  # of each code's training rows read no statistics, as rows with a new value will
_BLOCK_ROWS = 4096
_TABLE_BYTES = 8 << 20
_COUNTING_ROW_BYTES, _COUNTING_SIGNAL_BYTES = 110, 48  # the temporaries of one key


class Tally(NamedTuple):
    """The sums of some signals, as (n, signals), and the count of the rows in each, as (n,)."""

    sums: Doubles
    counts: NDArray[Any]

    @classmethod
    def of(cls, groups: Indices, signals: Doubles, size: int = 0) -> Self:
        sums = np.column_stack([np.bincount(groups, each, size) for each in signals.T])
        return cls(np.asarray(sums, np.float64), np.bincount(groups, minlength=size))

    def at(self, places: Indices) -> "Tally":
        return Tally(self.sums.take(places, axis=0), self.counts.take(places))

    def means(self, smoothing: float = 2.0) -> Doubles:
        """Drawn towards 0 as if by `smoothing` more rows, and 0 where there are too few."""
        return np.asarray(self.sums * ((self.counts >= LEAST_ROWS) / (self.counts + smoothing))[:, None])


def parts_of(data: Prepared) -> Indices:
    """A part for each of the dataset's rows. A part is a stretch of time, or else keeps clusters whole."""
    parts = np.zeros(len(data.truth), np.int64)
    if isinstance(data.times, np.ndarray):
        parts[data.rows] = stretches_of(data.times[data.rows], _PARTS)
    else:
        clusters = data.clusters(data.rows)
        parts[data.rows] = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % _PARTS
    return parts


def out_of_part(cells: Indices, parts: Indices, signals: Doubles) -> Tally:
    """For each row, the tally of its cell in the parts other than its own. `cells` count from 0."""
    whole, own = Tally.of(cells, signals).at(cells), cells * _PARTS + parts
    if cells.max() > len(cells) // _PARTS:  # most combinations are empty, and would only take memory
        own = np.unique(own, return_inverse=True)[1]
    within = Tally.of(own, signals).at(own)
    return Tally(whole.sums - within.sums, whole.counts - within.counts)


class CrossFitting:
    """The rows that members read, for each fold of a dataset; and the table for the model. Thread-safe."""

    def __init__(self, data: Prepared, statistics: Statistics) -> None:
        """`statistics` gives the keys. Any cells that it has are from an earlier training."""
        self.statistics, self._data, self._parts = statistics, data, parts_of(data)
        # A warm start on fewer rows than before would otherwise forget most of the cells.
        self._earlier = statistics.counted if len(data.rows) < statistics.rows else None
        self._splits: dict[bytes, tuple[Subset, Subset]] = {}
        self._lock = threading.Lock()
        self._most_cells = _TABLE_BYTES // (len(statistics.keys) * (12 + 4 * len(statistics.signals)))

    def split(self, training: Subset, held_out: Subset) -> tuple[Subset, Subset]:
        """The same rows, extended with the statistics of `training`. A search's trials share them."""
        with self._lock:
            if (name := _digest(training.rows) + _digest(held_out.rows)) not in self._splits:
                table, x = self._count(training.rows, extend=True)
                examples = other = self._examples(training, x)
                if self._data.validation:
                    other = self._examples(held_out, table.extend(held_out.examples.x))
                self._splits[name] = Subset(examples, training.rows), Subset(other, held_out.rows)
            return self._splits[name]

    def table(self, rows: Indices) -> Statistics:
        """The statistics of these rows. An earlier cell stays where it had more rows than now."""
        data, old = self._data, self.statistics
        new, hashes = self._count(rows, extend=False)[0], self._hashes(data.examples.x)[rows]
        if not self._earlier:
            return msgspec.structs.replace(new, rows=len(rows), counted=KnownRows.of((), hashes))
        cells, values = np.concatenate([new.cells, old.cells]), np.concatenate([new.values, old.values])
        by_count = np.argsort(-values[:, -1], kind="stable")
        kept = by_count[np.sort(np.unique(cells[by_count], return_index=True)[1])]
        kept = kept[: self._most_cells * len(new.keys)]
        kept = kept[np.argsort(cells[kept])]
        counted = self._earlier.adding(hashes)
        return msgspec.structs.replace(old, cells=cells[kept], values=values[kept], counted=counted)

    def memory(self, folds: int) -> int:
        """The peak bytes that this many folds' rows take, with the counting and the table."""
        data, statistics = self._data, self.statistics
        rows = len(data.truth) + (len(data.validation.truth) if data.validation else 0)
        width = statistics.inputs + len(data.examples.x[0]) - statistics.numbers
        counting = _COUNTING_ROW_BYTES + _COUNTING_SIGNAL_BYTES * len(statistics.signals)
        return rows * (4 * width * folds + counting) + 3 * min(_TABLE_BYTES, 2 * width * rows)

    def _examples(self, subset: Subset, x: Floats) -> Examples:
        """The examples with the rows `x`. One that an earlier table did not count reads its fuller cells."""
        statistics, encoded = self.statistics, subset.examples.x
        if self._earlier:
            rows = np.flatnonzero(self._earlier.sort(self._hashes(encoded))[1])
            slots = slice(statistics.numbers, statistics.inputs)
            for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
                shape = len(block), len(statistics.keys), len(statistics.signals) + 1
                now, before = (
                    each[:, slots].reshape(shape) for each in (x[block], statistics.extend(encoded[block]))
                )
                fuller = np.where(before[..., -1:] > now[..., -1:], before, now)
                x[block, slots] = fuller.reshape(len(block), slots.stop - slots.start)
        return subset.examples._replace(x=read_only(x))

    def _hashes(self, encoded: Floats) -> Hashes:
        """Of each row's numbers, and the codes of the keys."""
        numbers, keys = self.statistics.numbers, self.statistics.keys
        columns = (*range(numbers), *(numbers + slot for key in keys for slot in key.slots))
        return row_hashes({str(column): encoded[:, column] for column in columns})

    def _count(self, rows: Indices, *, extend: bool) -> tuple[Statistics, Floats]:
        """The table of these rows; and if asked, all the dataset's rows as a member of theirs reads them."""
        statistics, encoded = self.statistics, self._data.examples.x
        codes, numbers = encoded[:, statistics.numbers :], statistics.numbers
        signals, parts = statistics.signals.of(self._data.truth[rows]), self._parts[rows]
        # Training repeats exactly, yet nobody can work the noise out without every row's target.
        rng = np.random.default_rng(int.from_bytes(_digest(signals), "little"))
        x = np.empty((len(codes) if extend else 0, statistics.inputs + codes.shape[1]), np.float32)
        x[:, :numbers], x[:, statistics.inputs :] = encoded[: len(x), :numbers], codes[: len(x)]
        seen = {
            slot: np.random.default_rng(slot).random(len(rows)) >= _UNSEEN_SHARE
            for slot in {slot for key in statistics.keys for slot in key.slots}
        }
        all_cells, all_values = [], []
        for index, key in enumerate(statistics.keys):
            cells, places = np.unique(statistics.cells_of(codes, index), return_inverse=True)
            whole = Tally.of(places[rows], signals, len(cells))
            kept = self._kept(cells, whole.counts)
            noise = rng.normal(0, _NOISE, whole.sums.shape)
            values = _scaled(key, Tally(whole.sums + noise, whole.counts * kept))
            all_cells.append(cells[kept])
            all_values.append(values[kept])
            if extend:
                own, start = places[rows], numbers + index * values.shape[1]
                slots = x[:, start : start + values.shape[1]]
                sums, counts = out_of_part(own, parts, signals)
                slots[:] = values[places]
                counts *= kept[own] & seen[key.slots[0]] & seen[key.slots[1]]
                slots[rows] = _scaled(key, Tally(sums + noise[own], counts))
        table = {"cells": np.concatenate(all_cells), "values": np.concatenate(all_values)}
        return msgspec.structs.replace(statistics, **table), x

    def _kept(self, cells: Doubles, counts: Indices) -> NDArray[np.bool_]:
        """Which cells have two known codes and enough rows, and are common enough to fit the table."""
        counts = counts * (cells % CODE_SPAN > 0) * (cells // CODE_SPAN % CODE_SPAN > 0)
        kept = np.zeros(len(cells), bool)
        kept[np.argsort(-counts, kind="stable")[: self._most_cells]] = True
        return np.asarray(kept & (counts >= LEAST_ROWS))


def _scaled(key: Key, tally: Tally) -> Floats:
    """The means with a soft clip, as for any number, and then the logarithm of the count."""
    z = tally.means() / key.scale
    counts = np.log1p(tally.counts * (tally.counts >= LEAST_ROWS)) / 3
    return np.column_stack([z / np.sqrt(1 + z * z / 9), counts]).astype(np.float32)


def _digest(array: NDArray[Any]) -> bytes:
    return blake2b(np.ascontiguousarray(array).data, digest_size=16).digest()
