"""Choose a column's kind from all of its cells."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.parsing.booleans import BOOLEAN_WORDS
from neurond_server.tables.parsing.convert import PARSERS
from neurond_server.tables.raw import EXACT
from neurond_server.tables.schema import Field
from nn_core.data.columns import Categories, Column, Kind, Label

_SAMPLE = 2000  # distinct values; converting the column checks the rest


def infer(field: Field, cells: Column, from_text: bool) -> Field:
    """Fill in the kind and the reason. A column with a few stray cells gets the kind that they fail."""
    if isinstance(cells, np.ndarray):
        kind, reason = _array_kind(cells)
    else:
        field = replace(field, unit=_unit(cells.levels))
        kind, reason = _level_kind(field, cells, from_text)
    if field.label and kind not in (Kind.NUMBER, Kind.VECTOR, Kind.CATEGORY):
        kind, reason = Kind.CATEGORY, "labels"
    return replace(field, kind=kind, reason=reason, unit=field.unit if kind is Kind.NUMBER else "")


def fits(field: Field, cell: object) -> bool:
    """Whether a cell has a reading of the field's kind, in any notation."""
    return PARSERS[field.kind].fits(cell, field)


def has_long_integers(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) > EXACT


def _array_kind(array: NDArray[Any]) -> tuple[Kind, str]:
    if array.ndim == 2:
        return Kind.VECTOR, ""
    if has_long_integers(array):
        return Kind.CATEGORY, "codes"
    if (
        array.dtype.kind == "m"
        and ((array < np.timedelta64(0, "D")) | (array >= np.timedelta64(1, "D"))).any()
    ):
        return Kind.NUMBER, "seconds"
    return next(kind for kind, parser in PARSERS.items() if array.dtype.kind in parser.arrays), ""


def _level_kind(field: Field, cells: Categories, from_text: bool) -> tuple[Kind, str]:
    counts = np.bincount(cells.codes + 1)[1:].tolist()
    present = [
        (level, rows) for level, rows in zip(cells.levels, counts, strict=True) if not rules.is_missing(level)
    ]
    levels = [level for level, _ in present]
    if not levels:
        return (
            (Kind.CATEGORY, "text")
            if any(str(level).strip() for level in cells.levels)
            else (Kind.NUMBER, "")
        )
    if all(str(level).strip().lower() in BOOLEAN_WORDS for level in levels):
        return Kind.BOOLEAN, ""
    if any(map(rules.is_code, levels)) and not any(map(_has_fraction, levels)):
        return Kind.CATEGORY, "codes"
    if field.label and not from_text and all(isinstance(level, str) and _is_whole(level) for level in levels):
        return Kind.CATEGORY, "labels"
    sample = present[:: len(present) // _SAMPLE + 1]
    kind = next((kind for kind in PARSERS if _mostly(replace(field, kind=kind), sample)), Kind.CATEGORY)
    return kind, "text" if kind is Kind.CATEGORY else ""


def _mostly(field: Field, levels: list[tuple[Label, int]]) -> bool:
    """Whether the cells that do not fit the field are few enough to be mistakes."""
    strays = [rows for level, rows in levels if not fits(field, level)]
    share = sum(strays) / sum(rows for _, rows in levels)
    # Many numbers beside a word or two are measurements, while 1, 2, 3 and "4+" are levels.
    measured = len(strays) <= 3 and len(levels) > 20
    return share <= 0.05 or (share < 0.5 and (measured or sum(strays) == 1))


def _is_whole(text: str) -> bool:
    return text.strip().removeprefix("-").isdecimal()


def _has_fraction(level: Label) -> bool:
    return isinstance(level, float) or bool(re.fullmatch(r"\s*-?\d*[.,]\d+\s*", str(level)))


def _unit(levels: Sequence[Label]) -> str:
    """The word that follows every number, as in "12 kg" and "7.5 kg"."""
    units = set()
    for level in levels[:_SAMPLE]:
        if not rules.is_missing(level):
            if not (amount := re.fullmatch(r"-?\d[\d.,]*\s([^\W\d][\w/]{0,9}|°[CF])", str(level).strip())):
                return ""
            units.add(amount[1])
    return units.pop() if len(units) == 1 and len(levels) > 2 else ""
