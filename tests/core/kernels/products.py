"""Checks `matmul` at awkward sizes. It is a script, since a process compiles for one CPU only."""

from itertools import product

import numba
import numpy as np

from nn_core.kernels.matmul import (
    FROM_ROW,
    FROM_ZERO,
    PANEL_ROOM,
    Scratch,
    matmul,
    nothing_ahead,
    outer_product,
)
from nn_core.kernels.matrix import Matrix
from nn_core.kernels.simd import at


@numba.njit
def view(array):
    return Matrix(at(array, 0), array.strides[0] // 4, array.strides[1] // 4)


@numba.njit("void(f4[:, :], f4[:, :], i8, f4[:, :], f4[:, :], b1, f4[:])")
def multiply(out, start, start_stride, left, right, bfloat16, room):
    operands = view(out), Matrix(at(start, 0), start_stride, 1), view(left), view(right)
    if len(right) == 1 and bfloat16:  # which would change nothing at this depth
        outer_product(*operands, len(left), right.shape[1])
    else:
        matmul(*operands, len(left), *right.shape, Scratch(at(room, 0), bfloat16), nothing_ahead(at(out, 0)))


def check(rows, depth, columns):
    rng = np.random.default_rng(0)
    # Small whole numbers make every sum exact, in bfloat16 too.
    left, right, start = (
        rng.integers(-4, 5, shape).astype(np.float32)
        for shape in ((rows, depth), (depth, columns), (rows, columns))
    )
    starts = (FROM_ZERO, 0), (FROM_ROW, start[0]), (columns, start)
    lefts, rights = ((each, np.asfortranarray(each)) for each in (left, right))
    room = np.empty(PANEL_ROOM + left.size, np.float32)
    for (stride, added), *operands, bfloat16 in product(starts, lefts, rights, (False, True)):
        out = np.full((rows + 1, columns), 0.5, np.float32)
        multiply(out, start, stride, *operands, bfloat16, room)
        assert (out[:rows] == added + left @ right).all(), (rows, depth, columns)
        assert (out[rows] == 0.5).all(), "it wrote past the end"


if __name__ == "__main__":
    # The most rows and columns are enough for both operands to be packed.
    rows, columns = (1, 3, 4, 7, 8, 13, 17, 41), (1, 2, 3, 4, 8, 15, 16, 17, 37, 64, 100)
    for sizes in product(rows, (1, 5, 256, 300, 600), columns):
        check(*sizes)
