"""Makes a fit on plain numbers depend only on which rows there are, and how often, as scikit-learn expects.

Batches and folds are drawn by position, so the order of the rows would otherwise change the model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Table, take_rows
from nn_core.kernels.layout import Indices

_MOST_REPEATS = 5  # on average; above it, weighting the loss is much the quicker
_BLOCK_CELLS = 1 << 20


def are_plain_numbers(X: Any) -> bool:
    """Whether it is a matrix of numbers or a pandas frame of floats. Others may hold dates or ids."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "biuf"
    return all(str(dtype) in ("float32", "float64") for dtype in X.dtypes)


def in_fixed_order(X: Any, y: Table, weights: Any) -> tuple[Any, Table, Any]:
    """The rows in an order that their values decide, with small whole weights turned into repeats.

    Input that training will refuse is left alone, so that the error names the caller's row.
    """
    matrix = X if isinstance(X, np.ndarray) else X.to_numpy()
    factors = np.ones(len(matrix)) if weights is None else np.asarray(weights, float)
    targets = {name: np.asarray(column) for name, column in y.items()}
    fits = factors.shape == (len(matrix),) and all(len(each) == len(matrix) for each in targets.values())
    if not (fits and matrix.size and np.isfinite(factors).all() and factors.min() >= 0):
        return X, y, weights
    if np.isinf(matrix).any():
        return X, y, weights
    order = np.lexsort((factors, _hashes(matrix, *targets.values())))
    factors = factors[order]
    classes = (each[order] for each in targets.values() if each.dtype.kind == "i")
    keeps_classes = all(np.bincount(each, factors).all() for each in classes)
    if repeats := keeps_classes and (factors % 1 == 0).all() and 0 < factors.mean() <= _MOST_REPEATS:
        order = order.repeat(factors.astype(int))
    return matrix[order], take_rows(targets, order), None if repeats else factors


def _hashes(*columns: NDArray[Any]) -> Indices:
    """A number for each row, which depends on all the bits of its values."""
    step = max(1, _BLOCK_CELLS // columns[0].shape[1])
    width = np.column_stack([each[:1] for each in columns]).shape[1]
    multipliers, hashes = np.random.default_rng(0).integers(2**62, size=width) * 2 + 1, []
    for start in range(0, len(columns[0]), step):
        block = np.column_stack([each[start : start + step] for each in columns])
        bits = block.astype(float, "C").view(np.int64)
        hashes.append((bits ^ (bits >> 32)) @ multipliers)
    return np.concatenate(hashes)
