"""Typed columns: the form in which a table reaches a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Label: TypeAlias = str | int | float | bool

# The name of the one column in a table that came as a bare array.
UNNAMED = ""


class Kind(StrEnum):
    """How a column is read. Each comment gives the column's form and its missing value."""

    NUMBER = "number"  # (rows,) of any numeric type; NaN
    BOOLEAN = "boolean"  # (rows,) of 1 and 0, in any numeric type; NaN
    CATEGORY = "category"  # Categories; code -1
    DATE = "date"  # (rows,) datetime64, with or without a time of day; NaT
    TIME = "time"  # (rows,) timedelta64 since midnight; NaT
    VECTOR = "vector"  # (rows, width) of any numeric type; NaN
    IGNORED = "ignored"


@dataclass(frozen=True)
class Categories:
    """A column of labels, held as indices into its levels so that each is looked at once.

    Levels are spelled as they were given. The model decides which spellings mean the same.
    """

    codes: NDArray[np.int32]
    levels: Sequence[Label]

    @classmethod
    def of(cls, values: Iterable[Label | None]) -> Self:
        """Collect plain Python values, of which None and NaN are missing."""
        seen: dict[tuple[Label, bool], int] = {}  # True == 1, so the key tells them apart
        codes = [
            -1
            if value is None or value != value
            else seen.setdefault((value, isinstance(value, bool)), len(seen))
            for value in values
        ]
        return cls(np.array(codes, np.int32), [level for level, _ in seen])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.codes[rows], self.levels)


Column: TypeAlias = NDArray[Any] | Categories
Table: TypeAlias = Mapping[str, Column]
