"""Checks `matmul` at awkward sizes. It is a script, since a process compiles for one CPU only."""

from itertools import product

import numba
import numpy as np

from nn_core.kernels.matmul import FROM_ROW, FROM_ZERO, Left, Rounding, matmul
from nn_core.kernels.simd import HAS_BFLOAT16, at


@numba.njit
def multiply(out, start, start_stride, left, row_stride, depth_stride, right, rows, bfloat16, room):
    operands = (
        at(out, 0),
        at(start, 0),
        start_stride,
        Left(at(left, 0), row_stride, depth_stride),
        at(right, 0),
    )
    matmul(*operands, rows, *right.shape, Rounding(bfloat16, at(room, 0)))


def check(rows, depth, columns):
    rng = np.random.default_rng(0)
    # Small whole numbers make every sum exact, in bfloat16 too.
    left, right, start = (
        rng.integers(-4, 5, shape).astype(np.float32)
        for shape in ((rows, depth), (depth, columns), (rows, columns))
    )
    starts = (FROM_ZERO, 0), (FROM_ROW, start[0]), (columns, start)
    operands, room = (
        [(left, depth, 1), (left.T.copy(), 1, rows)],
        np.empty(left.size + right.size, np.float32),
    )
    for (stride, added), operand, bfloat16 in product(starts, operands, {False, HAS_BFLOAT16}):
        out = np.full((rows + 1, columns), 0.5, np.float32)
        multiply(out, start, stride, *operand, right, rows, bfloat16, room)
        assert (out[:rows] == added + left @ right).all(), (rows, depth, columns)
        assert (out[rows] == 0.5).all(), "it wrote past the end"


if __name__ == "__main__":
    for sizes in product((1, 3, 4, 7, 13, 17), (1, 5, 256, 300, 600), (1, 3, 8, 15, 16, 17, 37, 64, 100)):
        check(*sizes)
