"""Numbers, with their signs, separators and units."""

import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.parsing import units
from neurond_server.tables.parsing.amounts import Amount, any_amount, read_amount, unqualified
from neurond_server.tables.parsing.cells import AmbiguousError, is_missing, only_reading
from neurond_server.tables.parsing.parser import Parser, Sample, cell_error
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column
from nn_core.data.vocabulary import MISSING_WORDS
from nn_core.errors import CellError

_FARTHEST = 100  # times the largest number in training; beyond that, the m of 5m is not for million
_PLAIN_TYPES = {int, float}
_PLAIN = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


class NumberParser(Parser):
    arrays = "fiu"
    complaint = "is not a finite number{}; correct it or leave the cell empty"
    notations = Notation.POINT, Notation.COMMA
    ambiguity = (
        "could hold a decimal mark or a thousands separator; pass --decimal-mark, or write it like 1234"
    )

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> float:
        is_plain = type(cell) in _PLAIN_TYPES and field.scale in (None, 1)
        value = float(cell) if is_plain else _number(cell, field, notation)
        if math.isinf(value):
            raise ValueError
        return value

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        if field.scale not in (None, 1):
            return _rescaled(cells, field, notation)
        if isinstance(cells, pa.Array):
            return _cast_numbers(cells, notation)
        if isinstance(cells, list):
            return _plain_numbers(cells)
        if not isinstance(cells, np.ndarray) or cells.dtype.kind == "M":
            return None
        if cells.dtype.kind == "m":
            return np.asarray(cells / np.timedelta64(1, "s") * (units.ratio("s", field.unit or "s") or 1))
        return cells.astype(np.uint8) if cells.dtype.kind == "b" else finite(cells, field, first_row)

    def fits(self, cell: object, field: Field) -> bool:
        # Infinity counts as a number, so that it is reported and does not make the column text.
        return str(cell).strip().lower().lstrip("+-") in ("inf", "infinity") or super().fits(cell, field)

    def witnesses(self, cells: Cells) -> list[str]:
        if not isinstance(cells, pa.Array):
            return raw.strings(cells)
        data = raw.byte_values(cells)
        if not len(data) or data.min() > ord("."):  # a comma sorts before a point
            return []
        first = cells[:1000].filter(pc.match_substring_regex(cells[:1000], "[.,]"))
        if len(first) > 500 or len(cells) <= 1000:
            return list(first.to_pylist())
        return list(cells.filter(pc.match_substring_regex(cells, "[.,]"))[:1000].to_pylist())

    def reading(self, text: str, notation: Notation) -> object:
        return read_amount(text, notation) or read_amount(unqualified(text)[1], notation)

    def fit(self, field: Field, sample: Sample) -> Field:
        read = (
            (any_amount(cell) or any_amount(unqualified(str(cell).strip())[1]), sample[cell])
            for cell in sample
        )
        amounts = [(amount, rows) for amount, rows in read if amount]
        marks = {(amount.currency, amount.suffix) for amount, _ in amounts}
        # "5m" is five million beside "20k" or "$", and five metres alone or beside "2km".
        measures = any(
            units.common_unit([each]) and units.split_multiplier(each)[0] == 1 for _, each in marks
        )
        multiplied = not measures and not marks <= {("", ""), ("", "m"), ("", "b")}
        counts, factors, usual = Counter[str](), Counter[float](), dict[str, list[float]]()
        for amount, rows in amounts:
            factor, suffix = units.split_multiplier(amount.suffix) if multiplied else (1, amount.suffix)
            counts[amount.unit(suffix)] += rows
            factors[factor] += 1
            usual.setdefault(amount.unit(suffix), []).append(amount.value * factor)
        unit = _main_unit(counts, len(sample))
        scale = 0.01 if unit == units.PERCENT else next(iter(factors)) if len(factors) == 1 else 1
        # Until the whole column is converted, its usual cells say what its odd ones mean.
        values = [value / (100 if unit == units.PERCENT else 1) for value in usual.get(unit, ())]
        values = [value for value in values if math.isfinite(value)]
        by_size = values and factors.total() - factors[1] < 3
        return replace(field, unit=unit, scale=scale, span=(min(values), max(values)) if by_size else None)

    def inherit(self, field: Field, before: Field) -> Field:
        if before.scale is None and field.unit == units.PERCENT:
            return replace(field, unit="", scale=None)  # its callers may send 0.05 for 5%
        if before.unit or before.scale not in (None, 1):
            span = None if before.scale in (None, 1) else before.span
            return replace(field, unit=before.unit, scale=before.scale or 1, span=span)
        return field

    def remember(self, field: Field, column: Column) -> Field:
        low, high = (float(reduce(np.asarray(column))) for reduce in (np.fmin.reduce, np.fmax.reduce))
        return replace(field, span=None if math.isnan(low) else (low, high))

    def describe(self, field: Field) -> str:
        if field.unit == units.PERCENT:
            return "percentages, read as fractions"
        unit = {"s": "seconds", units.MINUTES_AND_SECONDS: "seconds"}.get(field.unit, field.unit)
        return unit and f"in {unit}"


def _main_unit(counts: Counter[str], levels: int) -> str:
    """The unit that a column's numbers are converted to, from how many rows have each."""
    written = [unit for unit, _ in counts.most_common() if unit]
    if not written:
        return ""
    if units.TWO_PART_CLOCK in written and "s" in written:
        return units.MINUTES_AND_SECONDS
    unit = "min" if written[0] == "m" and units.common_unit(written) == "s" else written[0]
    usual = 2 * sum(counts[each] for each in written) > counts.total()
    if unit == units.PERCENT:
        return unit if usual else ""
    if units.is_currency_sign(unit) or unit in ("s", units.TWO_PART_CLOCK):
        return unit
    return unit if levels > 2 and (usual or units.common_unit([unit]) or units.is_currency(unit)) else ""


def _number(cell: Any, field: Field, notation: Notation | None) -> float:
    if is_missing(cell):
        return math.nan
    if not isinstance(cell, str):
        return _in_own_unit(Amount(float(cell)), field)
    text = cell.strip()
    if field.scale is None:
        text = text.removesuffix(field.unit).rstrip()
    if (plain := _PLAIN.fullmatch(text)) and (not plain[1] or notation is Notation.POINT):
        return _in_own_unit(Amount(float(text)), field)
    unsure = notation is None and ("," in text or "." in text)
    try:
        amount = only_reading(
            read_amount, text, *(NumberParser.notations if unsure else [notation or Notation.POINT])
        )
    except AmbiguousError:
        _in_own_unit(any_amount(text) or Amount(0), field)  # a wrong unit is the greater fault
        raise
    except ValueError:
        if _is_only_unit(cell.strip(), field.unit):
            return math.nan
        raise
    return _in_own_unit(amount, field)


def _is_only_unit(text: str, unit: str) -> bool:
    """Whether it is a missing value that kept its unit, such as "null bhp" or "$ -"."""
    if not unit or len(text) > 40:
        return False
    halves = [(text[:place], text[place:]) for place in range(len(text) + 1)]
    pairs = (pair for half in halves for pair in (half, half[::-1]))
    return any(is_missing(word) and units.key(rest) == units.key(unit) for word, rest in pairs)


def _in_own_unit(amount: Amount, field: Field) -> float:
    """The amount in the unit of its column. Raises ValueError if it is in one that does not convert."""
    value, unit = amount.value, amount.unit() if amount.currency else amount.suffix
    if not unit:
        return value if field.scale in (None, 1) else _likelier(field, value, _times(value, field.scale or 1))
    if field.scale is None:
        if amount.suffix and amount.suffix != units.PERCENT and not units.is_currency_sign(amount.suffix):
            raise ValueError
        if amount.currency and not units.is_currency_sign(amount.currency):
            raise ValueError
        return value / 100 if amount.suffix == units.PERCENT else value
    if unit == units.PERCENT and field.unit in ("", units.PERCENT):
        fractions = field.unit or not field.span or _largest(field) <= 1
        return value / 100 if fractions else _likelier(field, value, value / 100)
    for factor, suffix in ((1, amount.suffix), units.split_multiplier(amount.suffix)):
        unit = amount.unit(suffix)
        ratio = (
            1
            if not unit or (not field.unit and units.is_currency_sign(unit))
            else units.ratio(unit, field.unit)
        )
        if ratio and (factor == 1 or not field.span or abs(value * factor) <= _FARTHEST * _largest(field)):
            return _times(value, factor * ratio)
    written = f"are in {field.unit}" if field.unit else "have no unit"
    raise CellError(f"is not a finite number in the column's unit; its numbers {written}")


def _times(value: float, factor: float) -> float:
    """Without the rounding error that would make 19.79M differ from 19790000."""
    return value if factor == 1 else value / 100 if factor == 0.01 else float(f"{value * factor:.15g}")


def _largest(field: Field) -> float:
    return max(map(abs, field.span or (0,)))


def _is_likely(field: Field, value: Any) -> Any:
    """Whether a number, or each of an array, lies near the range that training saw."""
    low, high = field.span or (-math.inf, math.inf)
    margin = (high - low) / 2
    return (value >= (low / 2 if low > 0 else low - margin)) & (value <= high + max(margin, abs(high) / 2))


def _likelier(field: Field, *readings: float) -> float:
    """12.5 in a column of percentages is 12.5% or 1250%. It is read only if just one of them is likely."""
    likely = {value for value in readings if not value or _is_likely(field, value)}
    if len(likely) != 1:
        first, second = (f"{value:g}" for value in readings)
        mark = {0.01: "with its % sign", 1: "without the % sign"}.get(field.scale or 1, "with its multiplier")
        raise CellError(f"could mean {first} or {second}; write it {mark}, as in training")
    return likely.pop()


def _rescaled(cells: Cells, field: Field, notation: Notation | None) -> NDArray[Any] | None:
    """A whole column that lost its % signs shows what it means, where some cells alone would not."""
    numbers = _cast_numbers(cells, notation) if isinstance(cells, pa.Array) else cells
    if not isinstance(numbers, np.ndarray) or numbers.dtype.kind not in "fiu" or not field.span:
        return None
    readings = numbers.astype(float), numbers / 100 if field.scale == 0.01 else numbers * (field.scale or 1)
    if len(np.unique(numbers[~np.isnan(numbers)])) < 10:
        return None
    sizes = [np.nanmax(np.abs(each)) / (_largest(field) or 1) for each in readings]
    return next((each for each, size in zip(readings, sizes, strict=True) if 0.2 <= size <= 5), None)


def _cast_numbers(text: pa.StringArray, notation: Notation | None) -> NDArray[Any] | None:
    """Let Arrow read undecorated numbers. Anything else is left to be read cell by cell."""
    if notation is None and b"." in raw.characters(text)[1]:
        return None
    if notation is Notation.COMMA:
        swapped = pa.py_buffer(raw.characters(text)[1].translate(bytes.maketrans(b",.", b".,")))
        text = pa.Array.from_buffers(text.type, len(text), [*text.buffers()[:2], swapped], offset=text.offset)
    numbers = _cast(text)
    return _cast(_without_gaps(text)) if numbers is None else numbers


def _plain_numbers(cells: list[Any]) -> NDArray[Any] | None:
    if not set(map(type, cells)) <= {*_PLAIN_TYPES, type(None)}:
        return None
    with suppress(OverflowError):
        numbers = np.array(cells, np.float64)
        return None if np.count_nonzero(np.isinf(numbers)) else numbers
    return None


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
