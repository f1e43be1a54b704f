"""What every kind of column provides, with the behaviour of a column of plain numbers as the default."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Column, Kind, Label, kind_of
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import InputError, quoted
from nn_core.features.profile import ColumnProfile
from nn_core.features.terms import Terms
from nn_core.kernels import readings


class Unusable(NamedTuple):
    """Why a column has nothing to learn from."""

    reason: str


class Feature(msgspec.Struct, frozen=True, omit_defaults=True, dict=True, tag_field="kind"):
    """A column that a model reads, with what training learned of it. The model file stores its fields.

    A feature fills any of three sorts of slot in an encoded row: numbers, which the encoder scales; codes,
    each of which picks a row of an embedding table; and, if it has `terms`, the index of a bag of them.
    """

    kind: ClassVar[Kind]
    takes_cells: ClassVar[bool] = False  # whether a `RowEncoder` can take its value as a Python scalar
    follows_clock: ClassVar[bool] = False  # whether rows that arrive together are bound to have like values

    name: str
    width: int = 1  # values in a cell
    terms: Terms | None = None
    direction: int = 0  # 1 if the model's answer never falls as it rises, and -1 if it never rises
    gap_words: bool = False  # whether a label among the GAP_WORDS, such as NA, is a missing value

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        """Learn how to encode a training column. A `forced` one is never taken for an id."""
        return without_variation(np.asarray(column)) or cls(name, np.asarray(column[:1]).size)

    @property
    def has_unit(self) -> bool:
        """Whether it is one quantity, whose scale a change of unit would alter."""
        return False

    @property
    def use(self) -> str:
        """How training chose to read it, in a few words, where its kind leaves a choice."""
        return {1: "increasing", -1: "decreasing"}.get(self.direction, "")

    def checked(self, column: Column) -> Column:
        """The column in the form that `to_numbers` and `to_codes` take. Raises InputError if it has none."""
        if isinstance(column, Categories) and column.are_numbers:
            column = column.as_numbers()
        if isinstance(column, Categories) or column.dtype.kind in "Mm":
            raise self._wrong_kind(column)
        return self._with_right_width(column)

    @property
    def numbers(self) -> int:
        """How many number slots it fills."""
        return self.width

    @property
    def rounding(self) -> tuple[float, ...]:
        """For each of its numbers, how far apart the arithmetic of `to_numbers` may leave equal values."""
        return (0.0,) * self.numbers

    def to_numbers(self, column: Column) -> NDArray[Any]:
        """Its unscaled numbers as (rows, numbers), with NaN where one is missing."""
        return np.asarray(column).reshape(len(column), self.width)

    @property
    def code_sizes(self) -> tuple[int, ...]:
        """For each code slot that it fills, how many different codes there are."""
        return ()

    def to_codes(self, column: Column) -> tuple[NDArray[Any], int]:
        """Its codes as (rows, code slots), and how many cells hold a value that training never saw."""
        return np.empty((len(column), 0)), 0

    def cell_to_code(self, cell: Label | None) -> tuple[float, bool]:
        """`to_codes` for a single cell, where it `takes_cells` and fills a code slot."""
        raise NotImplementedError

    @property
    def known_cells(self) -> Sequence[Label]:
        """The cells that have a code of their own, the commonest first if it knows which those are."""
        return ()

    @property
    def vocabularies(self) -> tuple[Vocabulary, ...]:
        """The look-up tables that encoding needs. They are built when first asked for."""
        return ()

    @property
    def known_values(self) -> tuple[str, ...]:
        """The texts from training that it stores."""
        return ()

    @property
    def reading(self) -> int:
        """What its profile counts: one of the sorts in `kernels/readings.py`."""
        if self.numbers:
            return readings.SIZE if self.width > 1 else readings.NUMBER
        return readings.CODE if self.code_sizes else readings.TERMS

    @property
    def reading_codes(self) -> int:
        """How many codes its reading may be, or 0 if that is a quantity."""
        return self.code_sizes[0] if self.reading == readings.CODE else 0

    @property
    def missing_code(self) -> int:
        """The code of a missing value, or -1 if it has none."""
        return -1

    def code_text(self, code: int) -> str:
        """The value that a code stands for."""
        return str(code)

    def reading_text(self, reading: float) -> str:
        """A quantity from its profile, as a person would write it."""
        return f"{reading:,.0f}" if 1000 <= abs(reading) < 1e15 else f"{reading:.4g}"

    def range_text(self, low: float | None, high: float | None) -> str:
        """The quantities between two edges of its profile, of which either may be open."""
        if low is None:
            return "present" if high is None else f"below {self.reading_text(high)}"
        start = self.reading_text(low)
        return f"above {start}" if high is None else f"from {start} to {self.reading_text(high)}"

    def moves_on(self, readings: NDArray[np.float64], rows: int) -> bool:
        """Whether later values are bound to be higher, judging by a sample, in order, of `rows` rows."""
        return False

    def usual_range(self, profile: ColumnProfile) -> tuple[float, float]:
        """The readings beyond which one is far outside training's."""
        return (-np.inf, np.inf) if self.reading == readings.TERMS else profile.usual_range

    def assumed_profile(self, has_indicator: bool) -> ColumnProfile:
        """Empty bins, for a model with no profile. `missing` is 0 only if training surely saw none."""
        gappy = has_indicator or self.missing_code >= 0 or self.reading == readings.TERMS
        return ColumnProfile((0, 0) if self.reading_codes else (0,), int(gappy))

    def _with_right_width(self, column: NDArray[Any]) -> NDArray[Any]:
        width = column.shape[1] if column.ndim == 2 else 1
        if width != self.width:
            raise InputError(f"{self._subject} must hold {self.width:,} numbers, not {width:,}")
        return column

    def _wrong_kind(self, column: Column) -> InputError:
        return InputError(f"{self._subject} must be a {self.kind}, not a {kind_of(column)}")

    @property
    def _subject(self) -> str:
        return f"column {quoted(self.name)}" if self.name else "each row"


def without_variation(values: NDArray[Any]) -> Unusable | None:
    """Says so if the numbers are all missing or all the same. Being missing only sometimes is variation."""
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(lowest).all():
        return Unusable("empty")
    if not (lowest < highest).any() and not np.isnan(values).any():
        return Unusable("constant")
    return None
