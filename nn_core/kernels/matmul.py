"""Matrix products.

Every sum runs in the same order whatever the number of rows, so a row gets the same answer alone
as in a batch. BLAS promises no such thing, and its call overhead dwarfs a small layer's work.
"""

from typing import NamedTuple

import numpy as np

from nn_core.kernels.jit import inlined, kernel, summing
from nn_core.kernels.scalars import ZERO, bfloat16_pair
from nn_core.kernels.simd import HAS_BFLOAT16, LANES, QUAD, Pointer, at, register_tile, transpose_block

# The strides of `start`, beside that of a whole matrix: add nothing, or one row to every row.
FROM_ZERO, FROM_ROW = -1, 0

# As many sums as keep both multiply-add units busy, and fit 32 vector registers or 16.
_ROWS = 8 if LANES == 16 else 6
_PANEL = 2 * LANES
_DEPTH = 256  # keeps a panel of the right operand in cache
_TINY = 8  # multiplications; a masked store would hold up the next load for longer than they take

_tile = register_tile(_ROWS, 2, masked=False)
_edge_tile = register_tile(_ROWS, 1, masked=True)
_paired_tile = register_tile(_ROWS, 2, masked=False, paired=HAS_BFLOAT16)
_paired_edge_tile = register_tile(_ROWS, 1, masked=True, paired=HAS_BFLOAT16)
_longest_row_tile = register_tile(1, 8, masked=False)
_long_row_tile = register_tile(1, 4, masked=False)
_row_tile = register_tile(1, 2, masked=False)
_corner_tile = register_tile(1, 1, masked=True)
_vector_tile, _quad_tile, _scalar_tile = (
    register_tile(1, 1, masked=False, lanes=n) for n in (LANES, QUAD, 1)
)


class Left(NamedTuple):
    """A left operand. With a stride for each axis, it can be read transposed."""

    data: Pointer
    row_stride: int
    depth_stride: int


class Rounding(NamedTuple):
    """Whether large products may round their operands to bfloat16. Sums stay float32."""

    wanted: bool
    room: Pointer  # for half as many floats as the operands have


@inlined
def matmul(
    out: Pointer,
    start: Pointer,
    start_stride: int,
    left: Left,
    right: Pointer,
    rows: int,
    depth: int,
    columns: int,
    rounding: Rounding,
) -> None:
    """out (rows, columns) = start + left (rows, depth) @ right (depth, columns)."""
    if rows * depth * columns <= _TINY:
        _scalar_product(out, start, start_stride, left, right, rows, depth, columns)
        return
    if depth == 1:
        _outer_product(out, start, start_stride, left, right, rows, columns)
        return
    tiled = rows - rows % _ROWS
    if tiled:
        paired = rounding.wanted and depth % 2 == 0 and min(depth, columns) >= _PANEL
        first, second, steps = left, right, depth
        if paired:
            (first, second), steps = _pair_up(left, right, tiled, depth, columns, rounding.room), depth // 2
        _tiled_rows(out, start, start_stride, first, second, tiled, steps, columns, paired)
    for row in range(tiled, rows):
        strip, column = at(left.data, row * left.row_stride), 0
        while column < columns:
            into, base = at(out, row * columns + column), at(start, row * start_stride + column)
            operands = into, base, start_stride, strip, 0, left.depth_stride, at(right, column), columns
            if columns - column >= 4 * _PANEL:
                _longest_row_tile(*operands, depth, 0)
                column += 4 * _PANEL
            elif columns - column >= 2 * _PANEL:
                _long_row_tile(*operands, depth, 0)
                column += 2 * _PANEL
            elif columns - column >= _PANEL:
                _row_tile(*operands, depth, 0)
                column += _PANEL
            else:
                _corner_tile(*operands, depth, min(LANES, columns - column))
                column += LANES


@inlined
def _scalar_product(
    out: Pointer, start: Pointer, stride: int, left: Left, right: Pointer, rows: int, depth: int, columns: int
) -> None:
    for row in range(rows):
        for column in range(columns):
            total = ZERO if stride == FROM_ZERO else start[row * stride + column]
            for i in range(depth):
                total += (
                    left.data[row * left.row_stride + i * left.depth_stride] * right[i * columns + column]
                )
            out[row * columns + column] = total


@inlined
def _outer_product(
    out: Pointer, start: Pointer, stride: int, left: Left, right: Pointer, rows: int, columns: int
) -> None:
    """One row's share of a gradient. No mask here: a masked load waits for the store beside it."""
    column = 0
    while column < columns:
        width = LANES if columns - column >= LANES else QUAD if columns - column >= QUAD else 1
        for row in range(rows):
            into, base = at(out, row * columns + column), at(start, row * stride + column)
            factor = at(left.data, row * left.row_stride)
            operands = into, base, stride, factor, 0, 0, at(right, column), 0, 1, 0
            if width == LANES:
                _vector_tile(*operands)
            elif width == QUAD:
                _quad_tile(*operands)
            else:
                _scalar_tile(*operands)
        column += width


@kernel
def _tiled_rows(
    out: Pointer,
    start: Pointer,
    start_stride: int,
    left: Left,
    right: Pointer,
    rows: int,
    depth: int,
    columns: int,
    paired: bool,
) -> None:
    data, row_stride, depth_stride = left
    for done in range(0, depth, _DEPTH):
        span, column = min(_DEPTH, depth - done), 0
        while column < columns:
            width = _PANEL if columns - column >= _PANEL else min(LANES, columns - column)
            panel = at(right, done * columns + column)
            for row in range(0, rows, _ROWS):
                into, base = at(out, row * columns + column), at(start, row * start_stride + column)
                strip = at(data, row * row_stride + done * depth_stride)
                operands = into, base, start_stride, strip, row_stride, depth_stride, panel, columns
                if HAS_BFLOAT16 and paired and width == _PANEL:
                    _paired_tile(*operands, span, width)
                elif HAS_BFLOAT16 and paired:
                    _paired_edge_tile(*operands, span, width)
                elif width == _PANEL:
                    _tile(*operands, span, width)
                else:
                    _edge_tile(*operands, span, width)
            column += width
        start, start_stride = out, columns


@kernel
def _pair_up(
    left: Left, right: Pointer, rows: int, depth: int, columns: int, room: Pointer
) -> tuple[Left, Pointer]:
    """Both operands in bfloat16, with each two neighbours in depth sharing a float."""
    half = depth // 2
    lefts = at(room, half * columns)
    _pair_rows(room, right, columns, half, columns)
    if left.depth_stride != 1:
        _pair_rows(lefts, left.data, left.depth_stride, half, rows)
        return Left(lefts, 1, rows), room
    for row in range(rows):
        source, into = at(left.data, row * left.row_stride), at(lefts, row * half)
        for i in range(half):
            into[i] = bfloat16_pair(source[2 * i], source[2 * i + 1])
    return Left(lefts, half, 1), room


@inlined
def _pair_rows(out: Pointer, source: Pointer, stride: int, pairs: int, width: int) -> None:
    for pair in range(pairs):
        even, odd = at(source, 2 * pair * stride), at(source, (2 * pair + 1) * stride)
        for i in range(width):
            out[pair * width + i] = bfloat16_pair(even[i], odd[i])


@summing
def dot(left: Pointer, right: Pointer, count: int) -> np.float32:
    total = np.float32(0)
    for i in range(count):
        total += left[i] * right[i]
    return total


@inlined
def dots(out: Pointer, vector: Pointer, matrix: Pointer, rows: int, columns: int) -> None:
    """out (rows,) = matrix (rows, columns) @ vector."""
    if rows >= LANES and columns <= 4:
        _short_dots(out, vector, matrix, rows, columns)
    else:
        _dots(out, vector, matrix, rows, columns)


@kernel
def _short_dots(out: Pointer, vector: Pointer, matrix: Pointer, rows: int, columns: int) -> None:
    """Told how short the rows are, the compiler takes them side by side."""
    if columns == 1:
        _dots(out, vector, matrix, rows, 1)
    elif columns == 2:
        _dots(out, vector, matrix, rows, 2)
    elif columns == 3:
        _dots(out, vector, matrix, rows, 3)
    else:
        _dots(out, vector, matrix, rows, 4)


@inlined
def _dots(out: Pointer, vector: Pointer, matrix: Pointer, rows: int, columns: int) -> None:
    for row in range(rows):
        out[row] = dot(vector, at(matrix, row * columns), columns)


@kernel
def transpose(out: Pointer, source: Pointer, rows: int, columns: int) -> None:
    """out (columns, rows) = source (rows, columns), transposed."""
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for row in range(0, whole_rows, LANES):
        for column in range(0, whole_columns, LANES):
            transpose_block(at(out, column * rows + row), rows, at(source, row * columns + column), columns)
    for column in range(columns):
        for row in range(whole_rows if column < whole_columns else 0, rows):
            out[column * rows + row] = source[row * columns + column]
