"""Parquet and NumPy files."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurond_server.tables import footprint, limits, raw
from neurond_server.tables.raw import Block, Cells
from nn_core.data.columns import UNNAMED
from nn_core.errors import InputError, listed, quoted

_PAGE_BYTES = 2 << 20  # that Parquet's reader holds for a column: a dictionary and a page


def read_parquet(path: Path) -> Iterator[Block]:
    from pyarrow.parquet import ParquetFile

    # Spark's INT96 dates would overflow as nanoseconds.
    with ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us") as file:
        names, about = file.schema_arrow.names, file.metadata
        limits.check_columns(len(names))
        groups = [about.row_group(index).total_byte_size for index in range(about.num_row_groups)]
        limits.check_bytes(max(sum(groups), 8 * about.num_rows * len(names)))
        footprint.note_file(min(max(groups, default=0), _PAGE_BYTES * len(names)))
        if len(set(names)) < len(names):
            raise InputError(f"two columns have the same name, among {listed(names)}; rename one")
        size = 0
        for batch in file.iter_batches(limits.block_rows(len(names))):
            limits.check_bytes(size := size + batch.nbytes)
            batch.validate(full=True)
            yield Block(dict(zip(names, map(_from_arrow, batch.columns), strict=True)))


def _from_arrow(array: pa.Array) -> Cells:
    form, types = array.type, pa.types
    if types.is_dictionary(form):
        return _from_arrow(array.dictionary_decode())
    if types.is_decimal(form) and form.scale > 0:
        return _from_arrow(array.cast(pa.string()).cast(pa.float64()))
    if types.is_timestamp(form) and form.tz:
        return raw.in_zone(array.to_numpy(zero_copy_only=False), form.tz)
    if types.is_floating(form) or types.is_timestamp(form) or types.is_date(form) or types.is_duration(form):
        return array.to_numpy(zero_copy_only=False)
    if types.is_integer(form) or types.is_boolean(form):
        return array.to_pylist() if array.null_count else array.to_numpy(zero_copy_only=False)
    is_list = types.is_list(form) or types.is_large_list(form) or types.is_fixed_size_list(form)
    if is_list and (types.is_floating(form.value_type) or types.is_integer(form.value_type)):
        widths = pc.list_value_length(array).unique().to_pylist()
        if len(widths) != 1 or not widths[0]:
            return array.to_pylist()
        return array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
    try:
        return array.cast(pa.string())
    except pa.ArrowException:  # structs, maps and bytes
        return [None if cell is None else json.dumps(cell, default=str) for cell in array.to_pylist()]


def read_npy(path: Path) -> Iterator[Block]:
    limits.check_bytes(path.stat().st_size)
    return _array_blocks({UNNAMED: np.load(path, mmap_mode="r", allow_pickle=False)})


def read_npz(path: Path) -> Iterator[Block]:
    with ZipFile(path) as archive:
        names, size = archive.namelist(), sum(member.file_size for member in archive.infolist())
    limits.check_columns(len(names))
    limits.check_whole(size, "an .npz file", limits.NPZ_BYTES)
    footprint.note_file(size)
    with np.load(path, allow_pickle=False) as arrays:
        return _array_blocks(dict(arrays))


def _array_blocks(arrays: Mapping[str, NDArray[Any]]) -> Iterator[Block]:
    columns: dict[str, NDArray[Any]] = {}
    for name, array in arrays.items():
        columns |= {part: array[part] for part in array.dtype.names} if array.dtype.names else {name: array}
    for name, array in columns.items():
        readable = "biufUS" if array.ndim > 1 else "biufUSMm"
        if array.ndim == 0 or 0 in array.shape[1:] or array.dtype.kind not in readable:
            raise InputError(f"array {quoted(name)} is {array.dtype} of shape {array.shape}, not a column")
    step = limits.block_rows(sum([math.prod(array.shape[1:]) for array in columns.values()]))
    for start in range(0, raw.count_rows(columns), step):
        yield Block({name: _from_numpy(array[start : start + step]) for name, array in columns.items()})


def _from_numpy(array: NDArray[Any]) -> Cells:
    if array.ndim > 2:  # images, for one
        array = array.reshape(len(array), -1)
    if array.dtype.kind in "US":
        return list(array.astype(str).tolist())
    return np.asarray(array, array.dtype.newbyteorder("="))
