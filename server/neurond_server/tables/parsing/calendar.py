"""Reads text such as "31/01/24 6:30 pm PDT", "2024年11月6日" or "2024Q4" as a moment in time."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from typing import NamedTuple

from neurond_server.tables.parsing.times import CLOCK, time
from neurond_server.tables.schema import Notation
from nn_core.data.zones import EPOCH, MICROSECOND, zone_named

_LANGUAGES = "de fr es pt it nl sv da nb fi pl cs hu ro tr el ru uk id ar he hi"  # of month and day names
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: month for month, name in enumerate(_MONTHS.split(), 1) for end in (3, 9)}
_MONTH_NUMBERS |= {"sept": 9, "mrz": 3}
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_FILLERS = {"st", "nd", "rd", "th", "er", "of", "de", "del", "\u0433", "года", *"年月日년월일"}
_TOKEN = re.compile(r"\d+|[^\d\s,./'-]+")
_ALL_DIGITS = re.compile(r"\d+(?:[-/ ]|\. ?)\d+(?:[-/ ]|[.,] ?)\d+\.?")
_TIME_OF_DAY = re.compile(
    rf"(?:(?<=\d)[T:_]|,? +(?:at |um |à )?|(?<=日))(?P<clock>{CLOCK})"
    r" ?(?P<zone>Z|UTC|GMT|MSK|(?-i:[A-Z]{1,4}T|[A-Z][a-z]+/[\w/-]+))? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?"
    r"(?: ?\([^()]*\)| ?\[[\w/]+\]| [A-Z]{3,5})?(?= \d{4}$|$)",
    re.IGNORECASE,
)
# Other ways to write a time of day, and the way that the pattern above reads.
_RESPELLINGS = (
    (re.compile(r"(\d\d?)[時时시] ?(\d\d)[分분](?: ?(\d\d)[秒초])?"), r"\1:\2:\3"),
    (re.compile(r"(\d\d?)[時时시]$"), r"\1:00"),
    (re.compile(r":$"), ""),
    (re.compile(r"(?:午後|下午|오후) ?([\d:]+)"), r" \1 pm"),
    (re.compile(r"(?:午前|上午|오전) ?([\d:]+)"), r" \1 am"),
    (re.compile(r"[\u200e\u200f]|\([月火水木金土日월화수목금토일]\)"), ""),
)
_POINTED_CLOCK = re.compile(r"(?<=\d{4} )(?:klo |kl\. )?(\d\d?)\.(\d\d)$")  # 31.1.2024 18.30
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925}  # of Japan, each with the year before its first
_ERA = re.compile(rf"^({'|'.join(_ERAS)})(元|\d\d?)(?=年)")
# A period stands for its first day, and a fiscal year for the calendar year in which it ends.
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        r"fy ?'?(?:(?:\d\d){1,2}[-/])?(?P<year>\d{4}|\d\d)(?:[- ]?(?P<length>[qh])(?P<count>\d))?",
        r"(?P<year>\d{4})(?:[-/]|[-/ ]?(?P<length>[mqhtsw]))(?P<count>\d\d?)",
        r"(?P<year>\d{4})(?:[-/ ]|[年년] ?第?)(?P<count>\d)(?P<length>q|季度|四半期|분기)",
        r"(?P<length>[tsw]|kw|cw|wk|week) ?(?P<count>\d\d?)(?:[-/]|,? )(?P<year>\d{4})",
        r"(?P<count>\d)(?P<length>t)[- ]?(?P<year>\d{4})",
        r"(?P<year>\d{4}) ?[年년] ?(?P<count>\d\d?) ?[月월]",
        r"(?P<count>\d\d?)[-/](?P<year>\d{4})",
        r"(?P<length>[qh])(?P<count>\d)(?:[-/ ']*fy ?|[-/ ']+|(?=\d{4}))(?P<year>\d{4}|\d\d)",
        r"(?P<count>\d)(?P<length>q)[- ]?(?P<year>\d{4}|\d\d)",
        r"(?P<name>[^\W\d]{3,12})\.?(?:[-/ ']+| de |(?=\d{4}))(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})[-/ ](?P<name>[^\W\d]{3,12})",
    )
]
# Any other period is a week.
_PERIOD_MONTHS = {"m": 1, "h": 6, "s": 6} | dict.fromkeys(["q", "t", "季度", "四半期", "분기"], 3)
_LONGEST = 100  # characters


class Moment(NamedTuple):
    clock: int  # microseconds since 1970, as the text shows them
    offset: int | None = None  # of that clock from UTC, in microseconds
    short_year: bool = False  # the year had two digits
    period: bool = False  # only a month or a longer period was named


def starts_like_iso(text: str) -> bool:
    """fromisoformat alone would also take codes such as 20240115-1234."""
    return text[:4].isdecimal() and (text[4:5] in ("-", "W") or (text[8:9] == "T" and len(text) >= 15))


def read_moment(text: str, order: Notation, century: int) -> Moment | None:
    """`century` is the first of the hundred years that a two-digit year may mean."""
    if starts_like_iso(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            if (offset := moment.utcoffset()) is None:
                return Moment((moment - EPOCH) // MICROSECOND)
            return Moment((moment.replace(tzinfo=None) - EPOCH) // MICROSECOND, offset // MICROSECOND)
    if len(text) > _LONGEST:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for pattern, replacement in _RESPELLINGS:
            text = pattern.sub(replacement, text)
        text = _ERA.sub(lambda era: str(_ERAS[era[1]] + int(era[2].replace("元", "1"))), text)
    parts = _TIME_OF_DAY.search(text) or _TIME_OF_DAY.search(text := _POINTED_CLOCK.sub(r"\1:\2", text))
    day = parts and _read_day(text[: parts.start()] + text[parts.end() :], order, century)
    if not (parts and day):
        return _read_day(text, order, century) or _read_period(text.casefold(), century)
    try:
        clock = day.clock + time(parts["clock"])
        zone = zone_named(name) if (name := parts["offset"] or parts["zone"]) else None
        offset = zone.utcoffset(EPOCH + clock * MICROSECOND) if zone else None
    except (ValueError, OverflowError):
        return None
    if zone is None and (parts["offset"] or "/" in (parts["zone"] or "")):
        return None
    return Moment(clock, None if offset is None else offset // MICROSECOND, day.short_year)


@lru_cache(maxsize=1 << 14)  # a column of timestamps has few days
def _read_day(text: str, order: Notation, century: int) -> Moment | None:
    tokens = [token for token in _TOKEN.findall(text.casefold()) if token not in _FILLERS]
    if len(tokens) not in (3, 4) or sum(map(str.isdecimal, tokens)) < 2:
        return None
    if len(tokens) == 4:
        if not (_WEEKDAY.fullmatch(tokens[0]) or tokens[0] in _foreign_names()[1]):
            return None
        text = text.casefold().partition(tokens.pop(0))[2].lstrip(",. ")
    first, second, third = tokens
    year_first = len(first) == 4 and first.isdecimal()
    if not first.isdecimal():
        return _day(third, first, second, century)
    if year_first or "年" in text or "년" in text or order is Notation.YEAR_FIRST:
        month_first = year_first or order is Notation.YEAR_FIRST or second.isdecimal()
        fits = not second.isdecimal() or _ALL_DIGITS.fullmatch(text) or not text.isascii()
        return _day(first, second, third, century) if month_first and fits else None
    if second.isdecimal():
        if not _ALL_DIGITS.fullmatch(text):
            return None
        if text.count(".") >= 2 and order is not Notation.ALWAYS_MONTH_FIRST:
            if len(text) < 8:  # a version, such as 1.2.10
                return None
        elif order is not Notation.DAY_FIRST:  # no country writes the month first with points
            first, second = second, first
    return _day(third, second, first, century)


def _read_period(text: str, century: int) -> Moment | None:
    for pattern in _PERIODS:
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            if len(parts["year"]) == 4 and not 1800 <= int(parts["year"]) < 2200:
                return None
            count, length = int(parts.get("count") or 1), _PERIOD_MONTHS.get(parts.get("length") or "m")
            if length is None:
                return _week(int(parts["year"]), count)
            month = parts.get("name") or str(max((count - 1) * length + 1, 0))
            day = _day(parts["year"], month, "1", century)
            return day and day._replace(period=True)
    return None


def _week(year: int, week: int) -> Moment | None:
    with suppress(ValueError):
        return Moment((datetime.fromisocalendar(year, week, 1) - EPOCH) // MICROSECOND)
    return None


def _day(year: str, month: str, day: str, century: int) -> Moment | None:
    if not (year.isdecimal() and len(year) in (2, 4) and day.isdecimal() and len(day) <= 2):
        return None
    if month.isdecimal():
        number = int(month) if len(month) <= 2 else 0
    else:
        number = _MONTH_NUMBERS.get(month) or _foreign_names()[0].get(month, 0)
    full_year = int(year) if len(year) == 4 else century + (int(year) - century) % 100
    try:
        clock = (datetime(full_year, number, int(day)) - EPOCH) // MICROSECOND
    except ValueError:
        return None
    return Moment(clock, short_year=len(year) == 2)


@cache
def _foreign_names() -> tuple[dict[str, int], set[str]]:
    """The months by name, and the weekdays. A name that stands for different months is left out."""
    from babel.dates import get_day_names, get_month_names

    months: dict[str, set[int]] = {}
    weekdays = set()
    for language in _LANGUAGES.split():
        for width in ("wide", "abbreviated"):
            weekdays |= {
                name.casefold().rstrip(".") for name in get_day_names(width, locale=language).values()
            }
            for context in ("format", "stand-alone"):
                for month, name in get_month_names(width, context, language).items():
                    for spelling in (name, name[:3]) if language == "de" else (name,):
                        months.setdefault(spelling.casefold().rstrip("."), set()).add(month)
    return {name: min(found) for name, found in months.items() if len(found) == 1}, weekdays
