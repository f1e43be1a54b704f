"""Whatever a caller holds, as Table messages of a size that gRPC carries."""

import datetime
import decimal
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from neurond import wire
from neurond.errors import invalid
from neurond.results import Dataset
from neurond.v1.data_pb2 import Column, Table

_EXACT = 2**53  # the integers that a float64 holds
_NONE = type(None)


class Pieces(Protocol):
    """A table as a run of messages."""

    repeatable: bool  # whether it can be sent a second time

    def __iter__(self) -> Iterator[Table]: ...


def pieces_of(data: Any, field: str) -> Pieces:
    """`data` is a path, a file's bytes or an open file; a dataset; a frame, an array, rows or columns."""
    if isinstance(data, str | os.PathLike | bytes) or hasattr(data, "read"):
        return FileBytes(data, field)
    if isinstance(data, Dataset):
        return _Reference(data.id)
    return Columns(_columns(data, field), field)


class FileBytes:
    def __init__(self, file: str | os.PathLike[str] | bytes | IO[Any], field: str) -> None:
        self._file, self._field = file, field
        self.repeatable = not hasattr(file, "read")
        if isinstance(file, str | os.PathLike):
            self.repeatable = Path(file).is_file()  # and not a pipe
            if not self.repeatable and (Path(file).is_dir() or not Path(file).exists()):
                raise invalid(field, f"there is no file {os.fspath(file)!r}")

    def chunks(self) -> Iterator[bytes]:
        try:
            if isinstance(self._file, str | os.PathLike | bytes):
                with (
                    io.BytesIO(self._file)
                    if isinstance(self._file, bytes)
                    else Path(self._file).open("rb") as file
                ):
                    yield from _read(file)
            else:
                yield from _read(self._file)
        except OSError as error:
            raise invalid(
                self._field, f"cannot read {error.filename or 'the file'}: {error.strerror}"
            ) from None

    def __iter__(self) -> Iterator[Table]:
        chunks = self.chunks()
        yield Table(file=next(chunks, b""))
        yield from (Table(file=chunk) for chunk in chunks)


def _read(file: IO[Any]) -> Iterator[bytes]:
    while chunk := file.read(wire.CHUNK_BYTES):
        yield chunk.encode() if isinstance(chunk, str) else chunk


class _Reference:
    repeatable = True

    def __init__(self, dataset_id: str) -> None:
        self._table = Table(dataset=dataset_id)

    def __iter__(self) -> Iterator[Table]:
        yield self._table


class _Coded(NamedTuple):
    codes: NDArray[np.int32]
    levels: list[str]
    level_type: Any


class Columns:
    repeatable = True

    def __init__(self, columns: Mapping[str, NDArray[Any] | _Coded], field: str) -> None:
        self._columns = columns
        arrays = [each.codes if isinstance(each, _Coded) else each for each in columns.values()]
        lengths = set(map(len, arrays))
        if len(lengths) > 1:
            raise invalid(
                field, f"the columns differ in length, from {min(lengths):,} rows to {max(lengths):,}"
            )
        self.count = max(lengths, default=0)
        texts = [
            max(map(len, each.levels), default=0) for each in columns.values() if isinstance(each, _Coded)
        ]
        row_bytes = sum(array[:1].nbytes for array in arrays) + 2 * sum(texts)
        self.rows_per_piece = max(1, 2 * wire.CHUNK_BYTES // max(row_bytes, 1))
        self.small = self.count <= self.rows_per_piece

    def __iter__(self) -> Iterator[Table]:
        for start in range(0, max(self.count, 1), self.rows_per_piece):
            yield self.piece(slice(start, start + self.rows_per_piece))

    def piece(self, rows: slice) -> Table:
        table = Table()
        for name, column in self._columns.items():
            message = table.columns.add(name=name)
            if isinstance(column, _Coded):
                _fill_coded(message, column, rows)
            else:
                wire.pack(column[rows], message.values)
        return table


def _fill_coded(message: Column, column: _Coded, rows: slice) -> None:
    codes, levels = column.codes[rows], column.levels
    if len(levels) > len(codes) or len(codes) < len(
        column.codes
    ):  # send only the levels that this piece uses
        used = np.unique(codes[codes >= 0])
        codes, levels = (
            np.where(codes < 0, -1, np.searchsorted(used, codes)),
            [levels[index] for index in used],
        )
    wire.pack(codes.astype(np.int32, copy=False), message.codes)
    message.levels.extend(levels)
    message.level_type = column.level_type


def _columns(data: Any, field: str) -> dict[str, NDArray[Any] | _Coded]:
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif not isinstance(data, np.ndarray | Mapping | list | tuple):
        data = _from_library(data, field)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        if not all(isinstance(row, Mapping) for row in data):
            raise invalid(field, "some rows are dicts and some are not; give them all alike")
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    elif isinstance(data, Mapping) and any(
        isinstance(v, str) or not hasattr(v, "__len__") for v in data.values()
    ):
        data = {name: [cell] for name, cell in data.items()}  # one row
    named = data if isinstance(data, Mapping) else {"": data}
    return {
        str(name): _column(values, f"{field}[{name!r}]" if name else field) for name, values in named.items()
    }


def _from_library(data: Any, field: str) -> Any:
    """Any data frame as a dict of its columns, or a series as its values."""
    import narwhals

    try:
        found = narwhals.from_native(data, allow_series=True, pass_through=True)
    except ValueError as error:
        raise invalid(field, " ".join(str(error).split())) from None
    found = found.collect() if isinstance(found, narwhals.LazyFrame) else found
    if isinstance(found, narwhals.DataFrame):
        return {name: _series_values(found.get_column(name)) for name in found.columns}
    if isinstance(found, narwhals.Series):
        return _series_values(found)
    if hasattr(data, "__array__"):
        return np.asarray(data)
    if hasattr(data, "__iter__"):
        return list(data)
    raise invalid(
        field,
        f"give a path, a data frame, an array, rows or a dict of columns, not {type(data).__name__}",
    )


def _series_values(series: Any) -> NDArray[Any] | list[Any]:
    dtype = series.dtype
    # With gaps, integers would become floats, and long codes would lose digits.
    if (
        dtype.is_float()
        or dtype.is_temporal()
        or ((dtype.is_integer() or dtype.is_boolean()) and not series.null_count())
    ):
        array: NDArray[Any] = series.to_numpy()
        if array.dtype != object:
            return array
    return [
        None if gap else cell for cell, gap in zip(series.to_list(), series.is_null().to_list(), strict=True)
    ]


def _column(values: Any, field: str) -> NDArray[Any] | _Coded:
    if not isinstance(values, np.ndarray | list | tuple):
        values = _from_library(values, field)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biufMm" and values.ndim:
            return values.reshape(len(values), -1) if values.ndim > 2 else values
        values = np.atleast_1d(values).tolist()
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    types = set(map(type, cells)) - {_NONE}
    if any(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in types):
        return _vectors(cells, field)
    if types <= {int, float, decimal.Decimal} and not any(type(c) is int and abs(c) > _EXACT for c in cells):
        return np.array(cells, np.float64)
    places: dict[str, int] = {}
    present = [None if cell is None or cell != cell else cell for cell in cells]
    codes = [-1 if cell is None else places.setdefault(_text(cell), len(places)) for cell in present]
    return _Coded(
        np.array(codes, np.int32), list(places), wire.label_type([c for c in present if c is not None])
    )


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else wire.label_text(cell)


def _vectors(cells: Sequence[Any], field: str) -> NDArray[Any]:
    widths = [len(cell) if hasattr(cell, "__len__") else None for cell in cells]
    width = next(each for each in widths if each is not None)
    for row, (cell, found) in enumerate(zip(cells, widths, strict=True), 1):
        if cell is not None and found != width:
            raise invalid(field, f"row {row:,} has {found or 1} values where others have {width}")
    try:
        return np.array([[None] * width if cell is None else cell for cell in cells], np.float64).reshape(
            len(cells), -1
        )
    except (TypeError, ValueError) as error:
        raise invalid(
            field, f"a row given as a list must hold only numbers ({error}); give such rows as dicts"
        ) from None
