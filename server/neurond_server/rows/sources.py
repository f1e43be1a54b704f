"""Turns Table messages into sources for the table reader: from memory, a temporary file or the store."""

import codecs
import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Self

from neurond.v1.data_pb2 import Table
from neurond.v1.resources_pb2 import Dataset
from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.patterns import EVERYTHING, NamePattern
from neurond_server.rows.cells import batch_of, form_of
from neurond_server.store import Store
from neurond_server.store.datasets import dataset_id
from neurond_server.store.scratch import ScratchFile
from neurond_server.tables import Batch, File, ReadOptions, Source
from neurond_server.tables.schema import Notation
from nn_core.errors import InputError, listed, quoted

_LENGTH_BYTES = 4
_DATE_ORDERS = {"dmy": Notation.DAY_FIRST, "mdy": Notation.ALWAYS_MONTH_FIRST, "ymd": Notation.YEAR_FIRST}
_DECIMAL_MARKS = {".": Notation.POINT, ",": Notation.COMMA}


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
