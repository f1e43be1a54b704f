"""The parser of each kind of column, and the conversion of raw cells with it."""

from collections.abc import Callable
from typing import Any, TypeAlias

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
from nn_core.errors import CellError, InputError

_Parse: TypeAlias = Callable[[Any, Field, Notation | None], Any]

# A new kind of column adds its parser here. Inference takes the kind that most cells fit, among those above
# the category. On a tie the earlier wins, so 18:30 is a time of day before it is a duration.
PARSERS: dict[Kind, Parser] = {
    Kind.TIME: TimeParser(),
    Kind.NUMBER: NumberParser(),
    Kind.DATE: DateParser(),
    Kind.VECTOR: VectorParser(),
    Kind.CATEGORY: CategoryParser(),
    Kind.TEXT: CategoryParser(),  # only if asked for. Otherwise training tells it from a category
    Kind.BOOLEAN: BooleanParser(),
}
INFERRED = list(PARSERS)[: list(PARSERS).index(Kind.CATEGORY)]


def convert(cells: Cells, field: Field, notation: Notation | None = None, first_row: int = 0) -> Column:
    """The cells as a column of the field's kind. Without a notation, a cell that needs one is an error."""
    parser = PARSERS[field.kind]
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and field.kind is not Kind.VECTOR:
        if cells.shape[1] != 1:
            raise wrong_width(field, first_row, cells[:1].ravel(), cells.shape[1])
        cells = cells[:, 0]
    if (column := parser.in_bulk(cells, field, notation, first_row)) is not None:
        return column
    values, codes = parse_cells(cells, parser, field, notation, first_row)
    return parser.column(values) if isinstance(cells, list) else parser.column(values)[codes]


def parse_cells(
    cells: Cells, parse: _Parse, field: Field, notation: Notation | None, first_row: int
) -> tuple[list[Any], Any]:
    """Parse each distinct cell once. Returns the values, and an index that picks each row's."""
    try:
        if isinstance(cells, list):
            return [parse(cell, field, notation) for cell in cells], slice(None)
        coded = raw.distinct(cells)
        # The code of a missing cell is -1, which picks the None.
        return [parse(cell, field, notation) for cell in (*coded.levels, None)], coded.codes
    except REFUSALS:
        raise _first_refusal(cells, parse, field, notation, first_row) from None


def lone_cell(cells: Cells, field: Field) -> Any:
    """A column's only cell. Raises one of REFUSALS if it is in a form that only `convert` can read."""
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "fiub":
        cells = cells.tolist() if field.kind is Kind.NUMBER else raw.values(cells)
    if not isinstance(cells, list):
        raise TypeError
    (cell,) = cells
    return cell


def _first_refusal(
    cells: Cells, parse: _Parse, field: Field, notation: Notation | None, first_row: int
) -> InputError:
    parser = PARSERS[field.kind]
    for row, cell in enumerate(raw.values(cells), first_row):
        try:
            parse(cell, field, notation)
        except CellError as error:
            return cell_error(field, row, cell, str(error))
        except AmbiguousError:
            return cell_error(field, row, cell, parser.ambiguity)
        except REFUSALS:
            return cell_error(field, row, cell, parser.complaint.format(f" ({notation})" if notation else ""))
    raise AssertionError("a parser refused a cell and then took it")
