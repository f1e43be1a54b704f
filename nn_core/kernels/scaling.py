"""Scales and clips raw numbers into a network's inputs."""

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import entry_point
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.scalars import ONE, ZERO

_NINE, _MISSING = np.float32(9), np.float32(-0.0)


@entry_point
def scale(
    raw: NDArray[np.float64],
    centres: NDArray[np.float64],
    factors: NDArray[np.float64],
    with_missing: Indices,
    out: Floats,
) -> None:
    """Write each row's scaled numbers to `out`, then a missing-value indicator for each of `with_missing`.

    A missing number becomes -0.0, and no other does. Networks read it as 0, and `readings.py` as missing.
    """
    count = len(centres)
    for row in range(len(raw)):
        for i in range(count):
            z = np.float32(min(max((raw[row, i] - centres[i]) * factors[i], -1e6), 1e6))
            out[row, i] = _MISSING if np.isnan(raw[row, i]) else z / np.sqrt(ONE + z * z / _NINE) + ZERO
        for i in range(len(with_missing)):
            out[row, count + i] = np.isnan(raw[row, with_missing[i]])
