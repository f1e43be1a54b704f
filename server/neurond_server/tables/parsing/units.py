"""Units, currencies and multipliers: which spellings mean the same, and which convert to each other."""

import re
import unicodedata
from functools import lru_cache

PERCENT = "%"
TWO_PART_CLOCK = "h:mm"  # 37:30 could be hours or minutes, so by itself it converts to nothing
MINUTES_AND_SECONDS = "m:ss"  # seconds, in a column where 59:30 stands beside 1:02:03

_DAY = 86_400
# Each unit's spellings, and its size in the first unit of its table. "m" is a metre before it is a minute.
_SIZES: tuple[dict[str, float], ...] = (
    {"m meter metre м": 1, "km kilometer kilometre км": 1e3, "cm см": 0.01, "mm мм": 1e-3}
    | {'in inch inches "': 0.0254, "ft foot feet '": 0.3048, "yd yard": 0.9144, "mi mile": 1609.344},
    {"s sec second 秒 m:ss": 1, "ms msec": 1e-3, "µs us": 1e-6, "ns": 1e-9, "min minute m 分": 60}
    | {"h hr hour std 時間 小时": 3600, "d day": _DAY, "w wk week": 7 * _DAY}
    | {"mo mon month": 365.25 * _DAY / 12, "y yr year": 365.25 * _DAY},
    {"kg kilogram kilo кг": 1, "g gram \u0433": 1e-3, "mg": 1e-6, "t tonne": 1e3}
    | {"lb pound": 0.45359237, "oz ounce": 0.45359237 / 16},
    {"m2 sqm sqmeter sqmetre": 1, "km2 sqkm": 1e6, "ha hectare": 1e4, "acre": 4046.8564224}
    | {"ft2 sqft sf sqfeet squarefeet": 0.3048**2, "yd2 sqyd sqyard": 0.9144**2},
    {"l ltr liter litre": 1, "ml cc cm3": 1e-3, "cl": 0.01, "m3": 1e3},
    {"b byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30}
    | {"bit": 1 / 8, "kbit": 1e3 / 8, "mbit": 1e6 / 8, "gbit": 1e9 / 8, "tbit": 1e12 / 8},
    {"w watt": 1, "mW": 1e-3, "kw": 1e3, "MW": 1e6, "GW": 1e9},
    {"wh": 1, "kwh": 1e3, "MWh": 1e6, "GWh": 1e9},
)
# Where letter case carries meaning: mW is not MW, mg is not Mg, and Mb is not MB.
_CASED = (
    ("^m(?=[WVJNΩ]|Hz|Pa)", "milli"),
    ("^M(?=[WwVJΩ]|[gm]\\b)", "mega"),
    ("^([KMGT]i?)b(?=s?\\b)", r"\1bit"),
    ("^([kKMGT])Bps", r"\1B/s"),
)
_CURRENCIES = (
    "$ usd us$ dollar",
    "€ eur euro",
    "£ gbp",
    "₹ inr rs ₨",
    "¥ jpy 円",
    "₩ krw 원",
    "₽ rub \u0440\u0443\u0431",
)
# Letters that stand before an amount of money. ISO codes such as CAD come from Babel.
_LOCAL_CURRENCIES = "rs rp rm r kr fr zł kč ft lei ksh tk s/ rmb chf"
_MULTIPLIERS = {
    "k thousand tsd тыс ribu 千 천": 1e3,
    "万 萬 만": 1e4,
    "lakh lakhs lac lacs": 1e5,
    "m mn mio mln million millions millionen millones milhões milioni млн juta": 1e6,
    "cr crore crores": 1e7,
    "億 亿 억": 1e8,
    "b bn mrd mld billion billions млрд": 1e9,
    "tn trillion": 1e12,
}
_FACTORS = {word: factor for words, factor in _MULTIPLIERS.items() for word in words.split()}
# A whole word, so that Kč is no thousand. CR is a credit, and Cr a crore.
_MULTIPLIER = re.compile(r"(?!(?-i:CR))([a-zà-ӿ]++|[^\x00-\x7f])\.?(?: |(?![a-z/²³\d]))(.*)", re.IGNORECASE)
_SAME_CURRENCY = {word: words.split()[0] for words in _CURRENCIES for word in words.split()}


@lru_cache(maxsize=1 << 12)
def key(unit: str) -> str:
    """One spelling for "Sq. Ft." and "sqft", for "hrs" and "hr", and for "USD" and "$"."""
    text = re.sub(r"[ .]", "", unicodedata.normalize("NFKC", unit.replace("º", "°")))
    for pattern, replacement in _CASED:
        text = re.sub(pattern, replacement, text)
    text = text.casefold()
    text = text.removesuffix("s") if len(text) > 2 else text
    return _SAME_CURRENCY.get(text, text)


_MEASURES = [{key(unit): size for words, size in table.items() for unit in words.split()} for table in _SIZES]


def ratio(unit: str, target: str) -> float | None:
    """How many of `target` one `unit` is. None if they do not measure the same thing."""
    if {unit, target} & {"kb", "mb", "gb", "tb"}:  # bits beside Mb, and bytes beside MB
        unit, target = unit.lower(), target.lower()
    source, goal = key(unit), key(target)
    if source == goal:
        return 1
    if (unit, target) == (TWO_PART_CLOCK, MINUTES_AND_SECONDS):
        return 60
    sizes = next((sizes for sizes in _MEASURES if goal in sizes), {})
    return sizes[source] / sizes[goal] if source in sizes else None


def common_unit(units: list[str]) -> str | None:
    """The base unit of the measure that all of these belong to."""
    keys = set(map(key, units))
    return next((next(iter(sizes)) for sizes in _MEASURES if keys <= sizes.keys()), None)


def is_currency_sign(unit: str) -> bool:
    """Whether it is a sign such as $ or R$, or one of the codes that need no space after them."""
    signs = [character for character in unit if unicodedata.category(character) == "Sc"]
    return (bool(signs) and len(unit) <= 4) or unit in ("USD", "EUR", "GBP", "CHF")


@lru_cache(maxsize=1 << 12)
def is_currency(unit: str) -> bool:
    if is_currency_sign(key(unit)) or key(unit) in _LOCAL_CURRENCIES.split():
        return True
    if not re.fullmatch("[A-Z]{3}", unit):
        return False
    from babel.numbers import is_currency as is_iso_code

    return is_iso_code(unit)


@lru_cache(maxsize=1 << 12)
def split_multiplier(suffix: str) -> tuple[float, str]:
    """The multiplier that a suffix starts with, or 1, and the rest: "M €" gives 1e6 and "€"."""
    parts = _MULTIPLIER.fullmatch(suffix)
    return (_FACTORS[parts[1].lower()], parts[2]) if parts and parts[1].lower() in _FACTORS else (1, suffix)
