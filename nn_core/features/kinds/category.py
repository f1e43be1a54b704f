"""Columns of labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Column, Kind, Label, as_categories
from nn_core.data.vocabulary import MISSING, UNKNOWN, Vocabulary, spelling
from nn_core.features.kinds.base import Feature, Unusable

MAX_LEVELS = 100_000

_MANY_LEVELS = 20  # with fewer, every value may occur once by chance


class CategoryFeature(Feature, frozen=True, tag=Kind.CATEGORY.value):
    """Fills one code slot: 0 for a value that training did not keep, and otherwise its level's index + 1."""

    kind: ClassVar[Kind] = Kind.CATEGORY
    takes_cells: ClassVar[bool] = True

    levels: tuple[str, ...] = ()  # the commonest first; a last "" stands for missing

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        column = as_categories(column)
        vocabulary = Vocabulary.of(column)
        missing, *counts = np.bincount(vocabulary.index(column) - MISSING, minlength=1).tolist()
        if len(counts) + bool(missing) < 2:
            return Unusable("constant" if counts else "empty")
        seen_once = counts.count(1)
        if not forced and len(counts) >= _MANY_LEVELS and seen_once > 0.5 * sum(counts):
            return Unusable("an id: most values occur once")
        # Among many levels, one seen once can only be memorised. Such rows train the unknown level.
        least = 1 if len(counts) < _MANY_LEVELS or seen_once == len(counts) else 2
        kept = (label for label, count in zip(vocabulary.labels, counts, strict=True) if count >= least)
        levels = tuple(map(spelling, kept))[:MAX_LEVELS]
        return cls(name, levels=(*levels, "") if missing else levels)

    def checked(self, column: Column) -> Column:
        return as_categories(column)

    @property
    def numbers(self) -> int:
        return 0

    @property
    def code_sizes(self) -> tuple[int, ...]:
        return (len(self.levels) + 1,)

    def to_codes(self, column: Column) -> tuple[NDArray[Any], int]:
        column = as_categories(column)
        found = [*map(self.vocabulary.find, column.levels), MISSING]
        codes = np.array(list(map(self._slot_value, found)), np.float32).take(column.codes)
        unknown = int((np.array(found)[column.codes] == UNKNOWN).sum()) if UNKNOWN in found else 0
        return codes[:, None], unknown

    def cell_to_code(self, cell: Label | None) -> tuple[float, bool]:
        index = MISSING if cell is None else self.vocabulary.find(cell)
        return self._slot_value(index), index == UNKNOWN

    @property
    def known_cells(self) -> Sequence[Label]:
        return self.levels

    def code(self, index: int) -> int:
        """The code for an index into the levels. A missing value is unknown if training saw none."""
        if index == MISSING and self.levels[-1] == "":
            return len(self.levels)
        return max(index + 1, 0)

    def _slot_value(self, index: int) -> float:
        """The code, or -0.0 for a missing value that has none, which the encoder does for numbers too."""
        return self.code(index) or (-0.0 if index == MISSING else 0.0)

    @property
    def missing_code(self) -> int:
        return self.code(MISSING) or -1

    def code_text(self, code: int) -> str:
        return self.levels[code - 1]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    @property
    def vocabularies(self) -> tuple[Vocabulary, ...]:
        return (self.vocabulary,)

    @property
    def known_values(self) -> tuple[str, ...]:
        return self.levels
