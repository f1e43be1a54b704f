"""Looks up the target statistics of rows' codes. See `features/statistics.py`."""

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import entry_point
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.scalars import ZERO

CODE_SPAN = 1 << 17  # more than any code of a key


@entry_point
def extend_rows(
    x: Floats, numbers: int, slots: Indices, cells: NDArray[np.float64], values: Floats, out: Floats
) -> None:
    """Copy each row to `out`, with the `values` of its cell of each key put in after its `numbers`.

    `slots` (keys, 2) says which codes make each key. `cells` rise, and one that is absent has zeros.
    """
    width, added = values.shape[1], out.shape[1] - x.shape[1]
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i if i < numbers else i + added] = x[row, i]
        for key in range(len(slots)):
            first, second = x[row, numbers + slots[key, 0]], x[row, numbers + slots[key, 1]]
            cell = (key * CODE_SPAN + np.float64(first)) * CODE_SPAN + np.float64(second)
            place, span = 0, len(cells)
            while span > 1:  # a binary search without branches
                place += span // 2 * (cells[place + span // 2] <= cell)
                span -= span // 2
            is_known = span == 1 and cells[place] == cell
            for i in range(width):
                out[row, numbers + key * width + i] = values[place, i] if is_known else ZERO
