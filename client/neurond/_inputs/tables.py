"""Converts a caller's files, frames and rows to Table messages that are small enough for gRPC."""

import io
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from neurond._inputs import cells as _cells
from neurond._inputs.cells import Coded
from neurond._inputs.files import Files, archived, members
from neurond._inputs.requests import build
from neurond.errors import invalid
from neurond.protocol import wire
from neurond.results import Dataset
from neurond.v1.data_pb2 import Column, ReadOptions, Table


class Pieces(Protocol):
    """A table as a sequence of messages."""

    repeatable: bool  # whether it can be sent a second time

    def __iter__(self) -> Iterator[Table]: ...


def pieces_of(data: Any, field: str) -> Pieces:
    """`data` is a path, a file's bytes or an open file; a dataset; a frame, an array, rows or columns."""
    if type(data) is list and len(data) == 1 and type(row := data[0]) is dict and row and "" not in row:
        return _Record(row, field)
    if isinstance(data, list | tuple) and data and all(isinstance(each, os.PathLike) for each in data):
        data = Files(*data)
    if isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data)):  # noqa: PTH111, PTH112
        data = Files(data)
    if isinstance(data, Files):
        return _Files(data, field)
    if isinstance(data, str | os.PathLike | bytes | bytearray) or hasattr(data, "read"):
        return FileBytes(data, field)
    if isinstance(data, Dataset):
        return _Reference(data.id)
    named = _cells.by_name(data, field)
    if list(named) == [""] and (rows := _cells.mixed_rows(named[""], field)):
        return _Rows(rows)
    lone = named and all(type(cells) is list and len(cells) == 1 for cells in named.values())
    return _Record({name: cell for name, (cell,) in named.items()}, field) if lone else _Columns(named, field)


def labelled(inputs: Any, targets: Any, logged: bool = False) -> tuple[Pieces, Pieces | None]:
    """Where the rows are the `logged` ones, there are none to send."""
    x = _Reference("") if logged and inputs is None else pieces_of(inputs, "inputs")
    return x, None if targets is None else pieces_of(targets, "targets")


def can_repeat(*tables: Pieces | None) -> bool:
    return all(table.repeatable for table in tables if table)


class FileBytes:
    def __init__(self, file: str | os.PathLike[str] | bytes | bytearray | IO[Any], field: str) -> None:
        self._file = _existing(file, field) if isinstance(file, str | os.PathLike) else file
        self._field = field
        # Neither an open file nor a pipe can be read twice.
        self.repeatable = self._file.is_file() if isinstance(self._file, Path) else not hasattr(file, "read")

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from self._read_all()
        except OSError as error:
            problem = f"cannot read {error.filename or 'the file'}: {error.strerror or error}"
            raise invalid(self._field, problem) from None

    def _read_all(self) -> Iterator[bytes]:
        source = self._file
        if isinstance(source, Path):
            with source.open("rb") as file:
                yield from _read(file)
        else:
            yield from _read(io.BytesIO(source) if isinstance(source, bytes | bytearray) else source)

    def __iter__(self) -> Iterator[Table]:
        chunks = self.chunks()
        yield Table(file=next(chunks, b""))
        yield from (Table(file=chunk) for chunk in chunks)


class _Files(FileBytes):
    """One file as it is, or several as a zip archive. The first piece carries the options."""

    def __init__(self, files: Files, field: str) -> None:
        self._options = options_of(files)
        named = [each for each in files.paths if isinstance(each, str | os.PathLike)]
        if not files.paths or (len(files.paths) > 1 and len(named) < len(files.paths)):
            raise invalid(field, "give paths, or one open file")
        paths = [_existing(each, field, folder_too=True) for each in named]
        self._members = members(paths, field) if len(paths) > 1 or any(map(Path.is_dir, paths)) else []
        super().__init__(b"" if self._members else files.paths[0], field)
        self.repeatable &= all(path.is_file() for _, path in self._members)

    def _read_all(self) -> Iterator[bytes]:
        return archived(self._members, wire.CHUNK_BYTES) if self._members else super()._read_all()

    def __iter__(self) -> Iterator[Table]:
        pieces = super().__iter__()
        yield Table(file=next(pieces).file, options=self._options)
        yield from pieces


def options_of(data: Any) -> ReadOptions | None:
    return build(ReadOptions, **data.options) if isinstance(data, Files) and data.options else None


def _existing(file: str | os.PathLike[str], field: str, folder_too: bool = False) -> Path:
    with suppress(OSError, RuntimeError):
        path = Path(file).expanduser()
        if path.exists() and (folder_too or not path.is_dir()):
            return path
    advice = "; to predict a column, name it as the target instead" if field == "targets" else ""
    raise invalid(field, f"there is no file {os.fspath(file)[:200]!r}{advice}")


def _read(file: IO[Any]) -> Iterator[bytes]:
    while chunk := file.read(wire.CHUNK_BYTES):
        yield chunk.encode() if isinstance(chunk, str) else chunk


class _Reference:
    repeatable = True

    def __init__(self, dataset_id: str) -> None:
        self._table = Table(dataset=dataset_id)

    def __iter__(self) -> Iterator[Table]:
        yield self._table


class InMemory(ABC):
    """A table in memory, which can be split between any two rows."""

    repeatable = True

    def __init__(self, count: int, row_bytes: int) -> None:
        self.count = count
        self.rows_per_piece = max(1, 2 * wire.CHUNK_BYTES // max(row_bytes, 1))

    def __iter__(self) -> Iterator[Table]:
        for start in range(0, max(self.count, 1), self.rows_per_piece):
            yield self.piece(slice(start, start + self.rows_per_piece))

    @abstractmethod
    def piece(self, rows: slice) -> Table: ...


class _Rows(InMemory):
    def __init__(self, rows: list[list[Any]]) -> None:
        super().__init__(len(rows), 4 * max(len(str(row)) for row in rows))
        self._rows = rows

    def piece(self, rows: slice) -> Table:
        table = Table()
        for row in self._rows[rows]:
            table.rows.add().list_value.extend(row)
        return table


class _Columns(InMemory):
    def __init__(self, named: Mapping[Any, Any], field: str) -> None:
        self._columns = {str(name): _column(name, values, field) for name, values in named.items()}
        columns = self._columns.values()
        arrays = [each.codes if isinstance(each, Coded) else each for each in columns]
        lengths = set(map(len, arrays))
        if len(lengths) > 1:
            raise invalid(field, f"the columns differ in length, from {min(lengths):,} to {max(lengths):,}")
        text = sum(max(map(len, each.levels), default=0) for each in columns if isinstance(each, Coded))
        super().__init__(max(lengths, default=0), sum(array[:1].nbytes for array in arrays) + 2 * text)

    def piece(self, rows: slice) -> Table:
        table = Table()
        for name, column in self._columns.items():
            _fill(table.columns.add(name=name), column, rows)
        return table


class _Record(InMemory):
    """A shortcut for a table of one row. It makes the same bytes as `_Columns`, without NumPy.

    A JSON object would be quicker still, but loses the order that a model with no names relies on.
    """

    def __init__(self, row: Mapping[Any, Any], field: str) -> None:
        super().__init__(1, 0)
        self._table = Table()
        add = self._table.columns.add
        for name, cell in row.items():
            message = add()
            if type(cell) is str:
                message.CopyFrom(_LONE[str])
                message.levels[0] = cell
            elif type(cell) in _PACKERS and abs(cell) < _cells.EXACT:
                message.CopyFrom(_LONE[type(cell)])
                message.values.data = _PACKERS[type(cell)](cell)
            else:
                _fill(message, _column(name, [cell], field), slice(None))
            message.name = str(name)

    def piece(self, rows: slice) -> Table:
        return self._table


def _column(name: object, values: Any, field: str) -> _cells.Column:
    return _cells.column(values, f"{field}[{name!r}]" if name else field)


def _fill(message: Column, column: _cells.Column, rows: slice) -> None:
    if not isinstance(column, Coded):
        wire.pack(column[rows], message.values)
        if column.dtype.metadata:
            message.time_zone = column.dtype.metadata.get("zone", "")
        return
    codes, levels = column.codes[rows], column.levels
    if len(codes) < len(column.codes):  # send only the levels that this piece uses
        used = np.unique(codes[codes >= 0])
        codes = np.where(codes < 0, -1, np.searchsorted(used, codes))
        levels = [levels[index] for index in used]
    wire.pack(codes.astype(np.int32, copy=False), message.codes)
    message.levels.extend(levels)
    message.level_type = column.level_type


_PACKERS = {int: struct.Struct("<q").pack, float: struct.Struct("<d").pack}
_LONE = {kind: _Columns({"": [kind()]}, "").piece(slice(None)).columns[0] for kind in (str, int, float)}
