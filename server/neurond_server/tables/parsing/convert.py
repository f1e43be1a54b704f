"""Give a column of raw cells the kind that its field names."""

from collections.abc import Callable
from contextlib import suppress
from math import isinf
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurond_server.tables import limits, raw
from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import UNNAMED, Categories, Column, Kind
from nn_core.errors import InputError, quoted


def _finite_number(cell: object, field: Field, notation: Notation | None) -> float:
    value = cell if type(cell) is float else rules.number(cell, notation, field.unit)
    if isinf(value):
        raise ValueError
    return value


PARSERS: dict[Kind, Callable[[Any, Field, Notation | None], Any]] = {
    Kind.NUMBER: _finite_number,
    Kind.BOOLEAN: lambda cell, field, notation: rules.boolean(cell),
    Kind.CATEGORY: lambda cell, field, notation: rules.category(cell, numeric=field.notation is not None),
    Kind.DATE: lambda cell, field, notation: rules.date(cell, notation),
    Kind.TIME: lambda cell, field, notation: rules.time(cell),
    Kind.VECTOR: lambda cell, field, notation: rules.vector(cell),
}
# What a parser may raise. JSON integers can overflow a float, and JSON text can nest without end.
REFUSALS = (ValueError, TypeError, OverflowError, RecursionError)

_DTYPES: dict[Kind, np.dtype[Any]] = {
    Kind.NUMBER: np.dtype(np.float64),
    Kind.BOOLEAN: np.dtype(np.float64),
    Kind.DATE: np.dtype("M8[us]"),
    Kind.TIME: np.dtype("m8[us]"),
}
_COMPLAINTS = {
    Kind.NUMBER: "is not a finite number{}; correct it or leave the cell empty",
    Kind.BOOLEAN: "is not true or false; correct it or leave the cell empty",
    Kind.DATE: "is not a date{}; write it like 2024-01-31",
    Kind.TIME: "is not a time of day; write it like 18:30:00",
    Kind.VECTOR: "is not a list of numbers; write it like [0.1, 0.2]",
    Kind.CATEGORY: "is too large for a JSON number to keep its digits; send it as a string",
}
_AMBIGUITIES = {
    Kind.NUMBER: "could hold a decimal mark or a thousands separator; write numbers like 1234 or 1.2340",
    Kind.DATE: "could be day first or month first; write dates like 2024-01-31",
}


def convert(cells: Cells, field: Field, notation: Notation | None = None, first_row: int = 0) -> Column:
    """Without a notation, a cell that needs one is an error."""
    if field.kind is Kind.VECTOR:
        return _vectors(cells, field, first_row)
    try:
        if isinstance(cells, list):
            return _parse(cells, field, notation)
        if (column := _in_bulk(cells, field, notation, first_row)) is not None:
            return column
        coded = raw.distinct(cells)
        return _parse([*coded.levels, None], field, notation)[coded.codes]  # code -1 picks the None
    except InputError:
        raise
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


def _parse(cells: list[Any], field: Field, notation: Notation | None) -> Column:
    parse = PARSERS[field.kind]
    parsed = [parse(cell, field, notation) for cell in cells]
    return Categories.of(parsed) if field.kind is Kind.CATEGORY else np.array(parsed, _DTYPES[field.kind])


def _refusal(field: Field, row: int, cell: object, complaint: str) -> InputError:
    column = "" if field.name == UNNAMED else f", column {quoted(field.name)}"
    return InputError(f"row {row + 1}{column}: {quoted(cell)} {complaint}")


def _first_refusal(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> InputError:
    for row, cell in enumerate(raw.values(cells), first_row):
        try:
            PARSERS[field.kind](cell, field, notation)
        except rules.AmbiguousError:
            return _refusal(field, row, cell, _AMBIGUITIES[field.kind])
        except REFUSALS:
            style = f" ({notation})" if notation else ""
            return _refusal(field, row, cell, _COMPLAINTS[field.kind].format(style))
    raise AssertionError("a parser refused a cell and then took it")


def _in_bulk(cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
    """Convert without looking at each cell, where the column's form allows."""
    if isinstance(cells, pa.Array):
        return _cast_numbers(cells, notation) if field.kind is Kind.NUMBER else None
    if not isinstance(cells, np.ndarray):
        return None
    if cells.ndim == 2:
        if cells.shape[1] != 1:
            raise _wrong_width(field, first_row, cells[:1].ravel(), cells.shape[1])
        return convert(cells[:, 0], field, notation, first_row)
    match field.kind, cells.dtype.kind:
        case (Kind.NUMBER, "f" | "i" | "u"):
            return _finite(cells, field, first_row)
        case (Kind.NUMBER | Kind.BOOLEAN, "b"):
            return cells.astype(np.uint8)
        case (Kind.NUMBER, "m"):
            return np.asarray(cells / np.timedelta64(1, "s"))
        case (Kind.DATE, "M") | (Kind.TIME, "m"):
            return cells.astype(_DTYPES[field.kind], copy=False)
    return None


def _cast_numbers(text: pa.StringArray, notation: Notation | None) -> NDArray[Any] | None:
    """Let Arrow read undecorated numbers. Anything else is left to the cell rules."""
    if notation is None and b"." in raw.characters(text)[1]:
        return None
    if notation is Notation.COMMA:
        swapped = pa.py_buffer(raw.characters(text)[1].translate(bytes.maketrans(b",.", b".,")))
        text = pa.Array.from_buffers(text.type, len(text), [*text.buffers()[:2], swapped], offset=text.offset)
    numbers = _cast(text)
    return _cast(_without_gaps(text)) if numbers is None else numbers


def _cast(text: pa.StringArray) -> NDArray[Any] | None:
    with suppress(pa.ArrowInvalid):
        text[:16].cast(pa.float64())  # a cast that fails is slow, so fail early
        numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return None if np.isinf(numbers).any() else numbers
    return None


def _without_gaps(text: pa.StringArray) -> pa.StringArray:
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(rules.MISSING)), None, text)


def _finite(numbers: NDArray[Any], field: Field, first_row: int) -> NDArray[Any]:
    if numbers.dtype.kind == "f" and np.count_nonzero(infinite := np.isinf(numbers)):
        place = tuple(np.argwhere(infinite)[0])
        raise _refusal(field, first_row + place[0], numbers[place], _COMPLAINTS[Kind.NUMBER].format(""))
    return numbers


def _vectors(cells: Cells, field: Field, first_row: int) -> NDArray[Any]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        matrix = cells if cells.ndim == 2 else cells[:, None]
        if cells.ndim == 1 and np.isnan(cells).all():  # nothing but gaps, which have no width
            return np.full((len(cells), field.width), np.nan)
        if matrix.shape[1] != field.width:
            raise _wrong_width(field, first_row, matrix[:1].ravel(), matrix.shape[1])
        return _finite(matrix, field, first_row)
    limits.check_bytes(8 * len(cells) * field.width)
    matrix = np.empty((len(cells), field.width))
    for row, cell in enumerate(raw.values(cells)):
        try:
            numbers = rules.vector(cell)
            fits = numbers is None or len(numbers) == field.width
            matrix[row] = numbers if fits else None
        except REFUSALS:
            raise _refusal(field, first_row + row, cell, _COMPLAINTS[Kind.VECTOR]) from None
        if not fits:
            raise _wrong_width(field, first_row + row, cell, len(numbers or ()))
    return _finite(matrix, field, first_row)


def _wrong_width(field: Field, row: int, cell: object, width: int) -> InputError:
    advice = "; even a single vector goes in a list of rows" * (width == 1 and row == 0)
    return _refusal(
        field, row, cell, f"has {width} value{'s' * (width != 1)} instead of {field.width}{advice}"
    )
