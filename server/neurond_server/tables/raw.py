"""Columns whose cells have no kind yet, in each of the forms they arrive in."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurond_server.tables.remarks import Remark
from nn_core.data.columns import EXACT, Categories
from nn_core.errors import InputError, quoted

# A typed array, dictionary-coded text, or JSON values. Text from a file stays in an Arrow array.
Cells: TypeAlias = NDArray[Any] | Categories | list[Any] | pa.StringArray
Batch: TypeAlias = Mapping[str, Cells]


class Unordered(dict[str, Cells]):
    """A batch of a message's objects. Their keys arrive in no order, so they cannot stand for positions."""


@dataclass(frozen=True)
class Block:
    """Some rows of a source, with what its format says about them."""

    columns: Batch
    separator: str = ""  # of a delimited text file
    named: bool = True  # False where "0", "1", ... stand in for a header
    empty_rows: int = 0  # passed over, for having no value in any cell
    laid_out: bool = False  # a text file or a sheet, in which people put notes and totals
    header_rows: tuple[tuple[str, ...], ...] = ()  # as they were written, which a long report repeats
    remarks: tuple[Remark, ...] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the error for whoever needs such a column


def count_rows(columns: Batch) -> int:
    lengths = {len(cells): name for name, cells in columns.items()}
    if len(lengths) > 1:
        sizes = " and ".join(f"{quoted(name)} has {rows}" for rows, name in list(lengths.items())[:2])
        raise InputError(f"every column needs the same number of rows, but {sizes}")
    return next(iter(lengths), 0)


def flat(cell: Any) -> Any:
    """Keep scalars and vectors. Any other structure becomes its JSON text, which can be a category."""
    kind = type(cell)
    if kind is not dict and (kind is not list or {list, dict}.isdisjoint(map(type, cell))):
        return cell
    # A message keeps neither the order of keys nor 1 apart from 1.0, and a file must read the same.
    return json.dumps(json.loads(json.dumps(cell), parse_int=float), sort_keys=True)


def in_zone(dates: NDArray[Any], zone: str) -> NDArray[Any]:
    """Mark dates as instants in UTC that belong to a zone. The mark is in the dtype, so slices keep it."""
    return dates.astype("M8[us]").view(np.dtype("M8[us]", metadata={"zone": zone}))


def zone_of(dates: NDArray[Any]) -> str:
    metadata = dates.dtype.metadata
    return str(metadata.get("zone", "")) if metadata else ""


def values(cells: Cells) -> list[Any]:
    """The cells as JSON values."""
    if isinstance(cells, list):
        return cells
    if isinstance(cells, Categories):
        return [None if code < 0 else cells.levels[code] for code in cells.codes.tolist()]
    if not isinstance(cells, np.ndarray):
        return list(cells.to_pylist())
    if zone := zone_of(cells):
        local = pa.array(cells.view("M8[us]")).cast(pa.timestamp("us", zone))
        return list(pc.strftime(local, "%Y-%m-%dT%H:%M:%S%z").to_pylist())
    if cells.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(cells, "auto").tolist()]
    if cells.dtype.kind == "m":
        return [None if span is None else str(span) for span in cells.astype("m8[us]").tolist()]
    if cells.dtype == np.float32 and cells.ndim == 1:
        cells = cells.astype(str).astype(np.float64)  # 0.1, where widening gives 0.10000000149
    return list(cells.tolist())


def texts(cells: Cells) -> list[str]:
    """The cells as a file would spell them."""
    if isinstance(cells, pa.StringArray):
        return list(cells.fill_null("").to_pylist())
    found = values(cells)
    return list(found if set(map(type, found)) == {str} else map(_text, found))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT:
        return str(int(cell))  # the id 7 arrives as 7.0 from JSON, or beside a gap
    return cell if isinstance(cell, str) else "" if cell is None or cell != cell else json.dumps(cell)


def are_texts(cells: Cells) -> bool:
    """Whether every cell is known to be text or missing."""
    return (
        set(map(type, cells)) <= {str, NoneType} if isinstance(cells, list) else isinstance(cells, pa.Array)
    )


def strings(cells: Cells) -> list[str]:
    """The cells that are text, mostly without repeats."""
    if isinstance(cells, np.ndarray):
        return []
    return [
        cell
        for cell in (cells if isinstance(cells, list) else distinct(cells).levels)
        if isinstance(cell, str)
    ]


def distinct(cells: Cells) -> Categories:
    """The cells as indices into the values that occur, so that each value is parsed once."""
    if isinstance(cells, Categories):
        used = np.flatnonzero(np.bincount(cells.codes + 1, minlength=1)[1:])
        if len(used) == len(cells.levels):
            return cells
        codes = np.where(cells.codes < 0, -1, np.searchsorted(used, cells.codes))
        return Categories(codes.astype(np.int32), [cells.levels[code] for code in used.tolist()])
    if isinstance(cells, pa.Array):
        coded = cells.dictionary_encode()  # which does nothing to an array that is coded already
        return Categories(np.asarray(coded.indices.fill_null(-1)), coded.dictionary.to_pylist())
    return Categories.of(json.dumps(cell) if isinstance(cell, list) else cell for cell in values(cells))


def join(parts: Iterable[Cells]) -> Categories:
    """Concatenate columns of any form."""
    coded = [distinct(part) for part in parts]
    merged = Categories.of(level for part in coded for level in part.levels)
    renumberings = np.split(merged.codes, np.cumsum([len(part.levels) for part in coded])[:-1])
    codes = [np.append(new, np.int32(-1))[part.codes] for new, part in zip(renumberings, coded, strict=True)]
    return Categories(np.concatenate(codes), merged.levels)


def split(matrix: Cells, first_row: int) -> dict[str, Cells]:
    """The columns of a bare matrix, named by position. Its rows may mix types."""
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
        return {str(index): column for index, column in enumerate(matrix.T)}
    if not (isinstance(matrix, list) and matrix and isinstance(matrix[0], list)):
        return {"0": matrix}
    width = len(matrix[0])
    for row, cells in enumerate(matrix, first_row + 1):
        if not isinstance(cells, list) or len(cells) != width:
            raise InputError(f"row {row}: {quoted(cells)} should hold {width} values, like the first row")
    return {str(index): list(column) for index, column in enumerate(zip(*matrix, strict=True))}


def characters(text: pa.StringArray) -> tuple[NDArray[np.int32], bytes]:
    """Where each cell starts, and all of them end to end: searching these is faster than any cell loop."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return starts, b"" if data is None else data.to_pybytes()


def byte_values(text: pa.StringArray) -> NDArray[np.uint8]:
    """The bytes of all the cells, end to end and not copied."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)
