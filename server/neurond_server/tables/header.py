"""Find the table in a grid of cells, as people lay one out in a text file or a sheet."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from nn_core.columns import Kind
from nn_core.errors import InputError, quoted

from . import cells as rules
from . import limits
from .infer import fits
from .schema import Field, fold

SAMPLE_ROWS = 100
_MOST_TITLE_ROWS = 30
_VALUE_FIELDS = [Field("", kind) for kind in (Kind.NUMBER, Kind.DATE, Kind.TIME, Kind.VECTOR)]

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows of the grid come before the data
    names: dict[int, str]  # by position; stray empty columns are left out
    named: bool

    def columns(self, rows: Iterable[Sequence[Any]], first_row: int) -> dict[str, list[Any]]:
        """Turn rows into columns, refusing a row whose cells may have slipped out of place."""
        width = max(self.names, default=-1) + 1
        strays = [index for index in range(width) if index not in self.names]
        rows = list(rows)
        for number, row in enumerate(rows, first_row + 1):
            outside = [*row[width:], *(row[index] for index in strays if index < len(row))]
            if len(row) < width or not all(map(is_blank, outside)):
                count = len(row) if len(row) < width else len(self.names) + _filled(outside)
                raise InputError(
                    f"Row {number} has {count} cells where {len(self.names)} are expected: "
                    f"{quoted(', '.join(map(str, row)))}. Give every row a cell for each column, "
                    "and put quotes around a cell that holds the separator."
                )
        columns = list(zip(*rows, strict=False)) or [()] * width
        return {name: list(columns[index]) for index, name in self.names.items()}


def is_blank(cell: object) -> bool:
    # A file saved under two locales has the other one's separators left in its spare cells.
    return isinstance(cell, str) and not cell.strip().strip(",;")


def is_value(cell: str) -> bool:
    """Whether a cell reads as data rather than as a word."""
    return not rules.is_missing(cell) and any(fits(field, cell) for field in _VALUE_FIELDS)


def find_layout(grid: Sequence[Row], known: Collection[str]) -> Layout:
    """Lay out a grid from its first rows. `known` holds names that its header is likely to have."""
    places = [index for index, row in enumerate(grid) if _filled(row)]
    rows = [grid[index] for index in places]
    if not rows:
        raise InputError("The file has no rows.")
    limits.check_columns(max(map(_extent, rows)))
    top = _find_header(rows, {fold(name) for name in known if name and not is_value(name)})
    if top is None:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        # Only a row that could not be data is a title: it has one cell, and that is a word.
        top = next((i for i, row in enumerate(rows) if len(row) > 1 or width == 1 or is_value(row[0])), 0)
        extent = min(width, max(map(_extent, rows[top:])))
        # One empty column is a trailing separator, or the last value of a lone row is missing.
        extent = width if len(rows) < 3 else extent
        return Layout(places[top], {index: str(index) for index in range(extent)}, named=False)
    return Layout(places[top] + 1, _names(rows[top], rows[top + 1 :]), named=True)


def _filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _extent(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if not is_blank(row[index - 1])), 0)


def _find_header(rows: list[Row], known: set[str]) -> int | None:
    """Pass over titles, export details and group names, all of which fill fewer cells than the header."""
    filled = [_filled(row) for row in rows[:_MOST_TITLE_ROWS]]
    width = max(filled)
    # A data frame's index has no name, so its header starts with an empty cell.
    top = next(
        i
        for i, count in enumerate(filled)
        if 2 * (count + (count == len(rows[i]) - 1 and is_blank(rows[i][0]))) > width
    )
    for index in range(top + 1, len(filled)):
        if (
            filled[index] > filled[top]
            and _count_titles(rows[index], rows[index + 1 :])
            and not any(map(is_value, rows[index]))
        ):
            top = index
    hits = [len(known.intersection(map(fold, row))) if known else 0 for row in rows[: top + 1]]
    if max(hits) > 1 or hits[top]:
        return max(range(top + 1), key=lambda index: (hits[index], index))
    return top if _is_header(rows[top], rows[top + 1 :]) else None


def _count_titles(row: Row, below: list[Row]) -> int:
    """How many cells are a word above a column of values."""
    count = 0
    for index, cell in enumerate(row[:200]):
        if not rules.is_missing(cell) and not is_value(cell):
            column = [other[index] for other in below[:10] if index < len(other)]
            values = [is_value(other) for other in column if not rules.is_missing(other)]
            count += 2 * sum(values) > len(values)
    return count


def _is_header(row: Row, below: list[Row]) -> bool:
    titles = _count_titles(row, below)
    values = [cell.strip() for cell in row[:200] if is_value(cell)]
    if not values:
        # Among text alone, the one sign of data is that its cells come again further down.
        repeats = sum(
            any(other[index : index + 1] == [cell] for other in below)
            for index, cell in enumerate(row[:200])
            if cell
        )
        return titles > 0 or 2 * repeats <= _filled(row[:200])
    if titles >= len(values):
        return True
    # Numbers can be names too: years, wavelengths, or a data frame's 0, 1, 2.
    numbers = [float(cell) for cell in values if cell.replace(".", "", 1).isdecimal()]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) < len(values) or not steps or min(steps) <= 0:
        return False
    counts = (
        numbers[0] == 0 and len(numbers) > 2 and any("." in cell for other in below[:3] for cell in other)
    )
    return titles > 0 or (steps == {1} and (counts or (1900 <= numbers[0] <= 2100 and not is_value(row[0]))))


def _names(header: Row, below: list[Row]) -> dict[int, str]:
    """Name each column once. One with data but no name is named by its position."""
    names: dict[int, str] = {}
    taken = {cell.strip() for cell in header}
    uses: Counter[str] = Counter()
    for index, cell in enumerate(header):
        if is_blank(cell) and all(is_blank(row[index]) for row in below if index < len(row)):
            continue
        name = base = str(index) if is_blank(cell) else cell.strip()
        while uses[name] or (name != cell.strip() and name in taken):
            name = f"{base}.{uses[base]}"
            uses[base] += 1
        uses[name] += 1
        names[index] = name
    return names
