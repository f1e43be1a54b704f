"""Dates, with or without a time of day, as microseconds since 1970 on the local clock."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.parsing import counted
from neurond_server.tables.parsing.calendar import Moment, read_moment, starts_like_iso
from neurond_server.tables.parsing.cells import is_missing, only_reading
from neurond_server.tables.parsing.parser import Parser, Sample
from neurond_server.tables.parsing.times import NO_MOMENT
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import DEFAULT_CENTURY, Field, Notation
from nn_core.data.columns import Column
from nn_core.data.zones import ANYWHERE, DAY, EPOCH, MICROSECOND, NO_CLOCK, local_time, possible_zones
from nn_core.errors import CellError

_PERIODS = "periods"  # the unit of a column that holds months, quarters or years
_ORDERS_ON_REQUEST = (Notation.ALWAYS_MONTH_FIRST, Notation.YEAR_FIRST)
_FARTHEST = 30 * 365 * 86_400  # seconds from training's dates; a count beyond that is in another unit
_MANY = 100  # cells of a list, which are worth handing to Arrow
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_ZERO_DATE = re.compile(r"0[0 :./-]*")

# Patterns with their replacements. Dates with no time are left alone, since few of them differ.
_UTC_MARK = r"(:\d\d(?:\.\d+)?)(?:Z|\+00:00)$", r"\1"
_TO_ISO: dict[Notation | None, tuple[str, str]] = {
    Notation.DAY_FIRST: (r"^(\d\d)/(\d\d)/([12]\d{3})( \d\d:\d\d(?::\d\d)?)$", r"\3-\2-\1\4"),
    Notation.MONTH_FIRST: (r"^(\d\d)/(\d\d)/([12]\d{3})( \d\d:\d\d(?::\d\d)?)$", r"\3-\1-\2\4"),
}


class DateParser(Parser):
    dtype = "M8[us]"
    arrays = "M"
    complaint = "is not a date{}; write it like 2024-01-31"
    notations = Notation.DAY_FIRST, Notation.MONTH_FIRST
    ambiguity = "could be day first or month first; pass --date-order, or write dates like 2024-01-31"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> int:
        if is_missing(cell):
            return NO_MOMENT
        if field.unit and (number := _number(cell)) is not None:
            return _from_number(number, field)
        if not isinstance(cell, str):
            raise ValueError
        text = cell.strip()
        if len(text) >= 8 and _ZERO_DATE.fullmatch(text):  # as MySQL writes a missing date
            return NO_MOMENT
        notation = notation or (field.notation if field.notation in _ORDERS_ON_REQUEST else None)
        orders = [notation] if notation else self.notations[: 1 if starts_like_iso(text) else 2]
        moment = only_reading(
            lambda text, order: read_moment(text, order, field.century or 2000), text, *orders
        )
        if moment.period and field.unit != _PERIODS:
            raise ValueError
        if moment.short_year and not field.century:
            raise CellError("could be in either of two centuries; write the year with four digits")
        return moment.clock if moment.offset is None else local_time(moment.clock, moment.offset, field.zones)

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        if isinstance(cells, np.ndarray):
            return _typed(cells, field) if cells.dtype.kind == "M" else None
        if isinstance(cells, list) and (len(cells) < _MANY or not raw.are_texts(cells)):
            return None
        with suppress(pa.ArrowException, OverflowError):
            cells = pa.array(cells, pa.string()) if isinstance(cells, list) else cells
            text = cells if isinstance(cells, pa.Array) else pa.array([*cells.levels, None], pa.string())
            if (dates := _cast(text, field, notation)) is not None:
                return dates if isinstance(cells, pa.Array) else dates[cells.codes]
        return None

    def witnesses(self, cells: Cells) -> list[str]:
        if isinstance(cells, pa.Array):  # a file's times may all differ, so Arrow passes over the usual ones
            cells = cells.filter(pc.invert(pc.match_substring_regex(cells, r"^\d{4}-")))
        return [cell for cell in raw.strings(cells) if not starts_like_iso(cell)]

    def reading(self, text: str, notation: Notation) -> object:
        return read_moment(text, notation, 2000)

    def fit(self, field: Field, sample: Sample) -> Field:
        orders = [field.notation] if field.notation in _ORDERS_ON_REQUEST else self.notations
        texts = [cell.strip() for cell in sample if isinstance(cell, str)]
        readings = (filter(None, (read_moment(text, order, 2000) for order in orders)) for text in texts)
        moments = [moment for each in readings if (moment := next(each, None))]
        numbers = [number for cell in sample if (number := _number(cell)) is not None]
        years = bool(numbers) and all(1800 <= number < 2200 and not number % 1 for number in numbers)
        unit = _PERIODS if years or _has_periods(moments) else ""
        if not years:
            unit = counted.find_form(field.name, numbers, asked=not moments, order=field.notation) or unit
        if offsets := [
            (each.clock - each.offset, each.offset) for each in moments if each.offset is not None
        ]:
            zones = possible_zones(offsets)
        else:
            zones = ("UTC",) if unit.startswith("epoch") else ()
        return replace(field, unit=unit, zones=zones, century=_century(field.name, moments))

    def inherit(self, field: Field, before: Field) -> Field:
        keeps_zones = before.zones != NO_CLOCK and not set(field.zones or ()) & set(before.zones or ())
        zones = before.zones if keeps_zones else field.zones
        return replace(field, unit=field.unit or before.unit, zones=zones)

    def remember(self, field: Field, column: Column) -> Field:
        clocks = np.asarray(column).view(np.int64)
        # Dates such as 9999-12-31 and 0001-01-01 stand for "never".
        real = clocks[(clocks > -170 * 365 * DAY) & (clocks < 230 * 365 * DAY)]
        if not len(real):
            return replace(field, zones=field.zones or NO_CLOCK)
        first, last = int(real.min()), int(real.max())
        spare = 99 - (_year(last) - _year(first))
        zones = NO_CLOCK if field.zones == () and not (real % DAY).any() else field.zones
        century = _year(first) - spare // 2 if spare >= 0 else 0
        return replace(field, span=(first / 1e6, last / 1e6), zones=zones, century=century)

    def describe(self, field: Field) -> str:
        if field.zones and ANYWHERE not in field.zones and field.zones != ("UTC",):
            return "local time"
        return f"as {field.unit}" if field.unit else ""


def _cast(text: pa.StringArray, field: Field, notation: Notation | None) -> NDArray[Any] | None:
    """Arrow reads ISO dates that have no offset. The commonest other timestamps are respelled for it."""
    respellings = [
        None,
        _TO_ISO.get(notation),
        _UTC_MARK if field.zones is None or "UTC" in field.zones else None,
    ]
    for respelling in dict.fromkeys(respellings):
        with suppress(pa.ArrowInvalid):
            for part in (text[:16], text):  # a cast that fails is slow, so fail early
                iso = pc.replace_substring_regex(part, *respelling) if respelling else part
                dates: NDArray[Any] = iso.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
            return dates
    return None


def _number(cell: object) -> float | None:
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell.strip()) else None
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None


def _from_number(number: float, field: Field) -> int:
    if not number:
        return NO_MOMENT
    if field.unit == _PERIODS:
        return counted.read_count(100 * number + 1, "yyyymm")
    clock = counted.read_count(number, field.unit)
    if field.unit in counted.STEPS and field.span and clock < 1e6 * (field.span[0] - _FARTHEST):
        raise CellError(f"is not in {field.unit}, as this column's dates were; write it like 2024-01-31")
    return local_time(clock, 0, field.zones) if field.unit.startswith("epoch") else clock


def _typed(dates: NDArray[Any], field: Field) -> Column | None:
    """Typed dates are clock times, unless they carry a zone."""
    zone, dates = raw.zone_of(dates), np.asarray(dates).astype("M8[us]", copy=False).view("M8[us]")
    if not zone or field.zones in (None, ("UTC",)):
        return dates
    if field.zones not in ((zone,), NO_CLOCK):
        return None
    return np.asarray(pc.local_timestamp(pa.array(dates).cast(pa.timestamp("us", zone))))


def _year(clock: int) -> int:
    return (EPOCH + clock * MICROSECOND).year


def _has_periods(moments: list[Moment]) -> bool:
    """Jan-01 to Dec-31 are the days of no year, and not the months of 2001 to 2031."""
    periods = [each for each in moments if each.period]
    short = {_year(each.clock) % 100 for each in periods if each.short_year}
    return bool(periods) and not (short and min(short) <= 3 and 28 <= max(short) <= 31)


def _century(name: str, moments: list[Moment]) -> int:
    """The first of the hundred years that a training column's two-digit years lie in."""
    short = {_year(each.clock) % 100 for each in moments if each.short_year}
    now = last = date.today().year
    if not short:
        return DEFAULT_CENTURY
    if counted.BIRTH_NAME.search(counted.name_words(name)):
        return now - 99
    if max(short) < DEFAULT_CENTURY % 100:
        return DEFAULT_CENTURY
    # Years that run on from this one without a gap lie ahead, unless they run all the way round.
    while last < now + 40 and any((last + step) % 100 in short for step in (1, 2, 3)):
        last += 1
    return (last if last < now + 40 else now) - 99
