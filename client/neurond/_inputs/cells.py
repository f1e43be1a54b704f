"""Frames, arrays and Python's own values as columns that can be packed."""

import datetime
import decimal
import enum
import json
import math
import re
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neurond.errors import invalid
from neurond.protocol import wire
from neurond.protocol.keys import Keys

EXACT = 2**53  # the integers that a float64 holds
_PLAIN = {str, int, bool, type(None)}
_NUMBERS = {int, float, decimal.Decimal, type(None)}


class Coded(NamedTuple):
    codes: NDArray[np.int32]
    levels: list[str]
    level_type: Any


Column: TypeAlias = NDArray[Any] | Coded


def by_name(data: Any, field: str) -> Mapping[Any, Any]:
    """Each column's values. Rows with no names are one column, whose name is empty."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if not isinstance(data, np.ndarray | Mapping | list | tuple):
        # Targets and weights are a column, whatever their index.
        data = [data] if field == "inputs" and _is_named_row(data) else _from_library(data, field)
    if isinstance(data, list | tuple) and data and field == "inputs" and _is_named_row(data[0]):
        data = [row.to_dict() if _is_named_row(row) else row for row in data]
    if isinstance(data, list | tuple) and data and hasattr(data[0], "_asdict"):
        data = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
    if isinstance(data, Mapping):
        one_row = any(
            isinstance(value, str | Mapping) or not hasattr(value, "__len__") for value in data.values()
        )
        return {name: [cell] for name, cell in data.items()} if one_row else data
    if isinstance(data, np.ndarray) or not any(isinstance(row, Mapping) for row in data[:1]):
        return {"": data}
    if not all(isinstance(row, Mapping) for row in data):
        raise invalid(field, "some rows are dicts and some are not; give them all alike")
    data = Keys().respell(data) if data[1:] else data
    names = dict.fromkeys(name for row in data for name in row)
    if not names:
        raise invalid(field, "every row is empty; for a missing value, give None")
    return {name: [row.get(name) for row in data] for name in names}


def mixed_rows(rows: Any, field: str) -> list[list[Any]] | None:
    """Rows such as ["pro", 31] as JSON values. None for any others, which can be packed."""
    if (isinstance(rows, np.ndarray) and rows.dtype.kind in "biufMm") or not any(map(_is_mixed, rows)):
        return None
    _width(rows, field)
    return [[_json_value(plain(cell)) for cell in row] for row in rows]


def column(values: Any, field: str) -> Column:
    if not isinstance(values, np.ndarray | list | tuple):
        values = _from_library(values, field)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biufMm" and values.ndim and not hasattr(values, "mask"):
            return values.reshape(len(values), math.prod(values.shape[1:])) if values.ndim > 2 else values
        values = _in_microseconds(np.atleast_1d(values)).tolist()
    cells, types = values, set(map(type, values))
    if not (types <= _PLAIN or types == {float}):  # a NaN among floats is already a gap
        cells = list(map(plain, values))
        types = set(map(type, cells))
    if any(map(_is_sequence, types)):
        if field.endswith("]") and not _are_vectors(cells):
            return column([_json_text(cell) for cell in cells], field)  # the server takes them apart
        return _vectors(cells, field)
    if types <= _NUMBERS and not any(type(cell) is int and abs(cell) > EXACT for cell in cells):
        return np.array(cells, np.int64 if types == {int} else np.float64)
    if str not in types and all(isinstance(cell, datetime.timedelta | None) for cell in cells):
        return np.array(cells, "m8[us]")
    places: dict[str, int] = {}
    codes = [-1 if cell is None else places.setdefault(_text(cell), len(places)) for cell in cells]
    label_type = wire.label_type([cell for cell in cells if cell is not None])
    return Coded(np.array(codes, np.int32), list(places), label_type)


def _is_named_row(data: Any) -> bool:
    """A pandas Series such as `frame.iloc[0]`."""
    index: Any = getattr(data, "index", None)
    return getattr(index, "inferred_type", "") == "string" and data.ndim == 1 and index.is_unique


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
    if hasattr(data, "toarray"):  # a sparse matrix
        return data.toarray()
    if hasattr(data, "__array__"):
        return np.asarray(data)
    if hasattr(data, "__iter__"):
        return list(data)
    forms = "a path, a data frame, an array, rows or a dict of columns"
    raise invalid(field, f"give {forms}, not {type(data).__name__}")


def _series_values(series: Any) -> NDArray[Any] | list[Any]:
    import narwhals

    dtype = series.dtype
    # With gaps, integers would become floats, and long codes would lose digits.
    whole = (dtype.is_integer() or dtype == narwhals.Boolean) and not series.null_count()
    if zone := getattr(dtype, "time_zone", None):
        # Instants in UTC, with the zone in the dtype. A zone with no IANA name goes as text with offsets.
        if not re.fullmatch(r"UTC|[A-Z]\w+/[\w/+-]+", zone):
            return list(series.to_list())
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy().astype("M8[us]")
        return np.asarray(instants).view(np.dtype("M8[us]", metadata={"zone": zone}))
    if whole or dtype.is_float() or dtype.is_temporal():
        array: NDArray[Any] = series.to_numpy()
        if array.dtype != object:
            return array
    return list(series.to_list())


def plain(cell: Any) -> Any:
    """Python's own type in place of NumPy's, and None for every kind of gap."""
    if isinstance(cell, enum.Enum):
        cell = cell.value
    if isinstance(cell, np.generic):
        cell = _in_microseconds(cell).item()
    if isinstance(cell, decimal.Decimal) and cell.is_finite() and EXACT < cell.copy_abs() < 1e100:
        return int(cell) if cell == int(cell) else cell  # a database's long id
    if isinstance(cell, float):
        return None if cell != cell else cell
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell  # without importing pandas


def _in_microseconds(values: Any) -> Any:
    """NumPy would turn a date or a duration in a finer unit into a bare count."""
    return values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else wire.label_text(cell)


def _json_value(cell: object) -> object:
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    exact = isinstance(cell, float | None) or (isinstance(cell, int) and abs(cell) < EXACT)
    return cell if exact else _text(cell)


def _is_sequence(kind: type) -> bool:
    return issubclass(kind, Sized) and not issubclass(kind, str | bytes)


def _is_mixed(row: Any) -> bool:
    others = str, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
    return _is_sequence(type(row)) and any(issubclass(kind, others) for kind in set(map(type, row)))


def _width(rows: Sequence[Any], field: str) -> int:
    widths = [len(row) if _is_sequence(type(row)) else None for row in rows]
    width = next(each for each in widths if each is not None)
    for number, found in enumerate(widths, 1):
        if found != width:
            raise invalid(field, f"row {number:,} should have {width} values, like the others")
    return width


def _are_vectors(cells: Sequence[Any]) -> bool:
    """Whether the cells are lists of numbers, all of one length."""
    present = [cell for cell in cells if cell is not None]
    if not all(_is_sequence(type(cell)) and not isinstance(cell, Mapping | set) for cell in present):
        return False
    if len(set(map(len, present))) > 1 or not len(present[0]):
        return False
    loose = [cell for cell in present if not isinstance(cell, np.ndarray) or cell.dtype.kind not in "biuf"]
    if any(all(item is None for item in cell) for cell in loose):
        return False  # packed, it would pass for a missing list
    return not any(issubclass(kind, str | Mapping) for cell in loose for kind in set(map(type, cell)))


def _json_text(cell: Any) -> Any:
    """An object or a list as JSON text. Any other cell stays as it is."""

    def simple(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): simple(inner) for key, inner in value.items()}
        if _is_sequence(type(value)):
            return [simple(item) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
        return _json_value(plain(value))

    return json.dumps(simple(cell)) if _is_sequence(type(cell)) else cell


def _vectors(cells: Sequence[Any], field: str) -> NDArray[Any]:
    gap = [None] * len(next(cell for cell in cells if _is_sequence(type(cell))))
    rows = [gap if cell is None else cell for cell in cells]
    _width(rows, field)
    try:
        return np.array(rows, np.float64).reshape(len(rows), -1)
    except (TypeError, ValueError) as error:
        raise invalid(field, f"a vector must hold only numbers ({error})") from None
