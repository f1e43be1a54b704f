"""Columns of numbers and of booleans, and telling a column of ids from one of quantities."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Column, Kind, Label, kind_of
from nn_core.errors import InputError, quoted
from nn_core.features.kinds.base import Feature, Unusable, without_variation

LARGEST_CODE = 2**53 - 1  # up to which a float64 tells every whole number from the next

_ID_NAME = re.compile(r"(^|[\W_])(?i:id|index|key|uuid|no|row)$|[a-z](Id|ID)$|^Unnamed: ")
# These also name measurements, so they mark an id only in a column that counts the rows.
_COUNTER_NAME = re.compile(r"(id|idx|no|nr|num|number|serial|seq|obs|record|rownames|#)\W*$", re.IGNORECASE)
_DISTINCT = 0.98  # of an id's values, since a few rows may be there twice
_EVEN, _ORDERED = 0.99, 0.9  # correlations


class NumberFeature(Feature, frozen=True, tag=Kind.NUMBER.value):
    """A quantity, which fills one number slot; or a code, such as a store's number; or both.

    Its code is 0 for a value that is not among `codes`. One for each of those follows, then one for missing.
    """

    kind: ClassVar[Kind] = Kind.NUMBER
    takes_cells: ClassVar[bool] = True

    codes: tuple[int, ...] = ()  # the values that it tells apart as labels, in rising order
    is_quantity: bool = True

    def __post_init__(self) -> None:
        in_range = all(abs(code) <= LARGEST_CODE for code in self.codes)
        if not (in_range and (self.codes or self.is_quantity) and (np.diff(self._codes) > 0).all()):
            raise InputError(f"the codes of column {quoted(self.name)} must be whole numbers in rising order")

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        values = np.asarray(column)
        if unusable := without_variation(values):
            return unusable
        if not forced and _is_id(name, values):
            return Unusable("an id: a different whole number in each row")
        return cls(name)

    @property
    def has_unit(self) -> bool:
        return self.is_quantity

    @property
    def use(self) -> str:
        role = "a quantity and a code" if self.is_quantity else "a code"
        return f"used as {role}, with {len(self.codes):,} values" if self.codes else super().use

    @property
    def numbers(self) -> int:
        return self.width if self.is_quantity else 0

    @property
    def code_sizes(self) -> tuple[int, ...]:
        return (len(self.codes) + 2,) if self.codes else ()

    def to_codes(self, column: Column) -> tuple[NDArray[Any], int]:
        values = self.to_numbers(column).astype(np.float64)
        places = np.searchsorted(self._codes, values)
        codes = np.where(self._codes.take(places, mode="clip") == values, places + 1, 0)
        codes[np.isnan(values)] = len(self.codes) + 1
        # A new value of a quantity is nothing to warn of.
        return codes, 0 if self.is_quantity else int(np.count_nonzero(codes == 0))

    def cell_to_code(self, cell: Label | None) -> tuple[float, bool]:
        if cell is None or cell != cell:
            return len(self.codes) + 1, False
        place = bisect_left(self.codes, value := float(cell))
        if self.codes[place : place + 1] == (value,):
            return place + 1, False
        return 0, not self.is_quantity

    @property
    def known_cells(self) -> Sequence[Label]:
        return self.codes

    @property
    def missing_code(self) -> int:
        return -1 if self.is_quantity else len(self.codes) + 1

    def code_text(self, code: int) -> str:
        return str(self.codes[code - 1]) if code <= len(self.codes) else ""

    def moves_on(self, readings: NDArray[np.float64], rows: int) -> bool:
        """A counter's values are evenly spaced, and either follow the rows' order or number the rows."""
        distinct = np.unique(readings)
        if len(distinct) < 3 or not _follows_order(distinct, _EVEN):
            return False
        numbers_rows = (
            len(distinct) > _DISTINCT * len(readings)
            and rows / 2 < distinct[-1] - distinct[0] < 2 * rows
            and np.median(np.abs(distinct - distinct.round())) < 0.1
        )
        return bool(numbers_rows) or _follows_order(distinct.searchsorted(readings), _ORDERED)

    @cached_property
    def _codes(self) -> NDArray[np.float64]:
        return np.array(self.codes, np.float64)


class BooleanFeature(Feature, frozen=True, tag=Kind.BOOLEAN.value):
    """True or false, which fills one number slot with 1 or 0."""

    kind: ClassVar[Kind] = Kind.BOOLEAN
    takes_cells: ClassVar[bool] = True

    def range_text(self, low: float | None, high: float | None) -> str:
        if (low is None) == (high is None):
            return super().range_text(low, high)
        return "false" if low is None else "true"


def counts_rows(column: Column | None) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 and so on, down to the last row."""
    if not isinstance(column, np.ndarray) or kind_of(column) is not Kind.NUMBER or column[0] not in (0, 1):
        return False
    return len(column) > 2 and np.array_equal(column, int(column[0]) + np.arange(len(column)))


def _follows_order(values: NDArray[Any], least: float) -> bool:
    """Whether the values rise or fall in a line, with at least this correlation."""
    return bool(abs(np.corrcoef(values / np.abs(values).max(), np.arange(len(values)))[0, 1]) >= least)


def _is_id(name: str, values: NDArray[Any]) -> bool:
    if not _ID_NAME.search(name):
        return bool(_COUNTER_NAME.search(name)) and counts_rows(values)
    present = values[np.isfinite(values)]
    return bool((present % 1 == 0).all()) and len(np.unique(present)) > _DISTINCT * len(values)
