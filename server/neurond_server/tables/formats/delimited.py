"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, dropwhile, islice
from typing import TYPE_CHECKING, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurond_server.common.limits import LIMITS
from neurond_server.tables import limits, raw
from neurond_server.tables.formats.header import SAMPLE_ROWS, Layout, find_layout, is_blank, is_value
from neurond_server.tables.formats.regular import split_numbers, split_texts
from neurond_server.tables.parsing.cells import is_missing
from neurond_server.tables.raw import Batch, Block
from neurond_server.tables.source import Hints
from nn_core.errors import InputError, quoted

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;|, "  # on a tie the earlier wins, since commas and spaces also occur inside cells
_SAMPLE_CHARACTERS = 1 << 18
_ONE_COLUMN = "\x1f"  # a separator that no text holds

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))


def read_line(text: TextIO) -> str:
    line = text.readline(limits.LINE_CHARACTERS)
    if len(line) == limits.LINE_CHARACTERS:
        raise InputError(f"a line is over the limit of {limits.LINE_CHARACTERS:,} characters")
    return line


def read_delimited(text: TextIO, hints: Hints) -> Iterator[Block]:
    head = text.read(_SAMPLE_CHARACTERS) + read_line(text)
    lines = io.StringIO(head).readlines()
    if declared := re.fullmatch(r'"?sep=([^\w"\n])"?[,;\s]*', lines[0] if lines else "", re.IGNORECASE):
        del lines[0]
    separator = declared[1] if declared else _find_separator(lines)
    layout = find_layout(_sample(lines, separator), hints.names)
    rest = iter(lines)
    list(islice(_rows(rest, separator), layout.start))  # pass over the titles and the header
    chunk, rows, not_plain = "".join(rest), 0, set[str]()
    while True:
        chunk += text.read(_chunk_size(len(layout.names))) + read_line(text)
        if rows and not chunk:
            return
        numbers = {name: point for name, point in hints.numbers.items() if name not in not_plain}
        regular = _split_regular(chunk, separator, layout, numbers)
        cells = regular or _split_any(chunk, text, separator, layout, rows)
        not_plain |= {name for name in numbers if not isinstance(cells.get(name), np.ndarray)}
        columns = _without_blank_rows(cells) if layout.pads else cells
        empty_rows = raw.count_rows(cells) - raw.count_rows(columns)
        yield replace(layout.block(columns, first=not rows), separator=separator, empty_rows=empty_rows)
        if not chunk:
            return
        chunk, rows = "", rows + raw.count_rows(columns)


def _chunk_size(columns: int) -> int:
    """Wide files need longer chunks, or the work for each column outweighs the work for its cells."""
    return min(max(columns << 14, 4 << 20), 24 << 20)


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    empty_lines = sum(map(str.isspace, lines))
    return list(islice(_rows(lines, separator), SAMPLE_ROWS + empty_lines))


def _find_separator(lines: list[str]) -> str:
    """Pick the separator that cuts the most rows into the same number of cells."""
    scores = {_ONE_COLUMN: 0.0}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            rows = [row for row in _sample(lines, separator) if any(map(str.strip, row))]
            scores[separator] = _score(rows, separator)
    return max(scores, key=lambda separator: scores[separator])


def _score(rows: list[list[str]], separator: str) -> float:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    agreeing = max(widths.values())
    could_be_one_column = separator == " " or (separator == "," and len(rows[0]) == 1)
    if could_be_one_column and _are_values([separator.join(row) for row in rows[1:]]):
        return 0  # such as 1,5 or 15 Jan 2024
    if separator == " ":  # a last resort, for columns of numbers
        return 0.1 if agreeing == len(rows) and any(map(is_value, rows[-1][:50])) else 0
    # Titles come first, so one-cell rows further down mean that some cells only happen to hold this mark.
    body = list(dropwhile(lambda row: len(row) == 1, rows))
    return agreeing / len(rows) if 2 * widths.total() >= len(body) else 0


def _are_values(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_value, present)) > len(present)


def _split_regular(chunk: str, separator: str, layout: Layout, numbers: Mapping[str, bool]) -> Batch | None:
    """Split a chunk in which every row is as wide as the first and every quote is in its place."""
    width = len(next(_rows([chunk.lstrip("\n").partition("\n")[0]], separator), []))
    if separator not in "\t;|," or not max(layout.names) < width <= 2 * LIMITS.columns:
        return None
    data = chunk.encode()
    points = {index: numbers[name] for index, name in layout.names.items() if name in numbers}
    columns = split_numbers(data, separator, width, points) if points else None
    if not (columns := columns or split_texts(data, separator, width)):
        return None
    strays = (column for index, column in enumerate(columns) if index not in layout.names)
    if not all(is_blank(cell) for column in strays for cell in raw.strings(column)):
        return None
    return {name: columns[index] for index, name in layout.names.items()}


def _without_blank_rows(columns: Mapping[str, pa.StringArray]) -> Batch:
    if any(isinstance(cells, np.ndarray) for cells in columns.values()):
        return columns  # every row has a number
    blank = None
    for cells in columns.values():
        starts = np.frombuffer(cells.buffers()[1], np.int32, len(cells), 4 * cells.offset)
        if not cells.null_count and len(data := raw.byte_values(cells)):
            first = data.take(starts, mode="clip")
            if not ((first <= ord(" ")) | (first == ord(",")) | (first == ord(";"))).any():
                return columns  # no cell of this column starts like a blank one
        empty = pc.match_substring_regex(cells, r"^[\s,;]*$").fill_null(True)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not blank.true_count:
            return columns
    return {name: pc.filter(cells, pc.invert(blank)) for name, cells in columns.items()}


def _split_any(chunk: str, text: TextIO, separator: str, layout: Layout, first_row: int) -> Batch:
    """Split row by row, reading past the chunk if it ends inside quotes."""
    lines = io.StringIO(chunk).readlines()
    # Unless it is strict, the reader lets a quote that is never closed swallow the rows below.
    reader = _rows(chain(lines, iter(lambda: read_line(text), "")), separator, strict=True)
    rows: list[list[str]] = []
    while (start := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error:
            if reader.line_num > start + 1 or lines[start].count('"') % 2:
                line = quoted(lines[start].strip())
                raise InputError(
                    f"row {first_row + len(rows) + 1} has a quote that is not closed: {line}"
                ) from None
            row = next(_rows([lines[start]], separator))  # only text or spaces after a closing quote
        # In a one-column file, "" is how a missing value differs from an empty line.
        has_every_cell = len(row) > max(layout.names) and bool(lines[start].strip(" \n"))
        if not all(map(is_blank, row)) or has_every_cell:
            rows.append(row)
    columns = layout.columns(rows, first_row)
    return {name: pa.array([cell or None for cell in cells], pa.string()) for name, cells in columns.items()}
