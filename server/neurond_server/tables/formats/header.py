"""Find the table in a grid of cells, as people lay one out in a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from neurond.protocol.keys import fold
from neurond_server.tables import limits
from neurond_server.tables.formats.labels import NOTE, NOTE_MARK, TOTAL
from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.parsing import units
from neurond_server.tables.parsing.amounts import any_amount
from neurond_server.tables.parsing.convert import INFERRED, PARSERS
from neurond_server.tables.raw import Batch, Block
from neurond_server.tables.remarks import Remark
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Kind
from nn_core.errors import InputError, quoted

SAMPLE_ROWS = 100
_SAMPLE_COLUMNS = 200
_MOST_TITLE_ROWS = 30
_MOST_UNITS_ROWS = 2
# The kinds that inference tries before a category. A cell that fits one is unlikely to be a name.
_VALUE_FIELDS = [Field("", kind) for kind in INFERRED]

_ABOVE, _UNITS = "Passed over above the header", "Passed over as a row of units"

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows of the grid come before the data
    names: dict[int, str]  # by position; stray empty columns are left out
    named: bool
    header: tuple[Row, ...] = ()  # its rows, with the titles above and any row of units
    remarks: tuple[Remark, ...] = ()  # on the rows above the data
    starts_with_values: bool = False  # whether the first column holds numbers or dates

    def block(self, columns: Batch, first: bool) -> Block:
        rows = tuple(tuple(_at(row, index) for index in self.names) for row in self.header)
        remarks = self.remarks if first else ()
        return Block(columns, named=self.named, laid_out=True, header_rows=rows, remarks=remarks)

    @property
    def pads(self) -> bool:
        """Whether a row of empty cells is padding. With a column or two, it may well be missing values."""
        return len(self.names) > 2

    def columns(self, rows: Sequence[Sequence[Any]], first_row: int) -> dict[str, list[Any]]:
        """Turn rows into columns, refusing a row whose cells may have slipped out of place."""
        width = max(self.names, default=-1) + 1
        strays = [index for index in range(width) if index not in self.names]
        rows = list(rows)
        for number, row in enumerate(rows, first_row + 1):
            outside = [*row[width:], *(row[index] for index in strays if index < len(row))]
            if len(row) < width or not all(map(is_blank, outside)):
                if note := self._as_note(row):
                    rows[number - first_row - 1] = [
                        note if i == min(self.names) else "" for i in range(width)
                    ]
                    continue
                count = len(row) if len(row) < width else len(self.names) + _filled(outside)
                raise InputError(
                    f"row {number} has {count} cells instead of {len(self.names)}: "
                    f"{quoted(', '.join(map(str, row)))}; give every row a cell for each column, "
                    "and put quotes around a cell that holds the separator"
                )
        columns = list(zip(*rows, strict=False)) or [()] * width
        return {name: list(columns[index]) for index, name in self.names.items()}

    def _as_note(self, row: Sequence[Any]) -> str:
        """The marked text of a row of the wrong width, if it is a note and not a damaged row of data."""
        cells = [str(cell).strip() for cell in row if not is_blank(cell)]
        first = cells[0] if cells else ""
        announced = re.match(rf"{NOTE}|(?:{TOTAL})\W*$|[-=_+*]{{3}}[-=_+*\s]*$", first, re.IGNORECASE)
        words = (
            len(first.split())
            + len(re.findall("[:\uff1a]", first))
            + 2 * (len(cells) == 1)
            + 2 * self.starts_with_values
        )
        prose = is_word(first) and words >= 4 and (self.starts_with_values or all(map(is_word, cells)))
        return (
            NOTE_MARK + ", ".join(cells) if announced or prose or list(row) in map(list, self.header) else ""
        )


def is_blank(cell: object) -> bool:
    # A file saved under two locales has the other one's separators left in its spare cells.
    return isinstance(cell, str) and not cell.strip().strip(",;")


def is_value(cell: str) -> bool:
    """Whether a cell reads as data rather than as a word."""
    return not rules.is_missing(cell) and any(
        PARSERS[field.kind].fits(cell, field) for field in _VALUE_FIELDS
    )


def is_word(cell: str) -> bool:
    """Whether a cell is neither missing nor any kind of value, counting quantities and months."""
    months = PARSERS[Kind.DATE].reading(cell.strip(), Notation.DAY_FIRST)
    return not (rules.is_missing(cell) or any_amount(cell) or months or is_value(cell))


def holds_values(cells: Row) -> bool:
    """Whether most of the cells that are present are values."""
    words = [is_word(cell) for cell in cells if not rules.is_missing(cell)]
    return 2 * sum(words) < len(words)


def find_layout(grid: Sequence[Row], known: Collection[str]) -> Layout:
    """Lay out a grid from its first rows. `known` holds names that its header is likely to have."""
    limits.check_columns(max(map(_extent, grid), default=0))
    places = [index for index, row in enumerate(grid) if _filled(row)]
    rows = [grid[index] for index in places]
    if not rows:
        raise InputError("the file has no rows")
    top = _below_titles(rows, places)
    if (
        _has_known_names(rows[top], known)
        or _is_header(rows[top], rows[top + 1 :])
        or ("0" not in known and _upper_row(rows, top) is not None)
    ):
        return _with_header(rows, places, top, known)
    width = Counter(map(len, rows[top:])).most_common(1)[0][0]
    # With no header to go by, a title is only what could not be data: a lone word.
    top = next(i for i, row in enumerate(rows) if len(row) > 1 or width == 1 or is_value(row[0]))
    if len(rows) > 2:  # enough rows to tell a trailing separator from a missing value
        width = min(width, max(map(_extent, rows)))
    names = {index: str(index) for index in range(width)}
    return Layout(places[top], names, named=False, remarks=_remarks(_ABOVE, rows[:top]))


def _with_header(rows: list[Row], places: list[int], top: int, known: Collection[str]) -> Layout:
    """Lay out a grid whose header is in row `top`, and perhaps in the row above or below it too."""
    first, last, names = top, top, _names(rows[top], rows[top + 1 :])
    wanted = set(map(fold, known))
    if (upper := _upper_row(rows, top)) is not None:
        joined = _names(_joined(rows[upper], rows[upper + 1]), rows[upper + 2 :])
        # A model that was trained on the names of one row goes on finding them.
        found = [len(wanted.intersection(map(fold, each.values()))) for each in (joined, names)]
        first, last, names = upper, upper + 1, joined if found[0] >= found[1] else names
    remarks = _remarks(_ABOVE, rows[:first])
    if last > first and last < len(rows) - 2 and (index_names := _index_names(rows[first : last + 2])):
        last, names = last + 1, names | index_names
    for _ in range(_MOST_UNITS_ROWS):
        if last >= len(rows) - 2 or not _is_units_row(rows[last + 1], rows[last + 2 :]):
            break
        last += 1
        remarks += _remarks(_UNITS, [rows[last]])
    layout = Layout(places[last] + 1, names, True, tuple(rows[: last + 1]), remarks)
    return replace(layout, starts_with_values=holds_values(_column(rows[last + 1 :], min(names, default=0))))


def _index_names(rows: list[Row]) -> dict[int, str]:
    """pandas names a grouped frame's index in a third header row, below the gaps of the other two."""
    *header, row = rows
    names = {index: cell.strip() for index, cell in enumerate(row) if not is_blank(cell)}
    fits = all(is_word(name) and not any(_at(each, i) for each in header) for i, name in names.items())
    return names if fits else {}


def _upper_row(rows: list[Row], top: int) -> int | None:
    """The first row of a two-row header that includes row `top`, if there is one."""
    uppers = (upper for upper in (top, top - 1) if 0 <= upper < len(rows) - 2)
    return next((i for i in uppers if _is_two_row_header(rows[i], rows[i + 1], rows[i + 2 :])), None)


def _is_two_row_header(upper: Row, lower: Row, below: list[Row]) -> bool:
    """Whether `upper` names groups of columns and `lower` names their members, and both are needed."""
    indices = range(min(max(len(upper), len(lower)), _SAMPLE_COLUMNS))
    continued = [i for i in indices[1:] if _at(upper, i) in ("", _at(upper, i - 1)) and _filled(upper[:i])]
    if _filled(upper) < 2 or not any(_at(lower, index) for index in continued):
        return False
    names = [_at(lower, index) for index in indices if _at(lower, index) or _at(upper, index)]
    if (
        all(names)
        and len(set(names)) == len(names)
        and _only_titles(lower, below)
        and _filled(upper) < len(indices)
    ):
        return False  # the lower row names every column by itself
    if any(
        is_value(cell) and not re.fullmatch(r"(19|20)\d\d", cell.strip()) for cell in lower[:_SAMPLE_COLUMNS]
    ):
        return False
    # Unlike a row of data, it has a word above values, or a gap above a column that has none.
    gaps = any(_at(upper, i) and not _at(lower, i) and all(_column(below, i)) for i in indices)
    return gaps or _count_titles(lower, below) > 1


def _joined(upper: Row, lower: Row) -> list[str]:
    """One name from two rows: the group's and the member's, or the upper one alone above a single column."""
    width = max(len(upper), len(lower))
    cells = [_at(upper, index) for index in range(width)]
    groups: list[str] = list(accumulate(cells, lambda last, cell: cell or last, initial=""))[1:]
    members = Counter(group for index, group in enumerate(groups) if _at(lower, index))
    return [
        f"{group} {_at(lower, index)}".strip()
        if _at(lower, index) and (members[group] > 1 or not _at(upper, index))
        else _at(upper, index)
        for index, group in enumerate(groups)
    ]


def _is_units_row(row: Row, below: list[Row]) -> bool:
    """Whether the row under the header has units or descriptions where every later row has values."""
    cells = [_at(row, index) for index in range(min(len(row), _SAMPLE_COLUMNS))]
    if not all(rules.is_missing(cell) or is_word(cell) or cell == "1" or _is_unit(cell) for cell in cells):
        return False
    if any(cells) and not "".join(cells).strip("-=:"):
        return True  # a rule under the header, or a dash for each unit
    if any(is_word(cell) and cell in _column(below, index, SAMPLE_ROWS) for index, cell in enumerate(cells)):
        return False
    words = [
        cell for index, cell in enumerate(cells) if is_word(cell) and holds_values(_column(below, index))
    ]
    return any(map(_is_unit, words)) or len(set(words)) > 1


def _is_unit(cell: str) -> bool:
    marked = re.fullmatch(r"[(\[].*[)\]]|%|.*[°µ²³].*|\w+/[a-zA-Z]+\d?", cell)
    return bool(marked or units.common_unit([cell]) or units.is_currency(units.split_multiplier(cell)[1]))


def _at(row: Row, index: int) -> str:
    return row[index].strip() if index < len(row) and not is_blank(row[index]) else ""


def _column(rows: list[Row], index: int, most: int = 20) -> list[str]:
    return [_at(row, index) for row in rows[:most]]


def _remarks(topic: str, rows: list[Row]) -> tuple[Remark, ...]:
    return tuple(Remark(topic, quoted(", ".join(filter(str.strip, row)), 40)) for row in rows)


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
