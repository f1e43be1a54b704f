"""Dates, with or without a time of day, as microseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from neurond_server.tables import raw
from neurond_server.tables.parsing.cells import is_missing, only_reading
from neurond_server.tables.parsing.parser import Parser
from neurond_server.tables.parsing.times import CLOCK, NO_MOMENT, time
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column

_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\w{1,9}(?:[-/ ]|\. ?)\w{1,9}(?:[-/ ]|[.,] ?)\d{1,4})"
    rf"(?:(?:,? +|T)(?P<clock>{CLOCK}) ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d")
_ORDERED_FORMATS = {
    Notation.DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    Notation.MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
}
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class DateParser(Parser):
    dtype = "M8[us]"
    arrays = "M"
    complaint = "is not a date{}; write it like 2024-01-31"
    notations = Notation.DAY_FIRST, Notation.MONTH_FIRST
    ambiguity = "could be day first or month first; write dates like 2024-01-31"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> int:
        return date(cell, notation)

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        typed = isinstance(cells, np.ndarray) and cells.dtype.kind == "M"
        return np.asarray(cells, self.dtype) if typed else None

    def witnesses(self, cells: Cells) -> list[str]:
        return [cell for cell in raw.strings(cells) if not starts_like_iso(cell)]


@lru_cache(maxsize=1 << 14)  # strptime is slow, and a column of timestamps has few days
def _read_day(text: str, notation: Notation) -> int | None:
    if re.fullmatch(r"\d+\.\d+\.\d+", text):
        if len(text) < 8:  # a version, such as 1.2.10
            return None
        notation = Notation.DAY_FIRST  # no country writes the month first with points
    words = " ".join(re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    formats = (*_ORDERED_FORMATS[notation], *_PLAIN_FORMATS)
    for spelling in (*formats, *(short.replace("%b", "%B") for short in formats if "%b" in short)):
        with suppress(ValueError):
            return (datetime.strptime(words.replace("Sept ", "Sep "), spelling) - _EPOCH) // _MICROSECOND
    return None


def read_date(text: str, notation: Notation) -> int | None:
    """Read a date as people spell it, with or without a time of day."""
    if not (parts := _DATE.fullmatch(text)) or (day := _read_day(parts["day"], notation)) is None:
        return None
    with suppress(ValueError):
        offset = datetime.strptime(parts["offset"], "%z").utcoffset() if parts["offset"] else None
        return day + time(parts["clock"] or "0:00") - (offset or timedelta()) // _MICROSECOND
    return None


def starts_like_iso(text: str) -> bool:
    return text[4:5] == "-" and text[:4].isdecimal()


def date(cell: object, notation: Notation | None = None) -> int:
    if is_missing(cell):
        return NO_MOMENT
    if not isinstance(cell, str):
        raise ValueError
    text = cell.strip()
    if starts_like_iso(text):  # fromisoformat alone would take codes such as 20240115-1234
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)) // _MICROSECOND
    return only_reading(read_date, text, *([notation] if notation else _ORDERED_FORMATS))
