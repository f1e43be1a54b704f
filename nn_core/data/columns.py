"""Typed columns: the form in which a table reaches a model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from itertools import chain
from typing import Any, Self, TypeAlias

import narwhals
import numpy as np
from numpy.typing import NDArray

from nn_core.data.zones import ZonedTimes
from nn_core.errors import InputError, quoted

Label: TypeAlias = str | int | float | bool
Doubles: TypeAlias = NDArray[np.float64]

# The name of the one column in a table that came as a bare array.
UNNAMED = ""
EXACT = 2**53  # float64 holds every integer up to this

_FEW_CELLS = 64  # for which no shortcut pays
_GAPS = ("NoneType", "NAType")  # by name, so as not to import pandas


class Kind(StrEnum):
    """How a column is read. Code outside `features/kinds` asks a kind for its traits, not for its name."""

    dtype: np.dtype[Any]  # of one value; `object` where the values are text
    has_width: bool  # whether a cell holds several values

    def __new__(cls, name: str, dtype: str = "O", has_width: bool = False) -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.dtype, kind.has_width = name, np.dtype(dtype), has_width
        return kind

    # Each comment gives the column's form, and its missing value.
    NUMBER = "number", "f8"  # (rows,) of any numeric type; NaN
    BOOLEAN = "boolean", "?"  # (rows,) of 1 and 0, in any numeric type; NaN
    CATEGORY = "category"  # Categories; code -1
    TEXT = "text"  # the same; `choose_features` tells it from a category
    DATE = "date", "M8[us]"  # (rows,) datetime64, with or without a time of day; NaT
    TIME = "time", "m8[us]"  # (rows,) timedelta64 since midnight; NaT
    VECTOR = "vector", "f8", True  # (rows, width) of any numeric type; NaN
    IGNORED = "ignored"

    @property
    def is_numeric(self) -> bool:
        """Whether its values are numbers already, which a plain network or a bare matrix can take."""
        return self.dtype.kind in "fb"

    @property
    def is_temporal(self) -> bool:
        return self.dtype.kind in "Mm"

    def accepts(self, other: str) -> bool:
        """Whether a column of this kind takes every value that callers send for one of the `other` kind."""
        labels = Kind.TEXT, Kind.CATEGORY, Kind.NUMBER, Kind.BOOLEAN
        narrower = {Kind.TEXT: labels, Kind.CATEGORY: labels, Kind.NUMBER: (Kind.BOOLEAN,)}
        return other in (self, *narrower.get(self, ()))


@dataclass(frozen=True)
class Categories:
    """A column of labels, held as indices into its levels so that each is looked at once.

    Levels are spelled as they were given. The model decides which spellings mean the same.
    """

    codes: NDArray[np.int32]
    levels: Sequence[Label]

    @classmethod
    def of(cls, values: Iterable[Label | None]) -> Self:
        """Collect plain Python values, of which None and NaN are missing."""
        values = list(values)
        if len(values) > _FEW_CELLS and (texts := _from_texts(values)):
            return cls(texts.codes, texts.levels)
        seen: dict[tuple[Label, bool], int] = {}  # True == 1, so the key tells them apart
        codes = [
            -1
            if value is None or value != value
            else seen.setdefault((value, isinstance(value, bool)), len(seen))
            for value in values
        ]
        return cls(np.array(codes, np.int32), [level for level, _ in seen])

    @property
    def are_numbers(self) -> bool:
        """Whether it holds numbers that arrive as categories: booleans with gaps, or long integers."""
        types = set(map(type, self.levels))
        return types <= {bool} or (str not in types and any(map(_is_long, self.levels)))

    def as_numbers(self) -> NDArray[np.float64]:
        return np.array([*self.levels, np.nan], np.float64)[self.codes]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.codes[rows], self.levels)


Column: TypeAlias = NDArray[Any] | Categories
Table: TypeAlias = Mapping[str, Column]


def as_column(values: Any) -> Column:
    """Convert an array, a list or a data frame's series to a typed column, as the client and server do."""
    if isinstance(values, Categories):
        return values
    if isinstance(values, ZonedTimes):
        return values
    is_series = hasattr(values, "to_frame")
    if is_series and (zoned := _from_zoned_series(values)) is not None:
        return zoned
    try:  # `asarray` would pad each of a polars series' texts to the length of the longest
        array: NDArray[Any] = values.to_numpy() if is_series else np.asarray(values)
    except ValueError:  # rows that differ in length, perhaps only because some are missing
        return _from_cells(values)
    if not array.ndim:
        raise InputError("give rows: a matrix of numbers, a mapping of columns, or a list of mappings")
    if array.dtype.kind not in "biufMm":
        return _from_cells(array if array.dtype == object else values)  # NumPy turns [1, "a"] into text
    if array.ndim == 1 and has_long_integers(array):
        return as_categories(array)
    # Beside a gap or a fraction, NumPy has rounded long integers to floats.
    rounded = array.ndim == 1 and array.dtype.kind == "f" and not isinstance(values, np.ndarray)
    if rounded and (np.abs(array) >= EXACT).any():
        return _from_cells(values)
    return array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim > 2 else array


def _from_zoned_series(series: Any) -> ZonedTimes | None:
    zone = getattr(series.dtype, "tz", None) or getattr(series.dtype, "time_zone", None)
    if not (zone and hasattr(series, "dt")):
        return None
    clocks = narwhals.from_native(series, series_only=True).dt.replace_time_zone(None).to_numpy()
    clocks = clocks.astype("M8[us]")
    return ZonedTimes.of(clocks, clocks - np.asarray(series, "M8[us]"), str(zone))


def _from_texts(cells: list[Any]) -> Categories | None:
    """A shortcut for a column of only strings and gaps, which looks at each distinct one once."""
    types = set(map(type, cells))
    if str not in types or not all(each in (str, float) or each.__name__ in _GAPS for each in types):
        return None
    codes = dict.fromkeys(cells, -1)
    levels = [cell for cell in codes if type(cell) is str or _plain(cell) is not None]
    codes.update(zip(levels, range(len(levels)), strict=True))
    return Categories(np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)), levels)


def _from_cells(values: Iterable[Any]) -> Column:
    cells = list(values)
    if (texts := _from_texts(cells)) is not None:
        return texts
    cells = [_plain(cell) for cell in cells]
    present = [cell for cell in cells if cell is not None]
    if all(type(cell) in (int, float, Decimal) and not _is_long(cell) for cell in present):
        return np.array(cells, np.float64)
    if all(isinstance(cell, date) for cell in present):
        return _from_dates(cells)
    if all(isinstance(cell, timedelta) for cell in present):
        return np.array(cells, "timedelta64[us]")
    if all(isinstance(cell, time) for cell in present):
        clocks = [cell and datetime.combine(date.min, cell, None) - datetime.min for cell in cells]
        return np.array(clocks, "timedelta64[us]")
    if not any(isinstance(cell, list | tuple | np.ndarray) for cell in present):
        return Categories.of(
            cell if cell is None or isinstance(cell, Label) else _text(cell) for cell in cells
        )
    try:
        gap = np.full(np.shape(present[0]), np.nan)
        return as_column(np.array([gap if cell is None else cell for cell in cells], np.float64))
    except (TypeError, ValueError):
        raise InputError("give every row the same number of values, all of them numbers") from None


def _from_dates(cells: list[Any]) -> NDArray[Any]:
    offsets = [cell.utcoffset() if isinstance(cell, datetime) else None for cell in cells]
    if offsets.count(None) == len(cells):
        return np.array(cells, "datetime64[us]")
    clocks = [cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in cells]
    return ZonedTimes.of(clocks, offsets)


def _plain(cell: Any) -> Any:
    """A Python value, with None for every way of saying "missing"."""
    cell = cell.value if isinstance(cell, Enum) else cell
    if isinstance(cell, np.generic):  # `item` would turn nanoseconds into a bare count
        cell = (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).item()
    if (
        isinstance(cell, Decimal)
        and cell.is_finite()
        and EXACT < cell.copy_abs() < 1e100
        and cell == int(cell)
    ):
        return int(cell)
    if type(cell).__name__ == "NAType" or (isinstance(cell, float | date) and cell != cell):
        return None
    return cell


def _text(cell: object) -> str:
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _is_long(cell: object) -> bool:
    return type(cell) is int and abs(cell) > EXACT


def has_long_integers(array: NDArray[Any]) -> bool:
    """Whether it holds integers that would lose digits as floats, and so are taken for codes."""
    return array.dtype.kind in "iu" and max(int(array.max(initial=0)), -int(array.min(initial=0))) > EXACT


def as_table(values: Any) -> Table:
    """Take a mapping of columns, a data frame, a list of mappings or a bare array as a table."""
    if isinstance(values, np.ndarray):
        return {UNNAMED: as_column(values)}
    if isinstance(values, Mapping):
        named = values
    elif hasattr(values, "columns"):
        named = {name: values[name] for name in values.columns}
    elif isinstance(values, list) and values and all(isinstance(row, Mapping) for row in values):
        named = {name: [row.get(name) for row in values] for name in dict.fromkeys(chain(*values))}
    else:
        named = {UNNAMED: values}
    table = {str(name): as_column(column) for name, column in named.items()}
    row_count(table)
    return table


def as_categories(column: Column) -> Categories:
    if isinstance(column, Categories):
        return column
    levels, codes = np.unique(column, return_inverse=True)
    levels = levels[levels == levels]
    labels = levels.astype(str) if levels.dtype.kind in "Mm" else levels
    return Categories(np.where(column == column, codes, -1).astype(np.int32), labels.tolist())


def concatenate(parts: Sequence[Column]) -> Column:
    coded = [part for part in parts if isinstance(part, Categories)]
    if not coded:
        return np.concatenate([np.asarray(part) for part in parts])
    starts = np.cumsum([0, *(len(part.levels) for part in coded)])
    codes = [
        np.where(part.codes < 0, -1, part.codes + start) for part, start in zip(coded, starts, strict=False)
    ]
    return Categories(
        np.concatenate(codes).astype(np.int32), [level for part in coded for level in part.levels]
    )


def all_finite(array: NDArray[Any]) -> bool:
    return int(np.count_nonzero(np.isfinite(array))) == array.size  # on one row, `all` is slower


def row_count(table: Table) -> int:
    lengths = set(map(len, table.values()))
    if len(lengths) > 1:
        raise InputError(f"the columns differ in length, from {min(lengths):,} rows to {max(lengths):,}")
    return lengths.pop() if lengths else 0


def take_rows(table: Table, rows: slice | NDArray[Any]) -> dict[str, Column]:
    return {name: column[rows] for name, column in table.items()}


def kind_of(column: Column) -> Kind:
    if isinstance(column, Categories):
        return Kind.CATEGORY
    if column.ndim == 2:
        return Kind.VECTOR
    return {"b": Kind.BOOLEAN, "M": Kind.DATE, "m": Kind.TIME}.get(column.dtype.kind, Kind.NUMBER)


def place(name: str, row: int) -> str:
    """Name a cell in a message, given its row's index."""
    return f"row {row + 1:,}" + (f", column {quoted(name)}" if name else "")
