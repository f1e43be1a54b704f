"""The interface that each kind of column implements to read its cells."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from neurond_server.tables.parsing.cells import AmbiguousError
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import UNNAMED, Column, Label
from nn_core.errors import InputError, quoted

# What a parser may raise. JSON integers can overflow a float, and JSON text can nest without end.
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)

Sample: TypeAlias = Mapping[Label, int]  # some of a column's distinct values, with the rows that hold each


class Parser(ABC):
    """Reads the cells of one kind of column."""

    dtype: ClassVar[str] = "float64"  # of the finished column
    arrays: ClassVar[str] = ""  # the NumPy dtype kinds that are inferred to be this kind of column
    complaint: ClassVar[str]  # follows a refused cell in the error; {} stands for the notation
    notations: ClassVar[tuple[Notation, ...]] = ()  # two ways to write this kind that can be confused
    ambiguity: ClassVar[str] = ""  # follows a cell that reads differently in the two

    @abstractmethod
    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> Any:
        """The value of one cell, which is text or a JSON value. Raises one of REFUSALS if it has none."""

    def column(self, values: list[Any]) -> Column:
        """Collect parsed values."""
        return np.array(values, self.dtype)

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        """Convert without visiting each cell. None means that the cells must be parsed one by one."""
        return None

    def fits(self, cell: object, field: Field) -> bool:
        """Whether a cell can be read in some notation. Inference counts the cells that fit each kind."""
        try:
            self(cell, field, None)
        except REFUSALS as refusal:
            return isinstance(refusal, AmbiguousError)
        return True

    def witnesses(self, cells: Cells) -> list[str]:
        """The cells that might show which of the two notations a column uses."""
        return []

    def reading(self, text: str, notation: Notation) -> object:
        """What a witness says in one notation, or None if it cannot be written so."""
        return None

    def fit(self, field: Field, sample: Sample) -> Field:
        """Add how a training column is written, such as its unit, before it is converted."""
        return field

    def inherit(self, field: Field, before: Field) -> Field:
        """Keep from the last training's field whatever the model's callers rely on."""
        return field

    def remember(self, field: Field, column: Column) -> Field:
        """Add what the converted training column shows, such as its range."""
        return field

    def describe(self, field: Field) -> str:
        """A few words for the column table on how it is written."""
        return ""


def cell_error(field: Field, row: int, cell: object, complaint: str) -> InputError:
    """The error for a cell, given its row's index."""
    column = "" if field.name == UNNAMED else f", column {quoted(field.name)}"
    return InputError(f"row {row + 1}{column}: {quoted(cell)} {complaint}")
