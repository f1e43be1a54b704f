"""The parser of each kind of column, and the conversion of raw cells with it."""

from typing import Any

import numpy as np

from neurond_server.tables import raw
from neurond_server.tables.parsing.booleans import BooleanParser
from neurond_server.tables.parsing.categories import CategoryParser
from neurond_server.tables.parsing.cells import AmbiguousError
from neurond_server.tables.parsing.dates import DateParser
from neurond_server.tables.parsing.numbers import NumberParser
from neurond_server.tables.parsing.parser import REFUSALS, Parser, cell_error
from neurond_server.tables.parsing.times import TimeParser
from neurond_server.tables.parsing.vectors import VectorParser, wrong_width
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column, Kind
from nn_core.errors import InputError

# A new kind of column adds its parser here. Inference takes the first one that most cells fit.
PARSERS: dict[Kind, Parser] = {
    Kind.NUMBER: NumberParser(),
    Kind.DATE: DateParser(),
    Kind.TIME: TimeParser(),
    Kind.VECTOR: VectorParser(),
    Kind.CATEGORY: CategoryParser(),  # fits any cell, so those below are chosen only by their own rule
    Kind.BOOLEAN: BooleanParser(),
}
__all__ = ["PARSERS", "REFUSALS", "convert", "convert_lone"]


def convert(cells: Cells, field: Field, notation: Notation | None = None, first_row: int = 0) -> Column:
    """The cells as a column of the field's kind. Without a notation, a cell that needs one is an error."""
    parser = PARSERS[field.kind]
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and field.kind is not Kind.VECTOR:
        if cells.shape[1] != 1:
            raise wrong_width(field, first_row, cells[:1].ravel(), cells.shape[1])
        cells = cells[:, 0]
    if (column := parser.in_bulk(cells, field, notation, first_row)) is not None:
        return column
    try:
        if isinstance(cells, list):
            return parser.column([parser(cell, field, notation) for cell in cells])
        coded = raw.distinct(cells)
        values = [parser(cell, field, notation) for cell in (*coded.levels, None)]
        return parser.column(values)[coded.codes]  # code -1 picks the None
    except REFUSALS:
        raise _first_refusal(cells, field, notation, first_row) from None


def convert_lone(cells: Cells, field: Field) -> Any:
    """The value of a column's only cell. Raises one of REFUSALS for whatever needs `convert`."""
    if isinstance(cells, np.ndarray) and field.kind is Kind.NUMBER and cells.dtype.kind in "fiu":
        cells = cells.tolist()
    if not isinstance(cells, list):
        raise TypeError
    (cell,) = cells
    return PARSERS[field.kind](cell, field, None)


def _first_refusal(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> InputError:
    parser = PARSERS[field.kind]
    for row, cell in enumerate(raw.values(cells), first_row):
        try:
            parser(cell, field, notation)
        except AmbiguousError:
            return cell_error(field, row, cell, parser.ambiguity)
        except REFUSALS:
            return cell_error(field, row, cell, parser.complaint.format(f" ({notation})" if notation else ""))
    raise AssertionError("a parser refused a cell and then took it")
