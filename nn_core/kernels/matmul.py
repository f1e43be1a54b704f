"""Matrix products.

Every sum runs in the same order whatever the number of rows, so a row gets the same answer alone
as in a batch. BLAS promises no such thing, and its call overhead dwarfs a small layer's work.
"""

from typing import NamedTuple

import numpy as np

from nn_core.kernels.jit import inlined, kernel, summing
from nn_core.kernels.matrix import Matrix, cell, from_cell, pack, pair_columns, pair_rows, transpose
from nn_core.kernels.scalars import ZERO
from nn_core.kernels.simd import HAS_AVX512, HAS_BFLOAT16, LANES, QUAD, Pointer, at, register_tile

# The row strides of `start`, beside that of a whole matrix: add nothing, or one row to every row.
FROM_ZERO, FROM_ROW = -1, 0

# A tall tile has as many sums as fit 32 vector registers or 16, and a short one just enough to keep
# both multiply-add units busy.
_TALL, _SHORT = 8 if HAS_AVX512 else 6, 4
_PANEL = 2 * LANES
_DEPTH = 256  # keeps a panel of the right operand in cache
_TINY = 8  # multiplications; a masked store would hold up the next load for longer than they take
PANEL_ROOM = 2 * _DEPTH * _PANEL  # floats, for a panel's packed or transposed copy and its rounded one

# An operand that is read in long strides crowds into a few sets of the L1 cache, so a packed copy of
# it is quicker. AVX-512's panels would fill that cache even so.
PACKS = not HAS_AVX512
_CACHED = 4096  # floats that an operand may span and still stay in that cache
_REUSES = 6  # tiles that must read a copy to repay it

_tall_tile = register_tile(_TALL, 2, fetches=True)
_paired_tile = register_tile(_TALL, 2, fetches=True, paired=HAS_BFLOAT16)
_paired_edge_tile = register_tile(_TALL, 1, masked=True, paired=HAS_BFLOAT16)
_tall_edge_tile, _short_edge_tile, _corner_tile = (
    register_tile(n, 1, masked=True) for n in (_TALL, _SHORT, 1)
)
_short_tile = register_tile(_SHORT, 2)
_longest_row_tile, _long_row_tile, _row_tile = (register_tile(1, n) for n in (8, 4, 2))
_vector_tile, _quad_tile, _scalar_tile = (register_tile(1, 1, lanes=n) for n in (LANES, QUAD, 1))


class Scratch(NamedTuple):
    """One thread's room for copies of operands: packed, transposed or rounded."""

    room: Pointer  # for PANEL_ROOM floats, and then the left operand, if it is transposed or may be rounded
    bfloat16: bool  # whether large products may round their operands to it. Sums stay float32


class Ahead(NamedTuple):
    """Arrays that the caller is about to write, which a product fetches as it goes.

    A core must take a cache line from every other that has read it before it can write there. That
    takes hundreds of nanoseconds between distant cores, but costs nothing behind arithmetic.
    """

    arrays: tuple[Pointer, Pointer, Pointer]
    size: int  # of each


@inlined
def nothing_ahead(out: Pointer) -> Ahead:
    return Ahead((out, out, out), 0)


@inlined
def matmul(
    out: Matrix,
    start: Matrix,
    left: Matrix,
    right: Matrix,
    rows: int,
    depth: int,
    columns: int,
    scratch: Scratch,
    ahead: Ahead,
) -> None:
    """out (rows, columns) = start + left (rows, depth) @ right (depth, columns). Either may be transposed."""
    if rows * depth * columns <= _TINY:
        _scalar_product(out, start, left, right, rows, depth, columns)
    elif right.column_stride != 1 or rows >= _SHORT:
        _tiled_product(out, start, left, right, rows, depth, columns, scratch, ahead)
    else:
        _row_products(out, start, left, right, 0, rows, depth, columns)


@inlined
def _scalar_product(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, depth: int, columns: int
) -> None:
    for row in range(rows):
        for column in range(columns):
            total = ZERO if start.row_stride == FROM_ZERO else cell(start, row, column)[0]
            for i in range(depth):
                total += cell(left, row, i)[0] * cell(right, i, column)[0]
            cell(out, row, column)[0] = total


@inlined
def _operands(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, row: int, column: int
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Those of the tile whose first cell is at (row, column)."""
    into, base = from_cell(out, row, column), from_cell(start, row, column)
    return into, base, from_cell(left, row, 0), from_cell(right, 0, column)


@inlined
def outer_product(out: Matrix, start: Matrix, left: Matrix, right: Matrix, rows: int, columns: int) -> None:
    """A product of depth 1. No mask here: a masked load waits for the store beside it."""
    column = 0
    while column < columns:
        width = LANES if columns - column >= LANES else QUAD if columns - column >= QUAD else 1
        for row in range(rows):
            operands = _operands(out, start, left, right, row, column)
            if width == LANES:
                _vector_tile(*operands, 1, 0)
            elif width == QUAD:
                _quad_tile(*operands, 1, 0)
            else:
                _scalar_tile(*operands, 1, 0)
        column += width


@kernel
def _row_products(
    out: Matrix, start: Matrix, left: Matrix, right: Matrix, first: int, stop: int, depth: int, columns: int
) -> None:
    """Rows one at a time, in tiles long enough to keep the multiply-add units busy."""
    for row in range(first, stop):
        column = 0
        while column < columns:
            operands = _operands(out, start, left, right, row, column)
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


@kernel
def _tiled_product(
    out: Matrix,
    start: Matrix,
    left: Matrix,
    right: Matrix,
    rows: int,
    depth: int,
    columns: int,
    scratch: Scratch,
    ahead: Ahead,
) -> None:
    """Takes `right` a panel at a time, and passes every row over it while it is in cache."""
    (tall, tiled), transposed = _rows_in_tiles(rows), right.column_stride != 1
    rounds = HAS_BFLOAT16 and scratch.bfloat16 and depth % 2 == 0 and min(depth, columns) >= _PANEL
    pairs = pair_columns(at(scratch.room, PANEL_ROOM), left, tall, depth) if rounds else left
    steps = tall // _TALL * (columns // _PANEL) * (depth // 2 if rounds else depth)
    pace, fetched = _pace(ahead, steps), (0, 0)
    for done in range(0, depth, _DEPTH):
        span, strips, column = min(_DEPTH, depth - done), from_cell(left, 0, done), 0
        if _worth_packing(span * left.column_stride, columns // _PANEL):
            strips = transpose(at(scratch.room, PANEL_ROOM), strips, rows, span)
        while column < columns:
            width = _PANEL if columns - column >= _PANEL else min(LANES, columns - column)
            into, base = from_cell(out, 0, column), from_cell(out if done else start, 0, column)
            panel = from_cell(right, done, column)
            if transposed:
                panel = transpose(scratch.room, panel, span, width)
            elif width == _PANEL and _worth_packing(span * right.row_stride, rows // _TALL):
                panel = pack(scratch.room, panel, span, _PANEL)
            lefts, rights, length = strips, panel, span
            if rounds:
                rights = pair_rows(at(scratch.room, PANEL_ROOM // 2), panel, span, width)
                lefts, length = from_cell(pairs, 0, done // 2), span // 2
            for row in range(0, tall, _TALL):
                operands = _operands(into, base, lefts, rights, row, 0)
                if width == _PANEL:
                    coming, fetched = _next_stretch(ahead, fetched, length * pace // 4)
                    if rounds:
                        _paired_tile(*operands, length, width, coming, pace)
                    else:
                        _tall_tile(*operands, length, width, coming, pace)
                elif rounds:
                    _paired_edge_tile(*operands, length, width)
                else:
                    _tall_edge_tile(*operands, length, width)
            for row in range(tall, tiled, _SHORT):
                operands = _operands(into, base, strips, panel, row, 0)
                if width == _PANEL:
                    _short_tile(*operands, span, width)
                else:
                    _short_edge_tile(*operands, span, width)
            if transposed and tiled < rows:
                _row_products(into, base, strips, panel, tiled, rows, span, width)
            column += width
    if not transposed and tiled < rows:
        _row_products(out, start, left, right, tiled, rows, depth, columns)


@inlined
def _worth_packing(extent: int, tiles: int) -> bool:
    return PACKS and extent > _CACHED and tiles >= _REUSES


@inlined
def _rows_in_tiles(rows: int) -> tuple[int, int]:
    """Where the tall tiles end, and where the short ones after them do, so that the fewest rows are left."""
    rest = rows % _TALL
    if rows > _TALL and (rest + _TALL) % _SHORT < rest % _SHORT:
        rest += _TALL
    return rows - rest, rows - rest % _SHORT


@inlined
def _pace(ahead: Ahead, steps: int) -> int:
    """The bytes to fetch in each of a product's steps: enough to finish in time, but at most a line."""
    return min(4 * len(ahead.arrays) * ahead.size // max(steps, 1) + 1, 64) if ahead.size else 0


@inlined
def _next_stretch(ahead: Ahead, fetched: tuple[int, int], floats: int) -> tuple[Pointer, tuple[int, int]]:
    """Where to fetch `floats` next, and how far that gets: an array's index, and a place in it."""
    index, place = fetched
    if place + floats < ahead.size:
        return at(ahead.arrays[index], place), (index, place + floats)
    last = at(ahead.arrays[index], max(ahead.size - floats, 0))  # what follows may be another thread's
    return last, (min(index + 1, len(ahead.arrays) - 1), 0)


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
