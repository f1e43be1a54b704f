"""Numbers, with their signs, separators and units."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.parsing.cells import is_missing, only_reading
from neurond_server.tables.parsing.parser import Parser, cell_error
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column
from nn_core.data.vocabulary import MISSING_WORDS

_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019\uff0e\uff0c", "--   '.,")
_SWAP_MARKS = str.maketrans(",.", ".,")
_CURRENCY = r"(?:(?:US|[ACR])?[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF)"
_DRESSED = re.compile(
    rf"([-+(]?)(?:{_CURRENCY} ?)?([-(]?)"  # a sign comes before or after the currency
    r"([\d.,](?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)"
    rf"(?: ?(%)| ?{_CURRENCY})?([-)]?)"
)
_DIGITS = re.compile(
    r"(?=\.?\d)(?:\d*"
    r"|[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*"  # 1,234,567
    r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # 12,34,567, as in India
    r")(?:\.\d*)?(?:[eE][-+]?\d+)?"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


class NumberParser(Parser):
    arrays = "fiu"
    complaint = "is not a finite number{}; correct it or leave the cell empty"
    notations = Notation.POINT, Notation.COMMA
    ambiguity = "could hold a decimal mark or a thousands separator; write numbers like 1234 or 1.2340"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> float:
        value = cell if type(cell) is float else number(cell, notation, field.unit)
        if math.isinf(value):
            raise ValueError
        return value

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        if isinstance(cells, pa.Array):
            return _cast_numbers(cells, notation)
        if not isinstance(cells, np.ndarray) or cells.dtype.kind == "M":
            return None
        if cells.dtype.kind == "m":
            return np.asarray(cells / np.timedelta64(1, "s"))
        return cells.astype(np.uint8) if cells.dtype.kind == "b" else finite(cells, field, first_row)

    def fits(self, cell: object, field: Field) -> bool:
        # Infinity counts as a number, so that it is reported and does not make the column text.
        return str(cell).strip().lower().lstrip("+-") in ("inf", "infinity") or super().fits(cell, field)

    def witnesses(self, cells: Cells) -> list[str]:
        if not isinstance(cells, pa.Array):
            return raw.strings(cells)
        _, data = raw.characters(cells)
        if b"." not in data and b"," not in data:
            return []
        return list(cells.filter(pc.match_substring_regex(cells, "[.,]"))[:1000].to_pylist())


def read_number(text: str, notation: Notation) -> float | None:
    """Read a number with its signs and separators: -1,234.5, (12), $3, 5%."""
    if not (parts := _DRESSED.fullmatch(text if text.isascii() else text.translate(_TYPOGRAPHY))):
        return math.inf if text.lower().lstrip("+-") in ("inf", "infinity") else None
    before, between, digits, percent, after = parts.groups()
    if notation is Notation.COMMA:
        digits = digits.translate(_SWAP_MARKS)
    sign = _SIGNS.get(before + between + after)
    if sign is None or not (plain := _DIGITS.fullmatch(digits)):
        return None
    return sign * float(digits.replace(plain[1] or ",", "")) / (100 if percent else 1)


def number(cell: Any, notation: Notation | None = None, unit: str = "") -> float:
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell)
    if is_missing(cell):
        return math.nan
    text = cell.strip().removesuffix(unit).rstrip()
    if notation is None and ("," in text or "." in text):
        return only_reading(read_number, text, Notation.POINT, Notation.COMMA)
    return only_reading(read_number, text, notation or Notation.POINT)


def _cast_numbers(text: pa.StringArray, notation: Notation | None) -> NDArray[Any] | None:
    """Let Arrow read undecorated numbers. Anything else is left to the cell"""
    if notation is None and b"." in raw.characters(text)[1]:
        return None
    if notation is Notation.COMMA:
        swapped = pa.py_buffer(raw.characters(text)[1].translate(bytes.maketrans(b",.", b".,")))
        text = pa.Array.from_buffers(text.type, len(text), [*text.buffers()[:2], swapped], offset=text.offset)
    numbers = _cast(text)
    return _cast(_without_gaps(text)) if numbers is None else numbers


def _cast(text: pa.StringArray) -> NDArray[Any] | None:
    with suppress(pa.ArrowInvalid):
        text[:16].cast(pa.float64())  # a cast that fails is slow, so fail early
        numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return None if np.isinf(numbers).any() else numbers
    return None


def _without_gaps(text: pa.StringArray) -> pa.StringArray:
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS)), None, text)


def finite(numbers: NDArray[Any], field: Field, first_row: int) -> NDArray[Any]:
    if numbers.dtype.kind == "f" and np.count_nonzero(infinite := np.isinf(numbers)):
        place = tuple(np.argwhere(infinite)[0])
        raise cell_error(field, first_row + place[0], numbers[place], NumberParser.complaint.format(""))
    return numbers
