"""Matrix products.

Every sum runs in the same order whatever the number of rows, so a row gets the same answer alone
as in a batch. BLAS promises no such thing, and its call overhead dwarfs a small layer's work.
"""

import numpy as np

from nn_core.kernels.jit import kernel, summing
from nn_core.kernels.simd import LANES, Pointer, at, register_tile, transpose_block

# The strides of `start`, beside that of a whole matrix: add nothing, or one row to every row.
FROM_ZERO, FROM_ROW = -1, 0

# As many sums as fit in 32 vector registers, or in 16.
_ROWS, _VECTORS = (4, 4) if LANES == 16 else (6, 2)
_PANEL = _VECTORS * LANES
_EDGE_ROWS = 8
_DEPTH = 256  # keeps a panel of the right operand in cache

_tile = register_tile(_ROWS, _VECTORS, masked=False)
_row_tile = register_tile(1, _VECTORS, masked=False)
_edge_tile = register_tile(_EDGE_ROWS, 1, masked=True)
_corner_tile = register_tile(1, 1, masked=True)


@kernel
def matmul(
    out: Pointer,
    start: Pointer,
    start_stride: int,
    left: Pointer,
    row_stride: int,
    depth_stride: int,
    right: Pointer,
    rows: int,
    depth: int,
    columns: int,
) -> None:
    """out (rows, columns) = start + left (rows, depth) @ right (depth, columns).

    The left operand has two strides, so it can be read transposed.
    """
    for done in range(0, depth, _DEPTH):
        span = min(_DEPTH, depth - done)
        column = 0
        while column < columns:
            wide = columns - column >= _PANEL
            width = _PANEL if wide else min(LANES, columns - column)
            height = _ROWS if wide else _EDGE_ROWS
            panel = at(right, done * columns + column)
            row = 0
            while row < rows:
                into = at(out, row * columns + column)
                base = at(start, row * start_stride + column)
                strip = at(left, row * row_stride + done * depth_stride)
                tall = rows - row >= height
                operands = (into, base, start_stride, strip, row_stride, depth_stride, panel, columns)
                if wide and tall:
                    _tile(*operands, span, width)
                elif wide:
                    _row_tile(*operands, span, width)
                elif tall:
                    _edge_tile(*operands, span, width)
                else:
                    _corner_tile(*operands, span, width)
                row += height if tall else 1
            column += width
        start, start_stride = out, columns


@summing
def dot(left: Pointer, right: Pointer, count: int) -> np.float32:
    total = np.float32(0)
    for i in range(count):
        total += left[i] * right[i]
    return total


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
