"""Views of matrices, and copies of them in the layouts that products read."""

from typing import NamedTuple

from nn_core.kernels.jit import inlined, kernel
from nn_core.kernels.scalars import bfloat16_pair
from nn_core.kernels.simd import LANES, Pointer, at, copy_vector, transpose_block


class Matrix(NamedTuple):
    """With a stride for each axis, a matrix can be read transposed."""

    data: Pointer
    row_stride: int
    column_stride: int


@inlined
def from_cell(matrix: Matrix, row: int, column: int) -> Matrix:
    """The part of a matrix that starts at this cell."""
    return Matrix(cell(matrix, row, column), matrix.row_stride, matrix.column_stride)


@inlined
def cell(matrix: Matrix, row: int, column: int) -> Pointer:
    return at(matrix.data, row * matrix.row_stride + column * matrix.column_stride)


@inlined
def copy(out: Pointer, source: Pointer, count: int) -> None:
    """Copy `count` floats. LLVM vectorises a plain loop only for rows several vectors long."""
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        copy_vector(at(out, i), at(source, i))
    for i in range(whole, count):
        out[i] = source[i]


@inlined
def pack(room: Pointer, source: Matrix, rows: int, columns: int) -> Matrix:
    """A copy of a row-major matrix (rows, columns), with no gaps between its rows."""
    for row in range(rows):
        copy(at(room, row * columns), cell(source, row, 0), columns)
    return Matrix(room, columns, 1)


@kernel
def transpose(room: Pointer, source: Matrix, rows: int, columns: int) -> Matrix:
    """A row-major copy of a matrix (rows, columns) that is stored by columns."""
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for column in range(0, whole_columns, LANES):
        for row in range(0, whole_rows, LANES):
            block = cell(source, row, column)
            transpose_block(at(room, row * columns + column), columns, block, source.column_stride)
    for row in range(0 if whole_columns < columns else whole_rows, rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            room[row * columns + column] = cell(source, row, column)[0]
    return Matrix(room, columns, 1)


@kernel
def pair_columns(room: Pointer, source: Matrix, rows: int, columns: int) -> Matrix:
    """A copy in bfloat16, in which each two neighbours in a row share a float."""
    if source.column_stride != 1:
        pair_rows(room, Matrix(source.data, source.column_stride, 1), columns, rows)
        return Matrix(room, 1, rows)
    half = columns // 2
    for row in range(rows):
        given, into = cell(source, row, 0), at(room, row * half)
        for i in range(half):
            into[i] = bfloat16_pair(given[2 * i], given[2 * i + 1])
    return Matrix(room, half, 1)


@kernel
def pair_rows(room: Pointer, source: Matrix, rows: int, columns: int) -> Matrix:
    """A copy in bfloat16, in which each two neighbours in a column share a float."""
    for pair in range(rows // 2):
        even, odd = cell(source, 2 * pair, 0), cell(source, 2 * pair + 1, 0)
        for i in range(columns):
            room[pair * columns + i] = bfloat16_pair(even[i], odd[i])
    return Matrix(room, columns, 1)
