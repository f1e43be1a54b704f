"""The arithmetic that shows a row to be a total, or another statistic, of the other rows."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.formats.labels import TOTAL
from neurond_server.tables.parsing.amounts import read_amount
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Notation
from nn_core.data.columns import Column
from nn_core.errors import InputError, quoted

ENOUGH_TO_SUM = 8  # numbers, among fewer of which one may be the sum of the others by chance

_REMOVE = "looks like a totals row; remove it, or move it up if it is data"


def numbers_of(cells: Cells, separator: str) -> NDArray[np.float64]:
    """The cells as numbers, read leniently, with NaN for the others."""
    if isinstance(cells, np.ndarray):
        return cells.astype(float) if cells.dtype.kind in "fiu" else np.full(len(cells), np.nan)
    marks = (Notation.COMMA, Notation.POINT) if separator == ";" else (Notation.POINT, Notation.COMMA)
    if isinstance(cells, pa.Array):
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
        with suppress(pa.ArrowInvalid):
            cells.cast(pa.timestamp("us"))  # dates are no amounts, and trying each would be slow
            return np.full(len(cells), np.nan)
    coded = raw.distinct(cells)

    def value(cell: Any) -> float:
        amount = read_amount(str(cell).strip(), marks[0]) or read_amount(str(cell).strip(), marks[1])
        return amount.value if amount else math.nan

    return np.array([*map(value, coded.levels), math.nan])[coded.codes]


class Sums:
    """Compares a row's numbers with those of the data rows: all of them, or the run above or below it."""

    def __init__(self, numbers: NDArray[np.float64], apart: Sequence[int]) -> None:
        self._numbers = np.where(np.isfinite(numbers) & (np.abs(numbers) < 1e150), numbers, np.nan)
        self._apart = np.unique([-1, *apart, len(numbers)])
        self._data = np.nan_to_num(self._numbers)
        self._data[self._apart[1:-1]] = 0
        self._total = self._data.sum(axis=0)

    def adds_up(self, row: int, beyond_chance: bool) -> bool:
        place = int(np.searchsorted(self._apart, row))
        own = np.nan_to_num(self._numbers[row])
        above, below = (
            self._data[self._apart[place - 1] + 1 : row],
            self._data[row + 1 : self._apart[place + 1]],
        )
        for run in (above, below, self._data):
            total = self._total if run is self._data else run.sum(axis=0)
            equal = (own != 0) & np.isclose(own, total, rtol=2e-3, atol=0)
            if len(run) < 2 or not equal.any():
                continue
            many = np.count_nonzero(run, axis=0) >= ENOUGH_TO_SUM
            certain = (equal & many & (np.abs(own) > 2 * np.abs(run).max(axis=0))).any()
            most = 2 * equal.sum() >= np.count_nonzero(own)
            if (certain and most) if beyond_chance else (certain or most):
                return True
        return False

    def outweighs(self, row: int) -> bool:
        """Whether it is at least the sum of a column, as the total of a file of many blocks is."""
        many = np.count_nonzero(self._data, axis=0) >= ENOUGH_TO_SUM
        return bool((many & (self._numbers[row] >= np.abs(self._data).sum(axis=0))).any())

    def holds(self, row: int, statistic: Callable[..., Any]) -> bool:
        data = np.delete(self._numbers, self._apart[1:-1], axis=0)
        filled = ~np.isnan(self._numbers[row]) & ~np.isnan(data).all(axis=0)
        if len(data) < ENOUGH_TO_SUM or not filled.any():
            return False
        own, data = self._numbers[row, filled], data[:, filled]
        return bool((np.abs(own - statistic(data, axis=0)) <= 0.1 * np.nanstd(data, axis=0)).all())


def chance_of_means(own: NDArray[np.float64], above: NDArray[np.float64]) -> float:
    """How likely a row of data is to come as near to the means of the rows above. 1 unless it holds them."""
    filled = np.isfinite(own) & (np.isfinite(above).sum(axis=0) >= ENOUGH_TO_SUM)
    if not filled.any():
        return 1
    own, above = own[filled].clip(-1e150, 1e150), above[:, filled].clip(-1e150, 1e150)
    decimals = [len(np.format_float_positional(each, 6, trim="-").partition(".")[2]) for each in own]
    rounding = 0.5 / 10.0 ** np.array(decimals) + 1e-7 * np.abs(own)  # a frame may hold 32-bit floats
    near = np.abs(above - own) <= rounding
    if (np.abs(np.nanmean(above, axis=0) - own) > rounding).any() or near.all(axis=1).any():
        return 1
    return float(np.maximum(near.mean(axis=0), rounding / np.fmax(np.nanstd(above, axis=0), rounding)).prod())


def refuse_total_label(first_column: Cells) -> None:
    """Refuse a last row that says it is a total, in a table whose rows cannot be passed over."""
    if isinstance(first_column, np.ndarray) or len(first_column) < 3:
        return
    word = raw.texts(first_column[-1:])[0].strip()
    # Among a few rows, a lone "average" may well be a rating.
    pattern = f"(?:{TOTAL}{'|average|avg|mean' * (len(first_column) >= 20)}):?"
    if re.fullmatch(pattern, word, re.IGNORECASE) and raw.texts(first_column).count(word) < 2:
        raise InputError(f"row {len(first_column):,} starts with {quoted(word)} and {_REMOVE}")


def refuse_sum(name: str, target: Column) -> None:
    """Refuse a target whose last row still holds the sum of the others."""
    if not isinstance(target, np.ndarray) or target.ndim > 1 or len(target) <= ENOUGH_TO_SUM + 1:
        return
    above, last = target[:-1].astype(float), float(target[-1])
    with np.errstate(over="ignore"):
        if abs(last) > 2 * np.fmax.reduce(np.abs(above)) and math.isclose(
            last, np.nansum(above), rel_tol=1e-3
        ):
            raise InputError(f"row {len(target):,} holds the sum of column {quoted(name)} and {_REMOVE}")
