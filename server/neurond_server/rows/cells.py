"""The cells of a Table message that holds its own rows or columns."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from google.protobuf.struct_pb2 import Value
from numpy.typing import NDArray

from neurond.protocol import wire
from neurond.protocol.keys import Keys
from neurond.v1.data_pb2 import LABEL_TYPE_TEXT, Column, Table
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.tables import Batch, Cells, flat
from neurond_server.tables.raw import Unordered, in_zone
from nn_core.data.columns import UNNAMED, Categories, Label
from nn_core.data.zones import zone_named
from nn_core.errors import InputError, quoted

_FEW = 8  # cells, for which lists are quicker than arrays
_LONE_CELLS = {"float64": struct.Struct("<d"), "int64": struct.Struct("<q"), "int32": struct.Struct("<i")}


def form_of(table: Table, field: str) -> str:
    """Which of its four forms a table has; empty if none."""
    forms = [descriptor.name for descriptor, _ in table.ListFields()]
    if "options" in forms:
        forms.remove("options")
        if table.rows or table.columns:
            raise InputError("options are for a file or a dataset, not for rows or columns", field)
    if len(forms) > 1:
        raise InputError(f"give one of rows, columns, file and dataset, not {' and '.join(forms)}", field)
    return forms[0] if forms else ""


def batch_of(table: Table, field: str) -> Batch:
    """The cells of a table in the form of rows or columns."""
    if table.columns:
        LIMITS.check("columns", len(table.columns), "the table has too many columns")
        batch = {column.name: _cells(column, field) for column in table.columns}
        if len(batch) < len(table.columns):
            raise InputError("two columns have the same name; rename one", field)
        return batch
    return batch_of_rows(rows_of(table), field)


def lone_row(table: Table) -> dict[str, Any] | None:
    """A table of columns as one object, if it has a single row of plain numbers and texts.

    That is how the Python client sends most rows, and this is four times as quick as `batch_of`.
    """
    row: dict[str, Any] = {}
    for column in (columns := table.columns[:]):
        is_text = column.HasField("codes")
        tensor = column.codes if is_text else column.values
        layout, data = _LONE_CELLS.get(tensor.type), tensor.data
        if not layout or len(data) != layout.size or tensor.shape[:] != [1]:
            return None
        (cell,) = layout.unpack(data)
        if not is_text:
            row[column.name] = cell if cell == cell else None
        elif cell == 0 and type(cell) is int and column.level_type == LABEL_TYPE_TEXT and column.levels:
            row[column.name] = column.levels[0]
        else:
            return None
    return row if len(row) == len(columns) else None


def rows_of(table: Table) -> list[Any]:
    """The rows of a table that is in that form, as `batch_of_rows` takes them."""
    return [_plain(row, flat) for row in table.rows]


def batch_of_rows(rows: Sequence[Any], field: str) -> Batch:
    """The cells of rows that are JSON values, whose own items are `flat`."""
    objects = [row for row in rows if isinstance(row, dict)]
    if not objects:
        return {UNNAMED: list(rows)}
    if len(objects) < len(rows):
        raise InputError("some rows are objects and some are not; send them all alike", field)
    if len(objects) == 1 and len(objects[0]) <= LIMITS.columns:
        return Unordered({name: [cell] for name, cell in sorted(objects[0].items())})
    records = Keys().respell(objects)
    names = sorted(set().union(*records))  # a protobuf map has no order of its own
    LIMITS.check("columns", len(names), "the table has too many columns")
    LIMITS.check(
        "message_mib", len(names) * len(rows) / MIB, f"{field} has too many cells, counting absent keys"
    )
    return Unordered({name: [row.get(name) for row in records] for name in names})


def _plain(value: Value, each: Callable[[Any], Any] = lambda cell: cell) -> Any:
    """A JSON value, with `each` applied to the items directly in it."""
    kind = value.WhichOneof("kind")
    if kind == "struct_value":
        cells = value.struct_value.fields
        # Nearly every cell is a number or a text, which is quicker to ask for than its kind.
        return {
            name: (cell := cells[name]).number_value or cell.string_value or each(_plain(cell))
            for name in cells
        }
    if kind == "list_value":
        return [each(_plain(cell)) for cell in value.list_value.values]
    return None if kind is None or kind == "null_value" else getattr(value, kind)


def _cells(column: Column, field: str) -> Cells:
    try:
        if not column.HasField("codes"):
            values = wire.unpack(column.values)
            if not (column.time_zone and values.dtype.kind == "M"):
                return values
            if column.time_zone != "UTC" and not ("/" in column.time_zone and zone_named(column.time_zone)):
                raise ValueError(f"{quoted(column.time_zone)} is not a time zone such as 'Europe/Oslo'")
            return in_zone(values, column.time_zone)
        levels = wire.parse_labels(column.levels, column.level_type)
        return _coded(wire.unpack(column.codes), levels)
    except ValueError as error:
        raise InputError(f"in column {quoted(column.name)}, {error}", field) from None


def _coded(codes: NDArray[Any], levels: list[Label]) -> Cells:
    few = len(codes) <= _FEW
    if codes.ndim == 1 and codes.dtype.kind in "iu":
        checked = codes.tolist() if few else [int(codes.min()), int(codes.max())]
        if all(-1 <= code < len(levels) for code in checked):
            if few:
                return [levels[code] if code >= 0 else None for code in checked]
            return Categories(codes.astype(np.int32), levels)
    raise ValueError(f"codes must be one integer a row, from -1 to {len(levels) - 1}")
