"""Target statistics: what the target was, on average, among the training rows that share a code or a pair.

A key is one code slot or a pair of them, and a cell is one value of a key, such as a store and a product.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.known_rows import KnownRows
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.statistics import CODE_SPAN, extend_rows

_MOST_SIGNALS = 6


class Signals(msgspec.Struct, frozen=True, omit_defaults=True):
    """The functions of the target that are averaged, each with a mean of 0 and a variance of 1.

    They are the indicators of the commonest classes, or the first few targets with their tails drawn in.
    """

    classes: tuple[int, ...] = ()
    medians: tuple[float, ...] = ()
    deviations: tuple[float, ...] = ()  # from the median, beyond which a target counts by its logarithm
    centres: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()

    @classmethod
    def fit(cls, truth: NDArray[Any]) -> Self:
        """`truth` is class indices (rows,), or targets (rows, outputs)."""
        if truth.ndim == 1:
            counts = np.bincount(truth)
            kept = np.clip(np.count_nonzero(counts) - 1, 1, _MOST_SIGNALS)  # the last follows from the others
            bare = cls(classes=tuple(np.argsort(-counts, kind="stable")[:kept].tolist()))
        else:
            medians = np.median(targets := truth[:, :_MOST_SIGNALS].astype(np.float64), axis=0)
            deviations = _or_one(np.abs(targets - medians).mean(axis=0))
            bare = cls(medians=tuple(medians.tolist()), deviations=tuple(deviations.tolist()))
        raw = bare._unscaled(truth)
        centres, spreads = raw.mean(axis=0).tolist(), _or_one(raw.std(axis=0)).tolist()
        return msgspec.structs.replace(bare, centres=tuple(centres), spreads=tuple(spreads))

    def __len__(self) -> int:
        return len(self.centres)

    def of(self, truth: NDArray[Any]) -> NDArray[np.float64]:
        """(rows, signals)."""
        return (self._unscaled(truth) - self.centres) / self.spreads

    def _unscaled(self, truth: NDArray[Any]) -> NDArray[np.float64]:
        if self.classes:
            return np.asarray(truth[:, None] == self.classes, np.float64)
        return np.asarray(np.arcsinh((truth[:, : len(self.medians)] - self.medians) / self.deviations))


class Key(msgspec.Struct, frozen=True):
    slots: tuple[int, int]  # among a row's code slots. A single code gives its slot twice
    scale: float  # the typical size of a cell's mean


class Statistics(msgspec.Struct, frozen=True, dict=True):
    """The table of cells, and the row that a member reads if it uses them.

    That row holds the encoded numbers, then each key's values, then the rest of the encoded row.
    A cell that is not in the table has zeros: an average target, and no rows.
    """

    numbers: int  # at the start of an encoded row, before its codes
    signals: Signals
    keys: tuple[Key, ...]
    cells: np.ndarray  # float64, in rising order: see `cells_of`
    values: np.ndarray  # float32 (cells, signals + 1): the scaled means, then the scaled count
    rows: int = 0  # that were counted
    counted: KnownRows | None = None  # those rows, whose own targets a warm start must not read here

    @cached_property
    def inputs(self) -> int:
        """How many numbers a member reads."""
        return self.numbers + len(self.keys) * (len(self.signals) + 1)

    def fits(self, numbers: int, code_sizes: Sequence[int]) -> bool:
        """Whether it is whole, and suits rows of this many numbers and these code slots."""
        slots, signals = [slot for key in self.keys for slot in key.slots], self.signals
        return (
            self.numbers == numbers
            and bool(slots)
            and all(0 <= slot < len(code_sizes) for slot in slots)
            and all(key.scale > 0 for key in self.keys)
            and len(signals) == len(signals.spreads) == len(signals.classes or signals.medians)
            and len(signals.medians) == len(signals.deviations)
            and all(each > 0 for each in (*signals.spreads, *signals.deviations))
            and (self.cells.dtype.name, self.cells.ndim, self.values.dtype.name) == ("float64", 1, "float32")
            and self.values.shape == (len(self.cells), len(signals) + 1)
            and bool((np.diff(self.cells) > 0).all())
        )

    def cells_of(self, codes: NDArray[Any], key: int) -> NDArray[np.float64]:
        """Each row's cell: the key's index and its two codes, as the digits of a number in base CODE_SPAN."""
        first, second = (codes[:, slot].astype(np.float64) for slot in self.keys[key].slots)
        return (key * CODE_SPAN + first) * CODE_SPAN + second

    def extend(self, x: Floats) -> Floats:
        """The rows that a member reads, for these encoded ones."""
        out = np.empty((len(x), x.shape[1] + self.inputs - self.numbers), np.float32)
        extend_rows(_read_only(x, np.float32), self.numbers, *self._table, out)
        return out

    @cached_property
    def _table(self) -> tuple[Indices, NDArray[np.float64], Floats]:
        slots = np.array([key.slots for key in self.keys], np.int64).reshape(-1, 2)
        return slots, _read_only(self.cells, np.float64), _read_only(self.values, np.float32)


def _read_only(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """A view in the one form for which the kernel is compiled."""
    view: NDArray[Any] = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def _or_one(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(sizes > 0, sizes, 1.0)
