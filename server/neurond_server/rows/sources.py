"""Turns Table messages into sources for the table reader: from memory, a temporary file or the store."""

import codecs
import hashlib
import io
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from google.protobuf.struct_pb2 import Value
from numpy.typing import NDArray

from neurond.protocol import wire
from neurond.protocol.keys import Keys
from neurond.v1.data_pb2 import LABEL_TYPE_TEXT, Column, Table
from neurond.v1.resources_pb2 import Dataset
from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.patterns import EVERYTHING, NamePattern
from neurond_server.store import Store
from neurond_server.store.datasets import dataset_id
from neurond_server.store.scratch import ScratchFile
from neurond_server.tables import Batch, Cells, File, ReadOptions, Source, flat
from neurond_server.tables.raw import Unordered, in_zone
from neurond_server.tables.schema import Notation
from nn_core.data.columns import UNNAMED, Categories, Label
from nn_core.data.zones import zone_named
from nn_core.errors import InputError, listed, quoted

_LENGTH_BYTES = 4
_FEW = 8  # cells, for which lists are quicker than arrays
_LONE_CELLS = {"float64": struct.Struct("<d"), "int64": struct.Struct("<q"), "int32": struct.Struct("<i")}
_DATE_ORDERS = {"dmy": Notation.DAY_FIRST, "mdy": Notation.ALWAYS_MONTH_FIRST, "ymd": Notation.YEAR_FIRST}
_DECIMAL_MARKS = {".": Notation.POINT, ",": Notation.COMMA}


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


def read_options(table: Table) -> ReadOptions:
    given = table.options
    for name, choices in (("date_order", _DATE_ORDERS), ("decimal_mark", _DECIMAL_MARKS)):
        if (value := getattr(given, name)) and value.lower() not in choices:
            raise InputError(f"cannot be {quoted(value)}; choose from {listed(choices)}", name)
    try:
        encoding = (
            given.encoding and codecs.lookup(io.TextIOWrapper(io.BytesIO(), given.encoding).encoding).name
        )
    except (LookupError, ValueError):
        raise InputError(
            f"{quoted(given.encoding)} is not known; try a name such as gbk or cp1251", "encoding"
        ) from None
    order, mark = _DATE_ORDERS.get(given.date_order.lower()), _DECIMAL_MARKS.get(given.decimal_mark)
    return ReadOptions(given.sheet, encoding.replace("-", "_"), order, mark)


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


class Pieces:
    """Turns the pieces of one table into the bytes that stand for it on disk."""

    def __init__(self, field: str) -> None:
        self.field, self.form, self.size = field, "", 0

    def encode(self, table: Table) -> bytes:
        form = form_of(table, self.field)
        if not form:
            return b""
        if form == "dataset" or self.form not in ("", form):
            raise InputError(
                f"every piece must be {self.form or 'rows, columns or a file'}, not {form}", self.field
            )
        if form == "file":
            data = table.file
        else:
            message = table.SerializeToString(deterministic=True)
            data = len(message).to_bytes(_LENGTH_BYTES) + message
        self.form, self.size = form, self.size + len(data)
        LIMITS.check("upload_mib", self.size / MIB, f"{self.field} is too large")
        return data


def _source(path: Path, is_file: bool, field: str, options: ReadOptions) -> Source:
    def batches() -> Iterator[Batch]:
        with path.open("rb") as file:
            while length := int.from_bytes(file.read(_LENGTH_BYTES)):
                yield batch_of(Table.FromString(file.read(length)), field)

    return File(path, options) if is_file else batches


def store_dataset(
    store: Store, tables: Iterable[Table], field: str, networks: NamePattern = EVERYTHING, mark: str = ""
) -> Dataset:
    """`mark` ends the dataset's id."""
    pieces, digest = Pieces(field), hashlib.sha256()

    def chunks() -> Iterator[bytes]:
        yield from map(pieces.encode, tables)
        if not pieces.form:
            raise InputError("there are no rows; send at least one", field)

    blob = store.blobs.put(chunks(), "dataset", digest)
    key, is_file = dataset_id(digest, pieces.form, networks) + mark, pieces.form == "file"
    damaged = _damaged_blob(store, key)
    with store.write(adopting=blob) as catalogue:
        return catalogue.datasets.add(
            key, blob, pieces.size, is_file=is_file, replacing=damaged, networks=networks
        )


def _damaged_blob(store: Store, key: str) -> str:
    """The blob of a dataset, if it has one and that is damaged."""
    with store.read() as catalogue:
        blob = catalogue.datasets.blob_of(key)
    try:
        if blob:
            store.blobs.verify(blob)
    except (DamagedError, GoneError):
        return blob or ""
    return ""


def dataset_source(store: Store, table: Table, field: str) -> Source:
    with store.read() as catalogue:
        dataset = catalogue.datasets.get(table.dataset)
    return _source(store.blobs.path(dataset.blob), dataset.is_file, field, read_options(table))


class Spool:
    """Collects a table's pieces in a temporary file, which lasts as long as the call."""

    def __init__(self, store: Store, field: str) -> None:
        self._store, self._pieces = store, Pieces(field)
        self._about = Table()  # the options, and the id if the table is a dataset
        self._file = ScratchFile(store.blobs.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, table: Table) -> None:
        if table.HasField("options"):
            self._about.options.CopyFrom(table.options)
        if form_of(table, self._pieces.field) == "dataset" and not self._pieces.form:
            self._about.dataset, self._pieces.form = table.dataset, "the one dataset"
        else:
            self._file.write(self._pieces.encode(table))

    def source(self) -> Source | None:
        if self._about.dataset:
            return dataset_source(self._store, self._about, self._pieces.field)
        is_file = self._pieces.form == "file"
        return (
            _source(self._file.path, is_file, self._pieces.field, read_options(self._about))
            if self._pieces.form
            else None
        )


@contextmanager
def open_stream(store: Store, tables: Iterable[Table], field: str) -> Iterator[Source]:
    """Rows and columns are read as they come, and only once. A file is read when all of it has come."""
    pieces = (table for table in tables if form_of(table, field))
    first = next(pieces, None)
    if first is None:
        yield list
    elif first.rows or first.columns:
        yield lambda: (_inline_batch(table, field) for table in chain([first], pieces))
    else:
        with Spool(store, field) as spool:
            for table in chain([first], pieces):
                spool.add(table)
            yield spool.source() or list


@contextmanager
def open_table(store: Store, table: Table, field: str) -> Iterator[Source]:
    """A table that is whole in one message, to read any number of times."""
    if table.rows or table.columns:
        batch = batch_of(table, field)
        yield lambda: [batch]
    else:
        with open_stream(store, [table], field) as source:
            yield source


def _inline_batch(table: Table, field: str) -> Batch:
    if (form := form_of(table, field)) not in ("rows", "columns"):
        raise InputError(f"send rows or columns here, not {f'a {form}' if form else 'nothing'}", field)
    return batch_of(table, field)
