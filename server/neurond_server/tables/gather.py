"""Collect one column of a training table, block by block, in little memory."""

import sys
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.footprint import Footprint
from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.parsing.convert import convert
from neurond_server.tables.parsing.evidence import Evidence
from neurond_server.tables.parsing.vectors import vector_width
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field
from nn_core.data.columns import EXACT, Categories, Column, Kind, Label, has_long_integers
from nn_core.errors import InputError, quoted

_BARE = "0123456789.,eE()' \xa0\u202f\u2019\u2212+-"


class Gatherer:
    """Keeps a column's cells until all have been seen and its kind can be chosen.

    Numbers and vectors are too bulky to keep as text, so an `eager` gatherer parses them as they come.
    If that turns out wrong, their spelling is lost: the column is `spoiled`, and must be read again.
    """

    def __init__(self, field: Field, evidence: Evidence, eager: bool) -> None:
        self.field = field
        self._evidence = evidence
        self._eager = eager
        self._guess = Field(field.name, Kind.NUMBER, notation=field.notation)
        self._parsed = False
        self._parts: list[Cells] = []
        self._texts: dict[Label, Label] = {}  # so that blocks share one copy of each
        self._stored = self._text_bytes = self._other_levels = 0
        # Arrays grow in place: joining them at the end would need the table's memory twice.
        self._run = bytearray()
        self._run_form: tuple[np.dtype[Any], tuple[int, ...]] | None = None

    @property
    def spoiled(self) -> bool:
        return self._parsed and not self._eager

    @property
    def width(self) -> int:
        """Of a row, as far as the cells so far show."""
        return self._guess.width

    def footprint(self, coming_rows: int) -> Footprint:
        """Once that many more rows have been added."""
        levels = len(self._texts) + self._other_levels
        numbers = self.width if self._run_form or self.width > 1 else 0
        return Footprint(self._stored + 8 * coming_rows * self.width, numbers, levels, self._text_bytes)

    def add(self, cells: Cells) -> None:
        if self._eager and not isinstance(cells, np.ndarray):
            cells = self._parse(cells)
        if self.spoiled:
            return
        if isinstance(cells, np.ndarray):
            self._extend(cells)
        else:
            self._end_run()
            self._parts.append(self._sharing_texts(raw.distinct(cells)))

    def column(self) -> Column:
        self._end_run()
        parts, self._parts, self._texts = self._parts, [], {}
        if len(parts) == 1:
            return parts[0] if isinstance(parts[0], np.ndarray) else raw.distinct(parts[0])
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        forms = {("f" if array.dtype.kind in "iu" else array.dtype.kind, array.shape[1:]) for array in arrays}
        if len(arrays) == len(parts) and len(forms) == 1 and not any(map(has_long_integers, arrays)):
            return (
                np.concatenate(arrays).view(arrays[0].dtype)
                if raw.zone_of(arrays[0])
                else np.concatenate(arrays)
            )
        return raw.join(parts)

    def observe(self, cells: Cells) -> None:
        """Call this on every column of a block before adding any, since siblings speak for each other."""
        if not self._eager:
            return
        if not self._parsed and (width := vector_width(raw.values(cells[:8]))):
            self._guess = replace(self._guess, kind=Kind.VECTOR, width=width)
        self._evidence.observe(self._guess, cells)

    def _parse(self, cells: Cells) -> Cells:
        guess = self._guess
        with suppress(InputError):
            if guess.kind is Kind.NUMBER and _has_marks(cells):
                raise InputError("the spelling is needed to find the column's unit")
            numbers = convert(cells, guess, self._evidence.notation(guess))
            assert isinstance(numbers, np.ndarray)
            if guess.kind is Kind.VECTOR or _only_numbers(cells, numbers, self._parsed):
                self._parsed = True
                return numbers
        self._eager = False
        self._evidence.forget(guess.name)
        return cells

    def _sharing_texts(self, part: Categories) -> Categories:
        known = len(self._texts)
        levels = [self._texts.setdefault(each, each) if type(each) is str else each for each in part.levels]
        self._text_bytes += sum(map(sys.getsizeof, islice(reversed(self._texts), len(self._texts) - known)))
        self._other_levels += sum(type(each) is not str for each in levels)
        self._stored += 2 * part.codes.nbytes + 8 * len(levels)  # the codes are copied when joined
        return Categories(part.codes, levels)

    def _extend(self, array: NDArray[Any]) -> None:
        if array.size == 0:
            raise InputError(f"the rows of column {quoted(self.field.name)} hold no values")
        if self._run_form != (array.dtype, array.shape[1:]):
            self._end_run()
            self._run_form = array.dtype, array.shape[1:]
        self._stored += array.nbytes
        self._run += np.ascontiguousarray(array).reshape(-1).view(np.uint8).data

    def _end_run(self) -> None:
        if self._run_form:
            dtype, shape = self._run_form
            self._parts.append(np.frombuffer(self._run, dtype).reshape(-1, *shape))
            self._run, self._run_form = bytearray(), None


def _has_marks(cells: Cells) -> bool:
    """Whether any cell has more than digits, signs and separators, and is not a missing value."""
    if isinstance(cells, pa.Array):
        data = raw.byte_values(cells)
        if not len(data) or (ord("'") <= data.min() and data.max() <= ord("9")):
            return False
        if len(cells) > 16 and _has_marks(cells[:16].to_pylist()):
            return True
        cells = cells.filter(pc.match_substring_regex(cells, f"[^{_BARE}]"))
    return any(text.strip(_BARE) and not rules.is_missing(text) for text in raw.strings(cells))


def _only_numbers(cells: Cells, numbers: NDArray[Any], after_numbers: bool) -> bool:
    """Whether cells that parse as numbers are nothing else: not codes, booleans or a region called NA."""
    if any((np.abs(part - np.rint(part)) > 0).any() for part in (numbers[:16], numbers)):
        return True
    if np.isnan(numbers).all():
        return after_numbers or not raw.distinct(cells).levels
    if isinstance(cells, pa.Array) and np.nanmax(np.abs(numbers)) < EXACT:
        # Only a longer cell that starts with a zero or a space can be a code.
        starts, data = raw.characters(cells)
        first = np.frombuffer(data + b" ", np.uint8)[starts[:-1]]
        if not (((first == ord("0")) | (first == ord(" "))) & (np.diff(starts) > 1)).any():
            return True
    levels = raw.distinct(cells).levels
    return not any(isinstance(level, bool) or rules.is_code(level) for level in levels)
