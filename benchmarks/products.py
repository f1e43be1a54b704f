"""Matrix products on one core beside BLAS, with this CPU's own instructions and with AVX2 alone."""

import os
import subprocess
import sys
from functools import partial

import numba
import numpy as np

from benchmarks import load
from benchmarks.harness import Options, against, heading, interleave, note, row
from nn_core.kernels.matmul import FROM_ZERO, Left, Rounding, matmul
from nn_core.kernels.simd import at
from nn_core.networks.network import aligned_zeros

# Both libraries choose their instructions once, so each choice needs a process.
CPUS = {
    "native": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "OPENBLAS_CORETYPE": "Haswell"},
}
SIZES = [(32, 64, 64), (64, 100, 37), (256, 256, 256), (128, 784, 256)]  # rows, depth, columns
REPEATS = 20  # to a call, which hides what calling from Python costs


@numba.njit
def ours(out, left, right):
    for _ in range(REPEATS):
        into, operand = at(out, 0), Left(at(left, 0), left.shape[1], 1)
        matmul(into, into, FROM_ZERO, operand, at(right, 0), len(left), *right.shape, Rounding(False, into))


@numba.njit
def blas(out, left, right):
    for _ in range(REPEATS):
        np.dot(left, right, out)


def matrix(*shape: int) -> np.ndarray:
    values = aligned_zeros(shape[0] * shape[1]).reshape(shape)
    values[:] = np.random.default_rng(0).integers(-4, 5, shape)
    return values


def compare(cpu: str, rounds: int) -> None:
    for rows, depth, columns in SIZES:
        out, left, right = matrix(rows, columns), matrix(rows, depth), matrix(depth, columns)
        sides, gigaflops = {}, 2e-9 * REPEATS * rows * depth * columns
        for side in (ours, blas):
            out[:] = 0
            side(out, left, right)
            assert (out == left @ right).all()
            sides[side.__name__] = partial(load.rate, partial(side, out, left, right), 0.1, gigaflops)
        mine, theirs = interleave(sides, rounds).values()
        row(cpu, f"{rows}x{depth}x{columns}", mine, theirs, *against(mine.median / theirs.median, least=1))


def run(options: Options) -> None:
    heading("Instructions", "Product", "neurond", "OpenBLAS", "Ratio", "Target")
    for cpu in options.chosen(CPUS):
        variables = os.environ | CPUS[cpu] | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, "-m", __name__, cpu, str(options.rounds)], env=variables, check=True)
    note("Figures are GFLOP/s on one core.")


if __name__ == "__main__":
    compare(sys.argv[1], int(sys.argv[2]))
