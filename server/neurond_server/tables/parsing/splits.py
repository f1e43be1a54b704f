"""Columns that give a model several inputs: numbers mixed with words, lists of tags, and ragged lists."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import replace

from neurond.protocol.keys import fold
from neurond_server.tables import limits, raw
from neurond_server.tables.parsing.amounts import any_amount, read_amount, unqualified
from neurond_server.tables.parsing.cells import is_missing, only_reading
from neurond_server.tables.parsing.convert import PARSERS, convert, parse_cells
from neurond_server.tables.parsing.lists import structure
from neurond_server.tables.parsing.parser import REFUSALS, Sample
from neurond_server.tables.parsing.vectors import vector
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import LIST_SPLITS, SUMMARIES, Field, Notation, Split
from nn_core.data.columns import Categories, Column, Kind
from nn_core.errors import CellError, listed

_MOST_TAGS = 100
_LONGEST_TAG = 60
_DIGIT = re.compile(r"\d")


def read_columns(
    cells: Cells, field: Field, notation: Notation | None = None, first_row: int = 0
) -> dict[str, Column]:
    """Every column that the field gives the model, by name."""
    if not field.split:
        return {field.name: convert(cells, field, notation, first_row)}
    if field.split in LIST_SPLITS and isinstance(cells, np.ndarray) and cells.ndim == 2:
        # Lists of one length come packed as a matrix, in which a missing list is a row of gaps.
        gaps = (cells != cells).all(axis=1)
        cells = [None if gap else row for gap, row in zip(gaps, raw.values(cells), strict=True)]
    return dict(zip(field.outputs, _SPLITTERS[field.split](cells, field, notation, first_row), strict=False))


def fits_split(field: Field, cell: object) -> bool:
    """Whether a cell can be read, in some notation, by a field that may be split."""
    if field.split in LIST_SPLITS:
        return isinstance(structure(cell), list)
    return PARSERS[field.kind].fits(cell, field) or word_of(cell, field)[0] in field.words


# Numbers or dates, with words among them


def word_of(cell: object, field: Field) -> tuple[str, str]:
    """The word in a cell that does not fit its field, and the text of the number beside it, if any."""
    text = unicodedata.normalize("NFC", str(cell).strip())
    if field.kind is Kind.NUMBER and not field.label and len(text) < 100:
        if (qualified := unqualified(text))[0]:
            return qualified
        if (amount := any_amount(text)) and amount.unit():
            return amount.unit(), text
    return text, ""


def is_qualified(cell: object, field: Field) -> bool:
    """Whether it is a number of the field with a qualifier, such as 28,000+."""
    qualifier, number = unqualified(str(cell).strip())
    return (
        bool(qualifier)
        and field.kind is Kind.NUMBER
        and not field.label
        and PARSERS[field.kind].fits(number, field)
    )


def can_be_word(cell: object, field: Field) -> bool:
    """Among dates and targets, text with digits is a mistake that the user should correct."""
    lenient = field.kind is Kind.NUMBER and not field.label
    return isinstance(cell, str) and (lenient or not _DIGIT.search(cell))


def _value_and_word(cell: Any, field: Field, notation: Notation | None) -> tuple[Any, str | None]:
    parser = PARSERS[field.kind]
    try:
        return parser(cell, field, notation), None
    except REFUSALS:
        word, number = word_of(cell, field)
        # A new word is an unknown category, but a number in a new spelling must not pass for one.
        is_new_number = _DIGIT.search(str(cell)) and word not in field.words
        if not isinstance(cell, str) or is_new_number or parser.fits(cell, field):
            raise
    if number and not parser.fits(number, field):  # in a unit that does not convert to the column's
        return only_reading(read_amount, number, *([notation] if notation else parser.notations)).value, word
    return parser(number or None, field, notation), word


def _split_words(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> list[Column]:
    if isinstance(cells, np.ndarray):
        return [convert(cells, field, notation, first_row), Categories(np.full(len(cells), -1, np.int32), [])]
    pairs, codes = parse_cells(cells, _value_and_word, field, notation, first_row)
    values = PARSERS[field.kind].column([value for value, _ in pairs])
    return [values[codes], Categories.of(word for _, word in pairs)[codes]]


# Lists


def fit_lists(field: Field, sample: Sample) -> Field | None:
    """How to read a column of lists that are not one vector's rows."""
    lists = []
    for level, rows in sample.items():
        if level == "{}":  # an empty object, or PostgreSQL's empty array
            continue
        if not isinstance(items := structure(level), list):
            return None
        lists.append((items, rows))
    if not lists:
        return None
    lengths, tags = Counter[int](), Counter[str]()
    if all(item is None or isinstance(item, int | float) for items, _ in lists for item in items):
        for items, rows in lists:
            lengths[len(items)] += rows
        length, rows = lengths.most_common(1)[0]
        # Among long lists of one length, such as embeddings, the few others are mistakes.
        if length and (len(lengths) == 1 or (length >= 8 and rows >= 0.95 * lengths.total())):
            return None
        return replace(field, kind=Kind.NUMBER, split=Split.SUMMARY)
    for items, rows in lists:
        tags.update(dict.fromkeys(_tags(items), rows))
    ranked = sorted((-rows, tag) for tag, rows in tags.items() if rows > 1 or len(tags) <= _MOST_TAGS)
    words = sorted(tag for _, tag in ranked[:_MOST_TAGS])
    return replace(field, kind=Kind.CATEGORY, split=Split.TAGS, words=tuple(words))


def _tags(items: list[Any]) -> set[str]:
    """A list's words. An object in the list gives one tag for each of its texts, such as "name=Drama"."""
    texts = raw.texts([item for item in items if not isinstance(item, list | dict)])
    objects = (item for item in items if isinstance(item, dict))
    texts += [f"{key}={text}" for item in objects for key, text in item.items() if isinstance(text, str)]
    return {fold(text) for text in texts if text.strip() and len(text) <= _LONGEST_TAG}


def _items(cell: Any) -> list[Any] | None:
    items = structure(cell)
    if isinstance(items, list) or items == {}:  # PostgreSQL's empty array
        return list(items)
    if is_missing(cell):
        return None
    raise CellError('is not a list; write it like ["a", "b"] or [1, 2]')


def _split_tags(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> list[Column]:
    limits.check_bytes(len(cells) * len(field.words))
    lists, codes = parse_cells(cells, lambda cell, *_: _items(cell), field, notation, first_row)
    counts = np.array([math.nan if items is None else len(items) for items in lists])
    places = {tag: place for place, tag in enumerate(field.words)}
    present = np.zeros((len(places), len(lists)), np.uint8)
    for index, items in enumerate(lists):
        present[[places[tag] for tag in _tags(items or []) if tag in places], index] = 1
    return [counts[codes], *present[:, codes]]


def _summary(cell: Any, *_: object) -> list[float]:
    if (items := _items(cell)) is None:
        return [math.nan] * len(SUMMARIES)
    numbers = [float(item) for item in vector(items) or () if not is_missing(item)]
    if any(map(math.isinf, numbers)):
        raise ValueError
    numbers = numbers or [math.nan]
    return [len(items), fmean(numbers), min(numbers), max(numbers), numbers[-1]]


def _split_summary(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> list[Column]:
    rows, codes = parse_cells(cells, _summary, field, notation, first_row)
    return list(np.array(rows, float).reshape(-1, len(SUMMARIES)).T[:, codes])


_SPLITTERS: dict[Split, Callable[[Cells, Field, Notation | None, int], list[Column]]] = {
    Split.WORDS: _split_words,
    Split.TAGS: _split_tags,
    Split.SUMMARY: _split_summary,
}


def describe_split(field: Field, words: int) -> str:
    """A few words for the column table. `words` counts the cells that hold one."""
    if field.split is Split.TAGS:
        return f"lists, read as {len(field.words):,} tags and a count"
    if field.split is Split.SUMMARY:
        return f"lists of different lengths, read as their {', '.join(SUMMARIES)}"
    use = "read as missing" if field.label else "learned as categories"
    cells = f"{words:,} {'cell holds a word' if words == 1 else 'cells hold words'}"
    return f"{cells} ({listed(field.words, 3)}), {use}" if words else ""
