"""Vectors: lists of numbers, of the same length in every row."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurond_server.tables import limits, raw
from neurond_server.tables.parsing.cells import is_missing
from neurond_server.tables.parsing.lists import structure
from neurond_server.tables.parsing.numbers import finite
from neurond_server.tables.parsing.parser import REFUSALS, Parser, cell_error
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column
from nn_core.errors import InputError

_VECTOR_ITEMS = {float, int, bool, type(None)}


class VectorParser(Parser):
    complaint = "is not a list of numbers; write it like [0.1, 0.2]"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> list[Any] | None:
        return vector(cell)

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        return _matrix(cells, field, first_row)


def vector(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and isinstance(items := structure(cell), list):
        cell = items
    if isinstance(cell, list) and _VECTOR_ITEMS.issuperset(map(type, cell)):
        return cell
    if is_missing(cell):
        return None
    raise ValueError


def vector_width(cells: Sequence[object]) -> int | None:
    """The length of the first cell that is present, if that is a vector."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    with suppress(*REFUSALS):
        return len(vector(first) or ()) or None
    return None


def _matrix(cells: Cells, field: Field, first_row: int) -> NDArray[Any]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        matrix = cells if cells.ndim == 2 else cells[:, None]
        if cells.ndim == 1 and np.isnan(cells).all():  # nothing but gaps, which have no width
            return np.full((len(cells), field.width), np.nan)
        if matrix.shape[1] != field.width:
            raise wrong_width(field, first_row, matrix[:1].ravel(), matrix.shape[1])
        return finite(matrix, field, first_row)
    limits.check_bytes(8 * len(cells) * field.width)
    matrix = np.empty((len(cells), field.width))
    for row, cell in enumerate(raw.values(cells)):
        try:
            numbers = vector(cell)
            fits = numbers is None or len(numbers) == field.width
            matrix[row] = numbers if fits else None
        except REFUSALS:
            raise cell_error(field, first_row + row, cell, VectorParser.complaint) from None
        if not fits:
            raise wrong_width(field, first_row + row, cell, len(numbers or ()))
    return finite(matrix, field, first_row)


def wrong_width(field: Field, row: int, cell: object, width: int) -> InputError:
    advice = "; even a single vector goes in a list of rows" * (width == 1 and row == 0)
    return cell_error(
        field, row, cell, f"has {width} value{'s' * (width != 1)} instead of {field.width}{advice}"
    )
