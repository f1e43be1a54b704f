"""Categories: any text, number or code, kept as a label."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from neurond_server.tables import raw
from neurond_server.tables.parsing.parser import Parser, Sample
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import EXACT, Categories, Column, Label
from nn_core.data.vocabulary import NULL_WORDS
from nn_core.errors import listed

_MOST_GAPS = 0.1  # a commoner NA may well be a class, such as North America
_WHOLE = re.compile(r"([0-9]+)(?:\.0+)?")


class CategoryParser(Parser):
    complaint = "is too large for a JSON number to keep its digits; send it as a string"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> Label | None:
        level = category(cell, field.notation is not None)
        if field.label and level in field.words:
            return None
        if field.digits and (code := _WHOLE.fullmatch(str(level))):
            padded = code[1].lstrip("0").zfill(field.digits)
            return level if padded == code[1] else padded
        return level

    def fit(self, field: Field, sample: Sample) -> Field:
        """Spreadsheets drop the zero of 02134. It can be put back unless the column tells 1 from 01."""
        codes = {code[1] for cell in sample if (code := _WHOLE.fullmatch(str(cell).strip()))}
        lengths = {len(code) for code in codes if code[0] == "0" and len(code) > 1}
        digits = max(lengths, default=1)
        distinct = len({code.lstrip("0") for code in codes}) == len(codes)
        safe = codes and distinct and not field.label
        return replace(field, digits=digits if safe else 0)

    def describe(self, field: Field) -> str:
        return f"{listed(field.words)} read as missing" if field.label and field.words else ""

    def inherit(self, field: Field, before: Field) -> Field:
        return replace(field, digits=field.digits and (before.digits or field.digits))

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        if isinstance(cells, np.ndarray) and raw.zone_of(cells):  # its levels are spelled in UTC
            return raw.distinct(cells.view("M8[us]"))
        if not (field.label or field.digits or field.notation) and raw.are_texts(cells):
            coded = Categories.of(cells) if isinstance(cells, list) else raw.distinct(cells)
            return coded if _are_tidy(coded.levels) else None
        return None

    def column(self, values: list[Any]) -> Column:
        return Categories.of(values)


def _are_tidy(texts: Sequence[Any]) -> bool:
    """Whether `category` would leave them all as they are."""
    trimmed = list(map(str.strip, texts))
    return trimmed == texts and all(trimmed) and unicodedata.is_normalized("NFC", "\n".join(trimmed))


def gap_words(labels: Column) -> tuple[str, ...]:
    """Words such as NA that mark a target's missing labels: beside two classes, in under a tenth of rows."""
    if not isinstance(labels, Categories):
        return ()
    levels = [str(level).strip() for level in labels.levels]
    words = {level for level in levels if level.lower() in NULL_WORDS}
    if not words or len({level.casefold() for level in set(levels) - words - {""}}) != 2:
        return ()
    marked = np.array([*(level in words for level in levels), False])[labels.codes]
    return tuple(sorted(words)) if marked.mean() < _MOST_GAPS else ()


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
