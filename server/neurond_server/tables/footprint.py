"""Estimates the memory that a training table takes, from reading it until it is encoded.

The factors come from measured peaks, and tests/server/jobs/test_memory.py holds them to those.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from neurond_server.common.limits import LIMITS, MIB
from neurond_server.tables.raw import Batch, Cells
from neurond_server.tables.schema import Field, Split
from nn_core.data.columns import Categories, Column, Kind, Table
from nn_core.features.encoder import fitting_bytes
from nn_core.features.kinds.text import words_per_text

_DATE_NUMBERS = 13  # at the most: a trend, and three for each cycle
_ROW_BYTES = 40  # the target's copies, and the rows' order and folds
_LEVEL_BYTES = 40  # beside its text, for as long as the table lives
_SORTED_LEVEL_BYTES = 330  # in the dictionaries that merge its spellings, one column at a time
_SORTED_TEXT = 2  # copies of the text, in the same
_BAG_BYTES = 4  # for each byte that a text takes
_BLOCK_COPIES = 6  # of a block, on its way from the file to the columns
_OBJECT_BYTES = 80  # of a cell that arrives as a Python object


class Footprint(NamedTuple):
    """Of one column."""

    stored: int  # bytes of numbers and codes
    numbers: int  # that a row of it is encoded as; none for a category, which takes a code
    levels: int = 0  # distinct texts
    text: int = 0  # their bytes
    bags: int = 0  # bytes of the terms that they are cut into

    @property
    def kept(self) -> int:
        return self.stored + self.text + _LEVEL_BYTES * self.levels

    @property
    def encoded(self) -> int:
        """The bytes of a row."""
        return 4 * max(self.numbers, 1)


@dataclass
class _Meter:
    reserve: Callable[[int], None]
    earlier: int  # bytes that the job holds besides the table being read
    file: int = 0  # that the reader of its file holds


_METER = ContextVar[_Meter | None]("meter", default=None)


@contextmanager
def metering(reserve: Callable[[int], None], held: int) -> Iterator[None]:
    """Tell `reserve` the bytes needed, with `held`, as the tables that are read within grow."""
    token = _METER.set(_Meter(reserve, held))
    try:
        yield
    finally:
        _METER.reset(token)


def note_file(size: int) -> None:
    """A file's reader is about to take `size` bytes, besides its blocks."""
    if meter := _METER.get():
        meter.file = size
        _need(0, "reading the table's file")


def note_rows(rows: int, columns: Collection[Footprint], block: int = 0) -> None:
    """The table is about to reach this size. `block` is the `block_bytes` of its largest block."""
    numbers = sum(each.numbers for each in columns)
    sorting = max(
        (_SORTED_LEVEL_BYTES * each.levels + _SORTED_TEXT * each.text for each in columns), default=0
    )
    encoding = max(fitting_bytes(rows, numbers), rows * (sum(each.encoded for each in columns) + _ROW_BYTES))
    encoding += sum(each.bags for each in columns)
    size = sum(each.kept for each in columns) + max(sorting, encoding, _BLOCK_COPIES * block)
    _need(size, f"the table is too large to train on in memory: as far as row {rows:,}, it")


def note_table(table: Table) -> None:
    """The table has been read, and the next one comes on top of it and its encoding."""
    if meter := _METER.get():
        columns = [(len(column), of_column(column)) for column in table.values()]
        meter.file = 0
        meter.earlier += sum(each.kept + rows * each.encoded for rows, each in columns)


def of_column(column: Column) -> Footprint:
    if isinstance(column, Categories):
        return Footprint(column.codes.nbytes, 0, len(column.levels), sum(map(sys.getsizeof, column.levels)))
    return Footprint(column.nbytes, column[:1].size)


def once_converted(cells: Column, field: Field) -> Footprint:
    """Of gathered cells, with the column that they are about to become."""
    size = of_column(cells)
    if field.split:
        numbers = len(field.outputs) + _DATE_NUMBERS * (field.kind is Kind.DATE)
        cell_bytes = 1 if field.split is Split.TAGS else 8
        return size._replace(
            stored=size.stored + len(cells) * (8 + cell_bytes * len(field.outputs)), numbers=numbers
        )
    if field.kind in (Kind.CATEGORY, Kind.TEXT):
        has_terms = field.kind is Kind.TEXT or (isinstance(cells, Categories) and words_per_text(cells))
        return size._replace(numbers=0, bags=_BAG_BYTES * size.text if has_terms else 0)
    if isinstance(cells, Categories):
        size = size._replace(stored=size.stored + 8 * len(cells) * field.width)
    return size._replace(numbers=_DATE_NUMBERS if field.kind is Kind.DATE else field.width)


def block_bytes(block: Batch) -> int:
    return sum(map(_cells_bytes, block.values()))


def _cells_bytes(cells: Cells) -> int:
    if isinstance(cells, pa.Array):
        return int(cells.nbytes)
    if isinstance(cells, list):
        values = len(cells) + sum(len(cell) for cell in cells if type(cell) is list)
        return _OBJECT_BYTES * values // _BLOCK_COPIES
    return of_column(cells).kept // 2  # typed already, so it has half as far to go


def _need(size: int, what: str) -> None:
    if meter := _METER.get():
        size += meter.earlier + meter.file
    LIMITS.check("job_memory_mib", size / MIB, f"{what} needs about {-(-size // MIB):,} MiB")
    if meter:
        meter.reserve(size)
