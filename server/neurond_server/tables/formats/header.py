"""Find the table in a grid of cells, as people lay one out in a text file or a sheet."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from neurond.protocol.keys import fold
from neurond_server.tables import limits
from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.parsing.convert import PARSERS
from neurond_server.tables.parsing.infer import fits
from neurond_server.tables.schema import Field
from nn_core.data.columns import Kind
from nn_core.errors import InputError, quoted

SAMPLE_ROWS = 100
_SAMPLE_COLUMNS = 200
_MOST_TITLE_ROWS = 30
# The kinds that inference tries before a category. A cell that fits one is unlikely to be a name.
_VALUE_FIELDS = [Field("", kind) for kind in takewhile(lambda kind: kind is not Kind.CATEGORY, PARSERS)]

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows of the grid come before the data
    names: dict[int, str]  # by position; stray empty columns are left out
    named: bool

    @property
    def pads(self) -> bool:
        """Whether a row of empty cells is padding. With a column or two, it may well be missing values."""
        return len(self.names) > 2

    def columns(self, rows: Sequence[Sequence[Any]], first_row: int) -> dict[str, list[Any]]:
        """Turn rows into columns, refusing a row whose cells may have slipped out of place."""
        width = max(self.names, default=-1) + 1
        strays = [index for index in range(width) if index not in self.names]
        for number, row in enumerate(rows, first_row + 1):
            outside = [*row[width:], *(row[index] for index in strays if index < len(row))]
            if len(row) < width or not all(map(is_blank, outside)):
                count = len(row) if len(row) < width else len(self.names) + _filled(outside)
                raise InputError(
                    f"row {number} has {count} cells instead of {len(self.names)}: "
                    f"{quoted(', '.join(map(str, row)))}; give every row a cell for each column, "
                    "and put quotes around a cell that holds the separator"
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
    limits.check_columns(max(map(_extent, grid), default=0))
    places = [index for index, row in enumerate(grid) if _filled(row)]
    rows = [grid[index] for index in places]
    if not rows:
        raise InputError("the file has no rows")
    top = _below_titles(rows, places)
    if _has_known_names(rows[top], known) or _is_header(rows[top], rows[top + 1 :]):
        return Layout(places[top] + 1, _names(rows[top], rows[top + 1 :]), named=True)
    width = Counter(map(len, rows[top:])).most_common(1)[0][0]
    # With no header to go by, a title is only what could not be data: a lone word.
    top = next(i for i, row in enumerate(rows) if len(row) > 1 or width == 1 or is_value(row[0]))
    if len(rows) > 2:  # enough rows to tell a trailing separator from a missing value
        width = min(width, max(map(_extent, rows)))
    return Layout(places[top], {index: str(index) for index in range(width)}, named=False)


def _filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _extent(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if not is_blank(row[index - 1])), 0)


def _below_titles(rows: list[Row], places: list[int]) -> int:
    """Pass over titles, export details and group names, which fill fewer cells than a header."""
    filled = [_filled(row) for row in rows[:_MOST_TITLE_ROWS]]
    # A data frame's index has no name, so even a full header may start with an empty cell.
    spans = [
        count + (is_blank(row[0]) and count == len(row) - 1) for row, count in zip(rows, filled, strict=False)
    ]
    top = next(index for index, span in enumerate(spans) if 2 * span > max(filled))
    for index in range(top + 1, len(filled)):
        after_gap = places[index] > places[index - 1] + 1
        if filled[index] + after_gap > spans[top] and _only_titles(rows[index], rows[index + 1 :]):
            if _only_titles(rows[top], rows[top + 1 : index]):
                break  # what lies above is a table too, and its rows must not be lost
            top = index
    return top


def _only_titles(row: Row, below: list[Row]) -> bool:
    return not any(map(is_value, row[:_SAMPLE_COLUMNS])) and _count_titles(row, below) > 0


def _has_known_names(row: Row, known: Collection[str]) -> bool:
    words = {fold(cell) for cell in row[:_SAMPLE_COLUMNS] if not is_blank(cell) and not is_value(cell)}
    return 2 * len(words.intersection(map(fold, known))) > len(words)


def _count_titles(row: Row, below: list[Row]) -> int:
    """How many cells are a word above a column of values."""
    count = 0
    for index, cell in enumerate(row[:_SAMPLE_COLUMNS]):
        if not rules.is_missing(cell) and not is_value(cell):
            column = [other[index] for other in below[:10] if index < len(other)]
            values = [is_value(other) for other in column if not rules.is_missing(other)]
            count += 2 * sum(values) > len(values)
    return count


def _is_header(row: Row, below: list[Row]) -> bool:
    row = row[:_SAMPLE_COLUMNS]
    titles = _count_titles(row, below)
    values = [cell.strip() for cell in row if is_value(cell)]
    if values:
        return titles >= len(values) or _are_numbered_names(values, row, below, titles)
    # Among text alone, the one sign of data is that its cells come again further down.
    repeated = {i for other in below for i, cell in enumerate(other[: len(row)]) if cell and cell == row[i]}
    return titles > 0 or 2 * len(repeated) <= sum(not rules.is_missing(cell) for cell in row)


def _are_numbered_names(values: list[str], row: Row, below: list[Row], titles: int) -> bool:
    """Rising numbers can be names: wavelengths beside a title, years beside a word, or a frame's 0, 1, 2."""
    numbers = [float(cell) for cell in values if cell.replace(".", "", 1).isdecimal()]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) < len(values) or not steps or min(steps) <= 0:
        return False
    years = 1900 <= numbers[0] <= 2100 and not is_value(row[0])
    above_fractions = any("." in cell and is_value(cell) for other in below[:3] for cell in other)
    indices = values[0] == "0" and len(values) > 2 and above_fractions
    return titles > 0 or (steps == {1} and (years or indices))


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
