"""Finding the rows that are copies of one another, and so must stay on one side of a split.

Equal rows are not always copies. Where inputs take few values, separate cases come out equal, and new rows
will equal them too. Keeping those together would score a model on inputs that it never saw.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples

_BLOCK_CELLS = 1 << 17
_COMMON_SHARE, _COMMON_ROWS = 0.02, 10  # inputs that fill this much of a table are simply common
_MIXED_SHARE = 0.25  # of rows whose inputs recur with another target, from which all inputs are taken to
_FILLED_SHARE = 0.5  # of the combinations of the columns' values, from which new rows mostly repeat one
_MOST_VALUES = 32  # of a number, above which it is a measurement that would not recur by chance


def first_copies(examples: Examples, rows: Indices, numbers: int) -> Indices:
    """For each of `rows`, the position among them of its first copy, which may be itself.

    An encoded row begins with this many `numbers`, and the rest are codes.
    """
    own = np.arange(len(rows))
    hashes = _hashes(examples.x, rows)
    if np.diff(np.sort(hashes)).all():
        return own
    _, firsts, inputs, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    targets = np.unique(_hashes(examples.y, rows), return_inverse=True)[1]
    _, first_equals, equals = np.unique(inputs * len(rows) + targets, return_index=True, return_inverse=True)

    is_mixed = (np.bincount(inputs[first_equals]) > 1)[inputs]
    is_common = (counts >= max(_COMMON_ROWS, _COMMON_SHARE * len(rows)))[inputs]
    recurs = is_mixed | is_common
    has_texts = len(examples.bags.starts) > 0  # which, unlike codes, come from no fixed list
    if is_mixed.mean() >= _MIXED_SHARE or (
        not has_texts and _fills_its_grid(examples.x, rows[firsts], numbers)
    ):
        recurs[:] = True
    # Separate cases do not also agree on a target that varies for their inputs, and that no other row has.
    is_measured = len(np.unique(targets)) > max(_MOST_VALUES, len(first_equals) / 2)
    is_unique = (np.bincount(targets[first_equals]) == 1)[targets]
    copies = np.where(recurs & ~(is_mixed & is_unique & is_measured), own, first_equals[equals])
    if np.count_nonzero(copies != own) <= _MIXED_SHARE * (len(rows) - len(firsts)):
        return copies
    # Many equal inputs are copies. To part the others because their targets differ would let a row's fold
    # give its target away.
    return np.where(is_common, own, firsts[inputs])


def _hashes(matrix: Floats, rows: Indices) -> NDArray[np.uint64]:
    factors = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64) | np.uint64(1)
    step = _BLOCK_CELLS // matrix.shape[1] + 1
    blocks = (matrix[rows[start : start + step]] + np.float32(0) for start in range(0, len(rows), step))
    return np.concatenate([block.view(np.uint32) @ factors for block in blocks])  # adding 0 turned -0 into 0


def _fills_its_grid(x: Floats, distinct: Indices, numbers: int) -> bool:
    """Whether a row drawn from the columns' values, each by itself, would mostly be one of these."""
    expected: NDArray[Any] = np.full(len(distinct), float(len(distinct)))
    for column in range(x.shape[1]):
        _, values, counts = np.unique(x[distinct, column], return_inverse=True, return_counts=True)
        expected *= counts[values] / len(distinct)
        if (column < numbers and len(counts) > _MOST_VALUES) or np.median(expected) < _FILLED_SHARE:
            return False
    return True
