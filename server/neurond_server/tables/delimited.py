"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nn_core.errors import InputError, quoted

from . import limits, raw
from .header import SAMPLE_ROWS, Layout, find_layout, is_blank, is_value
from .raw import Batch, Block

_SEPARATORS = "\t;|, "  # on a tie the earlier wins, since commas and spaces also occur inside cells
_ONE_COLUMN = "\x1f"  # a separator that no text holds

csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))


def read_line(text: TextIO) -> str:
    line = text.readline(limits.LINE_CHARACTERS)
    if len(line) == limits.LINE_CHARACTERS:
        raise InputError(f"A line is over the limit of {limits.LINE_CHARACTERS:,} characters.")
    return line


def read_delimited(text: TextIO, known: Collection[str]) -> Iterator[Block]:
    head = text.read(1 << 18) + read_line(text)
    lines = io.StringIO(head).readlines()
    if declared := re.fullmatch(r'"?sep=([^\w"\n])"?[,;\s]*', lines[0] if lines else "", re.IGNORECASE):
        del lines[0]
    separator = declared[1] if declared else _find_separator(lines)
    layout = find_layout(_sample(lines, separator), known)
    rest = iter(lines)
    list(islice(_rows(rest, separator), layout.start))
    chunk, rows = "".join(rest), 0
    # Wide files need longer chunks, or the work for each column outweighs the work for its cells.
    size = min(max(len(layout.names) << 14, 4 << 20), 24 << 20)
    while True:
        chunk += text.read(size) + read_line(text)
        if rows and not chunk:
            return
        columns = _split_regular(chunk, separator, layout) or _split_any(chunk, text, separator, layout, rows)
        yield Block(columns, separator, layout.named)
        if not chunk:
            return
        chunk, rows = "", rows + raw.count_rows(columns)


def _rows(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    return list(islice(_rows(iter(lines), separator), SAMPLE_ROWS + sum(not line.strip() for line in lines)))


def _find_separator(lines: list[str]) -> str:
    """Pick the separator that cuts the most rows into the same number of cells."""
    scores = {_ONE_COLUMN: 0.0}
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            if any(separator in line for line in lines[:SAMPLE_ROWS]):
                scores[separator] = _score([row for row in _sample(lines, separator) if any(row)], separator)
    return max(scores, key=lambda separator: scores[separator])


def _score(rows: list[list[str]], separator: str) -> float:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    if len(rows[0]) == 1 and separator in ", " and all(is_value(separator.join(row)) for row in rows[1:]):
        return 0  # one column of 1,5 or 1 000 under its name
    if separator == " ":
        aligned = count == len(rows) and any(is_value(cell) for cell in rows[-1][:50])
        return 0.4 if aligned and not is_value(" ".join(rows[-1])) + (width == 2) > 1 else 0
    # Titles come first, so one-cell rows further down mean that the cells only happen to hold this mark.
    body = rows[next(index for index, row in enumerate(rows) if len(row) > 1) :]
    return (
        count / len(rows)
        if 2 * widths.total() >= len(body)
        and (len(body) > 1 or len(rows) == 1 or not any(map(is_value, body[0])))
        else 0
    )


def _split_regular(chunk: str, separator: str, layout: Layout) -> Batch | None:
    """Let Arrow split a chunk in which every row is as wide as the first and every quote is in its place."""
    if (
        separator in (" ", _ONE_COLUMN)
        or not separator.isascii()
        or ('"' in chunk and not _well_quoted(chunk, separator))
    ):
        return None
    data = chunk.encode()
    width = len(next(_rows(iter([chunk[: chunk.find("\n")]]), separator), []))
    if width <= max(layout.names) or width > 2 * limits.COLUMNS:
        return None
    positions = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=positions, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    strays = (column for index, column in enumerate(columns) if index not in layout.names)
    if not all(is_blank(cell or "") for column in strays for cell in column.unique().to_pylist()):
        return None
    return _without_blank_rows({name: columns[index] for index, name in layout.names.items()})


def _well_quoted(chunk: str, separator: str) -> bool:
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\n{mark}]*)'
    return bool(pc.match_substring_regex(pa.scalar(chunk), rf"^{cell}(?:[\n{mark}]{cell})*$").as_py())


def _without_blank_rows(columns: Batch) -> Batch:
    blank = None
    for cells in columns.values():
        empty = pc.match_substring_regex(cells, r"^[\s,;]*$").fill_null(True)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not blank.true_count:
            return columns
    return {name: pc.filter(cells, pc.invert(blank)) for name, cells in columns.items()}


def _split_any(chunk: str, text: TextIO, separator: str, layout: Layout, first_row: int) -> Batch:
    """Split row by row, reading past the chunk if it ends inside quotes."""
    lines = io.StringIO(chunk).readlines()
    # The reader asks for this last line only if a quote is still open when the file ends.
    source = chain(lines, iter(lambda: read_line(text), ""), ["\0\0"])
    reader = _rows(source, separator)
    rows: list[list[str]] = []
    while (start := reader.line_num) < len(lines):  # type: ignore[attr-defined]
        try:
            row = next(reader)
        except csv.Error:
            row = ["\0\0"]
        if row and "\0\0" in row[-1][-3:] and not lines[start].rstrip().endswith("\0"):
            raise InputError(
                f"Row {first_row + len(rows) + 1} has a quote that is never closed, or a cell of over "
                f"{limits.CELL_CHARACTERS:,} characters: {quoted(lines[start].strip())}."
            )
        # In a one-column file, "" is how a missing value differs from an empty line.
        if not all(map(is_blank, row)) or (len(layout.names) == 1 and lines[start].strip() == '""'):
            rows.append(row)
    return {name: pa.array(cells, pa.string()) for name, cells in layout.columns(rows, first_row).items()}
