"""Rules that every kind of column shares: missing values, codes, and cells with two readings."""

from collections.abc import Callable
from typing import TypeVar

from neurond_server.tables.raw import EXACT
from neurond_server.tables.schema import Notation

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


def only_reading(read: Callable[[str, Notation], T | None], text: str, *notations: Notation) -> T:
    """The one reading that `text` has under any of the notations."""
    readings = {reading for notation in notations if (reading := read(text, notation)) is not None}
    if len(readings) != 1:
        raise AmbiguousError if readings else ValueError
    return readings.pop()
