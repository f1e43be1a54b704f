"""Choose a training column's kind, and work out how it is written."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from neurond_server.tables import raw
from neurond_server.tables.parsing import counted
from neurond_server.tables.parsing.booleans import BOOLEAN_WORDS
from neurond_server.tables.parsing.cells import is_code, is_missing
from neurond_server.tables.parsing.convert import INFERRED, PARSERS
from neurond_server.tables.parsing.parser import Sample
from neurond_server.tables.parsing.splits import can_be_word, fit_lists, is_qualified, word_of
from neurond_server.tables.schema import Field, Notation, Split
from nn_core.data.columns import Categories, Column, Kind, Label, has_long_integers

_SAMPLE = 2000  # distinct values; converting the column checks the rest
_GLIMPSE = 50  # of those, one of which must resemble a kind for it to be tried
_COUNT = re.compile(r"-?\d{1,19}(\.\d+)?(e\+\d\d)?")
_MOST_WORDS = 1000
_MANY = 20  # distinct values, above which they are measurements and not levels
_CODE = re.compile(r"([A-Za-z]{1,4}[-.]?\d[\w.-]*)|\d+[A-Z][A-Z\d]*")  # V58, E-909, 85123A
_OWN_UNIT = re.compile(r"[-\d.,]+(\s\S+)|[^A-Za-z]*")


def sample_of(cells: Column) -> Sample:
    """Some of the values that are present, among them the extremes and text of every length."""
    if isinstance(cells, np.ndarray):
        if cells.ndim == 2:
            return dict.fromkeys(raw.texts(raw.values(cells[:1])), 1)
        picks = cells[:: len(cells) // 200 + 1]
        extremes = [np.fmin.reduce(cells), np.fmax.reduce(cells)] if cells.dtype.kind in "fiu" else []
        values = [*raw.values(picks), *(each.item() for each in extremes)]
        return {value: 1 for value in values if not is_missing(value)}
    counts = np.bincount(cells.codes + 1, minlength=len(cells.levels) + 1)[1:]
    places = list(range(0, len(counts), len(counts) // _SAMPLE + 1))
    if len(places) < len(counts):
        lengths = np.fromiter((len(x) if type(x) is str else 0 for x in cells.levels), int, len(counts))
        places += np.unique(lengths, return_index=True)[1][:100].tolist()
    return {cells.levels[i]: int(counts[i]) for i in places if not is_missing(cells.levels[i])}


def infer(field: Field, cells: Column, from_text: bool, date_order: Notation | None = None) -> Field:
    """Fill in the kind, the reason and how the column is written."""
    sample = sample_of(cells)
    field = replace(field, reason="")
    if _are_counted_dates(field, cells, sample):
        return as_kind(field, Kind.DATE, cells, sample)
    if isinstance(cells, np.ndarray):
        kind, reason = _array_kind(cells)
        field = as_kind(replace(field, reason=reason), kind, cells, sample)
    else:
        field = _from_levels(field, cells, sample, from_text, date_order)
    is_target_kind = field.kind in (Kind.NUMBER, Kind.VECTOR, Kind.CATEGORY)
    if field.label and not is_target_kind:
        return Field(field.name, Kind.CATEGORY, "labels", label=True)
    return field


def as_kind(field: Field, kind: Kind, cells: Column, sample: Sample) -> Field:
    """The field with this kind, and with how the cells write it."""
    field = replace(field, kind=kind)
    if isinstance(cells, np.ndarray):
        if kind is Kind.DATE and (zone := raw.zone_of(cells)):
            return replace(field, zones=(zone,))
        if kind is Kind.NUMBER:
            return replace(field, unit="s" if cells.dtype.kind == "m" else "", scale=1)
    return PARSERS[kind].fit(field, sample)


def with_words(field: Field, cells: Column) -> Field | None:
    """The field with a place for the words among its numbers or dates. None if they cannot be words."""
    if isinstance(cells, np.ndarray) or field.kind not in (Kind.NUMBER, Kind.DATE, Kind.TIME):
        return None
    strays = [level for level in cells.levels if not PARSERS[field.kind].fits(level, field)]
    words = dict.fromkeys(word_of(level, field)[0] for level in strays if can_be_word(level, field))
    has_values = len(strays) < sum(not is_missing(level) for level in cells.levels)
    has_values = has_values or any(is_qualified(level, field) for level in strays)
    # Among a target's few values, a word is more likely a mistyped class.
    if not (words and has_values) or len(words) > _MOST_WORDS or (field.label and len(cells.levels) <= _MANY):
        return None
    return replace(field, split=Split.WORDS, words=tuple(dict.fromkeys([*field.words, *words])))


def _are_counted_dates(field: Field, cells: Column, sample: Sample) -> bool:
    if field.label or (isinstance(cells, np.ndarray) and (cells.ndim == 2 or cells.dtype.kind not in "fiu")):
        return False
    numbers = [float(cell) for cell in sample if _COUNT.fullmatch(str(cell))]
    return len(numbers) >= 0.95 * len(sample) and bool(counted.find_form(field.name, numbers, asked=False))


def _array_kind(array: NDArray[Any]) -> tuple[Kind, str]:
    if array.ndim == 2:
        return Kind.VECTOR, ""
    if has_long_integers(array):
        return Kind.CATEGORY, "codes"
    if array.dtype.kind == "m" and ((days := array / np.timedelta64(1, "D")) < 0).any() | (days >= 1).any():
        return Kind.NUMBER, ""
    return next(kind for kind, parser in PARSERS.items() if array.dtype.kind in parser.arrays), ""


def _from_levels(
    field: Field, cells: Categories, sample: Sample, from_text: bool, date_order: Notation | None
) -> Field:
    def category(reason: str) -> Field:
        return as_kind(replace(field, reason=reason), Kind.CATEGORY, cells, sample)

    if not sample:
        has_text = any(str(level).strip() for level in cells.levels)
        return category("labels") if has_text else replace(field, kind=Kind.NUMBER)
    if all(str(level).strip().lower() in BOOLEAN_WORDS for level in sample):
        return replace(field, kind=Kind.BOOLEAN)
    if any(map(is_code, cells.levels)) and not any(map(_has_fraction, cells.levels)):
        return category("codes")
    if field.label and _are_labels(sample, from_text):
        return category("labels")
    if field.name and not field.label and (lists := fit_lists(field, sample)):
        return lists
    glimpse = list(sample)[:: len(sample) // _GLIMPSE + 1]
    best: tuple[int, Field, dict[Label, int]] | None = None
    for kind in INFERRED:
        start = replace(field, notation=date_order or field.notation) if kind is Kind.DATE else field
        if not any(_resembles(kind, cell, date_order) for cell in glimpse):
            continue
        candidate = as_kind(start, kind, cells, sample)
        strays = {cell: rows for cell, rows in sample.items() if not PARSERS[kind].fits(cell, candidate)}
        if not strays:
            return candidate
        if best is None or sum(strays.values()) < best[0]:
            best = sum(strays.values()), candidate, strays
    if best is None:
        return category("labels")
    _, candidate, strays = best
    if candidate.kind is Kind.NUMBER and 4 * len(strays) < 3 * len(sample) and _are_codes(strays, sample):
        return category("codes")
    return candidate if _are_few(candidate, strays, sample) else category("labels")


def _resembles(kind: Kind, cell: Label, date_order: Notation | None) -> bool:
    """Whether the cell could be of this kind, however its column turns out to be written."""
    parser = PARSERS[kind]
    if not (parser.notations and isinstance(cell, str)):
        return parser.fits(cell, Field("", kind))
    notations = [date_order] if date_order and kind is Kind.DATE else parser.notations
    return any(parser.reading(cell.strip(), notation) for notation in notations)


def _are_few(field: Field, strays: Sample, sample: Sample) -> bool:
    """Whether the cells that do not fit a field leave it a column of that kind."""
    rows, fitting = sum(strays.values()), len(sample) - sum(not is_qualified(cell, field) for cell in strays)
    share = rows / sum(sample.values())
    # Many numbers beside a few words are measurements, while 1, 2, 3 and "4+" are levels.
    words = {word_of(cell, field)[0] for cell in strays}
    measured = fitting >= max(_MANY, 4 * len(words)) and all(can_be_word(cell, field) for cell in strays)
    return share <= 0.05 or (measured and not (field.label and share >= 0.5)) or (rows == 1 and share < 0.5)


def _are_codes(strays: Sample, sample: Sample) -> bool:
    """V58 beside 428 shows that both are codes. One such cell alone may be a typing slip."""
    codes = {cell: match for cell in strays if (match := _CODE.fullmatch(str(cell).strip()))}
    lettered = sum(strays[cell] for cell, match in codes.items() if match[1])
    return len(codes) >= 3 or (lettered > 1 and (len(codes) > 1 or not any(map(_has_fraction, sample))))


def _are_labels(levels: Collection[Label], from_text: bool) -> bool:
    """Whether a target's values are classes, though they could be read as numbers: "1" in JSON, or "2nd"."""
    if not from_text and all(isinstance(x, str) and x.strip().removeprefix("-").isdecimal() for x in levels):
        return True
    lettered = [_OWN_UNIT.fullmatch(str(x).strip()) for x in levels if not _is_plain(x)]
    units = {match[1] if match else "" for match in lettered}
    return len(levels) <= _MANY and 2 * len(lettered) > len(levels) and (len(units) > 1 or "" in units)


def _is_plain(level: Label) -> bool:
    return not isinstance(level, str) or bool(re.fullmatch(r"[-+\d.,\s]+([eE][-+]?\d+)?", level))


def _has_fraction(level: Label) -> bool:
    return isinstance(level, float) or bool(re.fullmatch(r"\s*-?\d*[.,]\d+\s*", str(level)))
