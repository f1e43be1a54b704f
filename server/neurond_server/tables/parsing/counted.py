"""Dates that are written as numbers: 20240131, seconds since 1970, and a spreadsheet's serial days."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from statistics import median

from neurond_server.tables.schema import Notation
from nn_core.data.zones import DAY, EPOCH, MICROSECOND

_YEAR = 365.2425 * DAY
_STAMPS = ("yyyymm", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss")
SERIAL_DAYS = "serial days"
# The microseconds in one step, the microseconds of zero, and the size that the numbers stay below.
STEPS = {
    SERIAL_DAYS: (DAY, -25_569 * DAY, 3e6),
    "epoch seconds": (1e6, 0, 3e11),
    "epoch milliseconds": (1e3, 0, 3e14),
    "epoch microseconds": (1, 0, 3e17),
    "epoch nanoseconds": (1e-3, 0, 1e19),
}
# Months that pass for decimal fractions, with the places after the point and the month's place beside it.
_POINTED = {"yyyy.mm": (2, 1), "mm.yyyy": (4, 0)}
_YEAR_LAST = {Notation.DAY_FIRST: "ddmmyyyy", Notation.ALWAYS_MONTH_FIRST: "mmddyyyy"}
_FORMS = (*_STAMPS, *_YEAR_LAST.values(), *_POINTED, *STEPS)

BIRTH_NAME = re.compile(r"birth|born|\bdob\b|geb|naci|naiss")
_DATE_NAME = re.compile(
    r"(?<!to )(?<!up)(?<!candi)(?<!man)date\b|datum|fecha|\bdob\b|birthday|日付|日期|날짜|дата"
)
_TIME_NAME = re.compile(
    r"time\b|stamp|stempel|month\b|monat\b|period[eo]?\b|月|时间|日時|\b(ts|dt|epoch|unix|utc|day|when|data|mes|mois"
    r"|created|updated|modified|y+m+d*)\b| (at|on)$"
)


def name_words(name: str) -> str:
    """A column's name as lower-case words: "orderDate" and "ORDER_DATE" give "order date"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def read_count(number: float, form: str) -> int:
    """Microseconds since 1970. Raises ValueError for a number that cannot be in that form."""
    if form in STEPS:
        step, origin, limit = STEPS[form]
        if not abs(number) < limit:
            raise ValueError
        return round((number * step + origin) / 1000) * 1000 if form == SERIAL_DAYS else round(number * step)
    if form in _POINTED:
        places, month_index = _POINTED[form]
        parts = f"{number:.{places}f}".split(".")
        if round(number, places) != number:
            raise ValueError
        return (datetime(int(parts[1 - month_index]), int(parts[month_index]), 1) - EPOCH) // MICROSECOND
    digits = str(int(number))
    if form.endswith("yyyy") and 0 < number < 1e8:  # as a number, it has lost any leading zero
        digits = "".join(digits.zfill(8)[form.index(part) :][: len(part)] for part in ("yyyy", "mm", "dd"))
    if number % 1 or len(digits) != len(form):
        raise ValueError
    month, day, hour, minute, second = (digits[start : start + 2] for start in range(4, 14, 2))
    clock = int(hour or 0), int(minute or 0), int(second or 0)
    return (datetime(int(digits[:4]), int(month), int(day or 1), *clock) - EPOCH) // MICROSECOND


def find_form(name: str, numbers: Sequence[float], asked: bool, order: Notation | None = None) -> str:
    """The form in which these numbers are dates, or "". Unless the user asked, the name must agree."""
    words, numbers = name_words(name), [number for number in numbers if number]  # 0 stands for no date
    dated = bool(_DATE_NAME.search(words))
    timed = dated or bool(_TIME_NAME.search(words))
    forms = _FORMS if asked or timed else [form for form in _FORMS if "ymmdd" in form]
    for form in forms if numbers else ():
        with suppress(ValueError, OverflowError):
            years = [1970 + read_count(number, form) / _YEAR for number in numbers]
            if form not in STEPS:
                # Twenty different numbers of eight digits are not all dates by chance, but 1.2 is 01.2000.
                least = 20 if not timed else 6 if form in _POINTED else 0
                named = asked or len(set(numbers)) >= least
                if named and min(years) >= 1800 and 1900 <= median(years) <= 2100:
                    in_doubt = form == "ddmmyyyy" and max(numbers) < 13e6  # no day is past the 12th
                    return (_YEAR_LAST.get(order, "") if order else "") if in_doubt else form
            elif asked and median(years) < 2200:
                return form
            elif timed:
                # The more clearly the name says "date", the wider the range that is believed.
                earliest, latest = (1900 if BIRTH_NAME.search(words) else 1950 if dated else 1980), 2100
                if form == SERIAL_DAYS and not dated:
                    earliest, latest = 2005, 2035
                if min(years) >= earliest and 1980 <= max(years) <= latest:
                    return form
    return ""
