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


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Kind
    reason: str = ""  # why it is read so, in a few words for the user
    width: int = 1  # of a vector
    label: bool = False  # a target column
    empty: bool = False  # it held no values, so its kind is only a placeholder
    notation: Notation | None = None  # breaks ties in later files
    unit: str = ""  # written after its numbers, as in "12 kg"


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    fields: tuple[Field, ...]
    separator: str = ""  # of the training file, if it had one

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
    folded = {fold(known): known for known in names}
    closest = difflib.get_close_matches(fold(name)[:200], folded, n=1)
    guess = f" (did you mean {quoted(folded[closest[0]])}?)" if closest else ""
    raise InputError(f"there is no column {quoted(name)}{guess}; the columns are {listed(names)}", field)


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
