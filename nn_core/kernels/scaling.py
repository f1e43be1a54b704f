"""Scales and clips raw numbers into a network's inputs."""

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import entry_point, inlined
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.scalars import ONE, ZERO, Real

_THREE, _NINE, _MISSING = np.float32(3), np.float32(9), np.float32(-0.0)


@entry_point
def scale(
    raw: NDArray[np.float64],
    centres: NDArray[np.float64],
    factors: NDArray[np.float64],
    with_missing: Indices,
    monotone: Indices,
    out: Floats,
) -> None:
    """Write each row's scaled numbers to `out`, then a missing-value indicator for each of `with_missing`.

    A missing number becomes -0.0, and no other does. Networks read it as 0, and `readings.py` as missing.
    The `monotone` numbers get the same clip in a form that rounding cannot put out of order.
    """
    count = len(centres)
    for row in range(len(raw)):
        for i in range(count):
            z = _standardised(raw[row, i], centres[i], factors[i])
            out[row, i] = _MISSING if np.isnan(raw[row, i]) else z / np.sqrt(ONE + z * z / _NINE) + ZERO
        for i in monotone:
            z = _standardised(raw[row, i], centres[i], factors[i])
            size = _THREE / np.sqrt(ONE + _NINE / (z * z))
            out[row, i] = _MISSING if np.isnan(raw[row, i]) else size if z >= ZERO else ZERO - size
        for i in range(len(with_missing)):
            out[row, count + i] = np.isnan(raw[row, with_missing[i]])


@inlined
def _standardised(value: float, centre: float, factor: float) -> Real:
    return np.float32(min(max((value - centre) * factor, -1e6), 1e6))
