"""Splits text such as "-$1,234.5", "7.2M" or "43h 8m" into a number and the marks around it."""

import math
import re
import unicodedata
from typing import NamedTuple

from neurond_server.tables.parsing import units
from neurond_server.tables.schema import Notation

_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019\uff0e\uff0c\uff05\u066b", "--   '.,%.")
_SWAP_MARKS = str.maketrans(",.", ".,")
_UNIT = r"""(?:/?[^\W\d_]|[%‰°℃℉"'$¢-¥₠-⃏])[^\d()]{0,19}?(?:(?<=[a-z])[23]|(?<=/)100 ?[a-z]+)?"""
_AMOUNT = re.compile(
    r"([-+(]?)(?:((?i:rs|rp|kr|fr|tk|s/)\.|[^\d\s.,()+-]{1,4})( ?))?([-(]?)"  # a sign may follow the currency
    r"([\d.,](?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)"
    rf"(?: ?({_UNIT}))?([-)]?)"
)
_DIGITS = re.compile(
    r"(?=\.?\d)(?:\d*"
    r"|[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*"  # 1,234,567
    r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # 12,34,567, as in India
    r")(?:\.\d*)?(?:[eE][-+]?\d+)?"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
# As pandas, Python, PostgreSQL and .NET print a duration. "-1 days +23:00:00" is minus one hour.
_CLOCK = re.compile(
    r"(?:(-?\d+)(?: days?,? |d |\.(?=\d\d:\d\d:)))?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?"
)
_ISO_DURATION = re.compile(
    r"P(?=T?\d)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
_PART = re.compile(r"""(\d+(?:\.\d+)?) ?([^\W\d]+\.?|['"])(?:,? (?:and )?)?""")
# The last part may go without its unit, as in 1h30 and 5'11.
_NEXT_UNITS = {"h": "min", "'": "in", "ft": "in"}
# Other ways to write an amount, and the way that the patterns above read.
_RESPELLINGS = (
    (re.compile(r"(?<=\d)[.,/]-{1,2}(?=$| )"), ""),  # a dash for no cents, as in kr 28,-
    (re.compile(r"^([-+]?)% ?([\d.,]+)$"), r"\1\2%"),  # as in Turkish
)
_FRACTION = re.compile(r"(?:(\d{1,9}) ?)?([¼-¾⅐-⅞])|(\d{1,9}) ([1-9]\d?)/(2|3|4|8|16|32)(?![\d/])")
# A bound or a footnote's mark beside a number: <0.5, 10+, 10+ years, 12.5*, 7 (p).
_QUALIFIED = re.compile(
    r"([<>≤≥~≈]=?|ca\.|approx\.) ?(.+)|(.+?) ?([+*†]{1,3}|\([a-z]\)|\[\w{1,2}\])|(.+\d)(\+)( .+)"
)
_LONGEST = 400  # characters: a float written out in full


class Amount(NamedTuple):
    value: float
    currency: str = ""  # written before the number
    suffix: str = ""  # written after it: a multiplier, a unit or both

    def unit(self, suffix: str | None = None) -> str:
        """The currency and the suffix together, as in "$/hr"."""
        suffix = self.suffix if suffix is None else suffix
        return suffix if units.key(suffix) == units.key(self.currency) else self.currency + suffix


def read_amount(text: str, notation: Notation) -> Amount | None:
    if len(text) > _LONGEST:
        return None
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return Amount(math.inf)
    for pattern, replacement in _RESPELLINGS if "-" in text or "%" in text else ():
        text = pattern.sub(replacement, text)
    return _fraction(text) or _simple(text, notation) or _duration(text) or _compound(text)


def any_amount(cell: object) -> Amount | None:
    """The cell's amount in whichever notation can read it."""
    if not isinstance(cell, str):
        return Amount(cell) if isinstance(cell, int | float) else None
    return read_amount(cell.strip(), Notation.POINT) or read_amount(cell.strip(), Notation.COMMA)


def unqualified(text: str) -> tuple[str, str]:
    """A qualifier and the amount beside it: "<0.5" gives "<" and "0.5". Other text has no qualifier."""
    if len(text) < 100 and (parts := _QUALIFIED.fullmatch(text)):
        amount = parts[2] or parts[3] or parts[5] + parts[7]
        if any_amount(amount):
            return parts[1] or parts[4] or parts[6], amount
    return "", text


def _fraction(text: str) -> Amount | None:
    """As in "2½" or "5 1/2 in"."""
    if not (parts := _FRACTION.match(text)) or not (
        rest := _simple(f"0{text[parts.end() :]}", Notation.POINT)
    ):
        return None
    share = unicodedata.numeric(parts[2]) if parts[2] else int(parts[4]) / int(parts[5])
    return None if rest.value or share >= 1 else rest._replace(value=int(parts[1] or parts[3] or 0) + share)


def _simple(text: str, notation: Notation) -> Amount | None:
    if not (parts := _AMOUNT.fullmatch(text)):
        return None
    before, currency, space, between, digits, suffix, after = parts.groups("")
    if notation is Notation.COMMA:
        digits = digits.translate(_SWAP_MARKS)
    sign = _SIGNS.get(before + between + after)
    if sign is None or not (plain := _DIGITS.fullmatch(digits)):
        return None
    if currency and not units.is_currency_sign(currency):
        is_code = not space and currency.isupper() and (digits.isdecimal() or len(currency) == 1)  # RM101
        if is_code or between or not units.is_currency(currency):
            return None
    return Amount(sign * float(digits.replace(plain[1] or ",", "")), currency, suffix)


def _duration(text: str) -> Amount | None:
    if parts := _ISO_DURATION.fullmatch(text):
        sizes = zip(parts.groups("0"), (604_800, 86_400, 3600, 60, 1), strict=True)
        return Amount(sum(float(count) * size for count, size in sizes), suffix="s")
    if not (parts := _CLOCK.fullmatch(text)):
        return None
    days, minus, first, second, third, fraction = parts.groups("")
    sign, sixtieths = -1 if minus == "-" else 1, 60 * int(first) + int(second)
    if not (days or third or fraction):
        return Amount(sign * sixtieths / 60, suffix=units.TWO_PART_CLOCK)
    seconds = 60 * sixtieths + int(third or 0) if third or days else sixtieths  # 1:23.45 is a lap time
    return Amount(86_400 * int(days or 0) + sign * (seconds + float(f"0.{fraction[1:]}")), suffix="s")


def _compound(text: str) -> Amount | None:
    """Several amounts of one measure, as in "43h 8m" or "5 ft 11 in"."""
    if not text[:1].isdecimal() or not (parts := _PART.findall(text)):
        return None
    if rest := _PART.sub("", text):
        if not (rest.isdecimal() and text.endswith(rest) and int(rest) < 60 and parts[-1][1] in _NEXT_UNITS):
            return None
        parts.append((rest, _NEXT_UNITS[parts[-1][1]]))
    if units.ratio(parts[0][1], "year") == 1:
        parts = [(count, "month" if unit.lower() == "m" else unit) for count, unit in parts]
    if len(parts) < 2 or not (base := units.common_unit([unit for _, unit in parts])):
        return None
    return Amount(sum(float(count) * (units.ratio(unit, base) or 0) for count, unit in parts), suffix=base)
