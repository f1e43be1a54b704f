"""What a model remembers of its training table, and how a name finds its column."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import Self

import msgspec

from neurond.protocol.keys import fold
from nn_core.data.columns import Kind
from nn_core.errors import InputError, listed, quoted


class Notation(StrEnum):
    """What decides the meaning of 1,234 or of 01/02/2024."""

    POINT = "decimal points"
    COMMA = "decimal commas"
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"
    # These two are never inferred, only asked for.
    ALWAYS_MONTH_FIRST = "always month first"  # in 01.02.2024 too
    YEAR_FIRST = "year first"


class Split(StrEnum):
    """How one column of a table becomes several inputs of a model."""

    WORDS = "words"  # numbers or dates, and a category for the words among them
    TAGS = "tags"  # a list's length, and 1 or 0 for each common word
    SUMMARY = "summary"  # the SUMMARIES of a list of numbers


LIST_SPLITS = (Split.TAGS, Split.SUMMARY)
SUMMARIES = ("count", "mean", "min", "max", "last")
DEFAULT_CENTURY = 1969
UNNAMED_AS = "input"  # what a bare matrix is called where a column must have a name


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one column is read. Model files store it, so the meaning of a default must never change."""

    name: str
    kind: Kind
    reason: str = ""  # why it is read so, in a few words for the user
    width: int = 1  # of a vector
    label: bool = False  # a target column
    empty: bool = False  # it held no values, so its kind is only a placeholder
    notation: Notation | None = None  # breaks ties in later files
    unit: str = ""  # of its numbers, such as "kg", "$" or "%"; of its dates, such as "yyyymmdd"
    scale: float | None = None  # 0.01 if it was written like 5%, 1e6 if like 7M, else 1; None if not known
    span: tuple[float, float] | None = None  # its lowest and highest value in training
    zones: tuple[str, ...] | None = None  # the time zones that its clock may be in; None converts to UTC
    century: int = DEFAULT_CENTURY  # the first year that two digits can mean; 0 if there is no telling
    digits: int = 0  # its whole-number codes are padded with zeros to this length
    split: Split | None = None
    words: tuple[str, ...] = ()  # its tags, the words among its numbers, or those for a missing label

    @property
    def outputs(self) -> list[str]:
        """The names of the columns that it gives the model."""
        if self.split is Split.TAGS:
            return [f"{self.name} (count)", *(f"{self.name}: {tag}" for tag in self.words)]
        if self.split is Split.SUMMARY:
            return [f"{self.name} ({summary})" for summary in SUMMARIES]
        return [self.name, f"{self.name} (word)"] if self.split and not self.label else [self.name]


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    fields: tuple[Field, ...]
    separator: str = ""  # of the training file, if it had one
    encoding: str = ""  # that training was told of, which is tried for later files that are not Unicode
    sheet: str = ""  # that training was told of, which is preferred in later workbooks

    def sources(self, outputs: Iterable[str]) -> list[str]:
        """The table's columns behind these columns of a model, each once."""
        owners = {output: field.name for field in self.fields for output in field.outputs}
        return list(dict.fromkeys(owners.get(output, output) for output in outputs))

    def find(self, name: str, field: str = "") -> str:
        """Return the schema's spelling of a name or index that the user typed."""
        return find(name, [known.name for known in self.fields], field)

    def ordered(self, names: Sequence[str]) -> Self:
        """With these columns first, in this order."""
        places = {name: index for index, name in enumerate(names)}
        fields = sorted(self.fields, key=lambda field: places.get(field.name, len(places)))
        return msgspec.structs.replace(self, fields=tuple(fields))


def find(name: str, names: list[str], field: str = "") -> str:
    """Pick from `names` by spelling, else by index."""
    if name in names:
        return name
    if (found := Spellings(names).get(name, field)) is not None:
        return found
    if re.fullmatch(r"-?\d{1,9}", name.strip()) and -len(names) <= int(name) < len(names):
        return names[int(name)]
    guess = f" (did you mean {quoted(near)}?)" if (near := closest(name, names, 0.6)) else ""
    raise InputError(f"there is no column {quoted(name)}{guess}; the columns are {listed(names)}", field)


def closest(name: str, names: Iterable[str], likeness: float = 0.65) -> str | None:
    """The one of `names` that `name` may be a misspelling of."""
    folded = {fold(known): known for known in names}
    found = difflib.get_close_matches(fold(name)[:200], folded, n=1, cutoff=likeness)
    return folded[found[0]] if found else None


class Spellings:
    """Column names, looked up without regard to case or stray spaces."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = {}
        for name in names:
            self._names.setdefault(fold(name), []).append(name)

    def get(self, name: str, field: str = "") -> str | None:
        matches = self._names.get(fold(name), [])
        if len(matches) > 1:
            raise InputError(
                f"column {quoted(name)} could be any of {listed(matches)}; spell it exactly", field
            )
        return matches[0] if matches else None


def match(wanted: Collection[str], given: Collection[str]) -> dict[str, str]:
    """Pair wanted names with given ones. Exact spellings pair first, and no name is used twice."""
    pairs = {name: name for name in wanted if name in given}
    spare = Spellings(name for name in given if name not in pairs)
    unpaired = [name for name in wanted if name not in pairs]
    rivals = Spellings(unpaired)
    for name in unpaired:
        if (found := spare.get(name)) is not None:
            rivals.get(found)  # refuses a column that two names could claim
            pairs[name] = found
    return pairs
