"""Rules that every kind of column shares: missing values, codes, and cells with two readings."""

from collections.abc import Callable
from typing import TypeVar

from neurond_server.tables.schema import Notation
from nn_core.data.columns import EXACT
from nn_core.data.vocabulary import MISSING_WORDS

T = TypeVar("T")

# A cell of nothing else, such as *** or ..., is missing.
_PLACEHOLDER_MARKS = "*.-_?#:…\N{EN DASH}\N{EM DASH}"


class AmbiguousError(ValueError):
    """A cell has two readings, and no notation was given to choose between them."""


def is_missing(cell: object) -> bool:
    if not isinstance(cell, str):
        return cell is None or cell != cell
    text = cell.strip()
    return text.lower() in MISSING_WORDS or not text.strip(_PLACEHOLDER_MARKS)


def is_code(cell: object) -> bool:
    """Whether reading an integer as a number would lose digits: leading zeros, or too many."""
    if not isinstance(cell, str):
        return isinstance(cell, int) and abs(cell) > EXACT
    text = cell.strip()
    digits = text.removeprefix("-")
    if len(digits) < 2 or not digits.isdecimal():
        return False
    return text[0] == "0" or len(digits) > 16 or int(digits) > EXACT


def only_reading(read: Callable[[str, Notation], T | None], text: str, *notations: Notation) -> T:
    """The one reading that `text` has under any of the notations."""
    readings = {reading for notation in notations if (reading := read(text, notation)) is not None}
    if len(readings) != 1:
        raise AmbiguousError if readings else ValueError
    return readings.pop()
