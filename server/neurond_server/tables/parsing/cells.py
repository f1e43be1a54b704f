"""What one cell means. Each parser takes text or a JSON value, and raises ValueError for another kind."""

import json
import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from neurond_server.tables.schema import Notation
from nn_core.data.columns import Label

T = TypeVar("T")

# These mean "no value" among numbers, dates and booleans. Among text they are values like any other.
MISSING = frozenset(
    {
        "",
        "?",
        "-",
        "--",
        "\N{EN DASH}",
        "\N{EM DASH}",
        ".",
        "na",
        "n/a",
        "n.a.",
        "<na>",
        "\\n",
        "null",
        "none",
    }
    | {"nan", "-nan", "nat", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
EXACT = 2**53  # float64 holds every integer below this
NO_MOMENT = -(2**63)  # NaT, as NumPy stores it


class AmbiguousError(ValueError):
    """A cell has two readings, and no notation was given to choose between them."""


def is_missing(cell: object) -> bool:
    return cell.strip().lower() in MISSING if isinstance(cell, str) else cell is None or cell != cell


def is_code(cell: object) -> bool:
    """Whether reading an integer as a number would lose digits: leading zeros, or too many."""
    if not isinstance(cell, str):
        return isinstance(cell, int) and abs(cell) > EXACT
    text = cell.strip()
    digits = text.removeprefix("-")
    if len(digits) < 2 or not digits.isdecimal():
        return False
    return text[0] == "0" or len(digits) > 16 or int(digits) > EXACT


def _either(read: Callable[[str, Notation], T | None], text: str, *notations: Notation) -> T:
    """The one reading that `text` has under any of the notations."""
    readings = {reading for notation in notations if (reading := read(text, notation)) is not None}
    if len(readings) != 1:
        raise AmbiguousError if readings else ValueError
    return readings.pop()


# Numbers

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
_VECTOR_ITEMS = {float, int, bool, type(None)}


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
        return _either(read_number, text, Notation.POINT, Notation.COMMA)
    return _either(read_number, text, notation or Notation.POINT)


def vector(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and (text := cell.strip()).startswith("[") and text.endswith("]"):
        try:
            cell = json.loads(text)
        except ValueError:  # Python prints nan, and NumPy prints no commas
            cell = [float(item) for item in text[1:-1].split("," if "," in text else None)]
    if isinstance(cell, list) and _VECTOR_ITEMS.issuperset(map(type, cell)):
        return cell
    if is_missing(cell):
        return None
    raise ValueError


# Booleans and categories

BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BOOLEANS: dict[object, float] = {1: 1.0, 0: 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
_BOOLEANS |= {spelling: value for word, value in BOOLEAN_WORDS.items() for spelling in (word, word[0])}


def boolean(cell: object) -> float:
    value = _BOOLEANS.get(cell.strip().lower() if isinstance(cell, str) else cell)
    if value is None and not is_missing(cell):
        raise ValueError
    return math.nan if value is None else value


def category(cell: object, numeric: bool = False) -> Label | None:
    """Tidy a level. Among `numeric` levels, 3,5 is the twin of 3.5."""
    if isinstance(cell, str):
        text = cell.strip()
        if numeric and re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text):
            return text.replace(",", ".")
        return (text if text.isascii() else unicodedata.normalize("NFC", text)) or None
    if isinstance(cell, float) and abs(cell) >= EXACT:
        raise ValueError
    if cell is None or isinstance(cell, int | float):
        return cell if cell == cell else None
    return json.dumps(cell)


# Dates and times, both as microseconds

_CLOCK = r"(\d\d?)(?::|\.(?=\d\d\.))(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\w{1,9}(?:[-/ ]|\. ?)\w{1,9}(?:[-/ ]|[.,] ?)\d{1,4})"
    rf"(?:(?:,? +|T)(?P<clock>{_CLOCK}) ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d")
_ORDERED_FORMATS = {
    Notation.DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    Notation.MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
}
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def time(cell: Any) -> int:
    if is_missing(cell):
        return NO_MOMENT
    if not (clock := _TIME.fullmatch(str(cell).strip())):
        raise ValueError
    hour, minute, second = int(clock[1]), int(clock[2]), float((clock[3] or "0").replace(",", "."))
    if hour > (12 if clock[4] else 23) or minute > 59 or second >= 61:
        raise ValueError
    if clock[4]:
        hour = hour % 12 + 12 * (clock[4].lower() == "p")
    return round(((hour * 60 + minute) * 60 + second) * 1e6)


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
    return _either(read_date, text, *([notation] if notation else _ORDERED_FORMATS))
