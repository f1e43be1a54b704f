"""Telling counts from class codes, where a target is a short run of whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Table, kind_of

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 5000, 200
_DEVIATIONS = 3.0


def are_counts(column: NDArray[Any], inputs: Table) -> bool:
    """Whether its values thin out into a tail, and the inputs, as far as they show, treat them as ordered."""
    values, rows = np.unique(column[column == column], return_counts=True)
    # Ratings from 1 to 5, and up to three grades, are classes.
    long_enough = len(values) > 5 or (len(values) > 3 and values[0] == 0)
    return long_enough and values[0] >= 0 and _tapers(rows) and not _out_of_order(column.ravel(), inputs)


def _tapers(rows: NDArray[Any]) -> bool:
    """Whether the frequencies, but for chance, have one peak and then fall away to a rare last value."""
    peak = 1 + int(rows[1:].argmax())  # there may be a second, of extra zeros
    roots = 2 * np.sqrt(rows)  # each has a standard deviation of about 1
    sides = roots[peak:], roots[peak:0:-1]
    falls = all((side - np.minimum.accumulate(side)).max() < _DEVIATIONS * np.sqrt(2) for side in sides)
    has_tail = len(rows) - peak > 2 and rows[-1] <= rows[peak] / 4 and rows[-1] <= 0.03 * rows.sum()
    return bool(falls and has_tail)


def _out_of_order(target: NDArray[Any], inputs: Table) -> bool:
    """Whether the inputs' means jump about from value to value, as they do for classes.

    This is the lack-of-fit test of a parabola in the value, pooled over the inputs' ranks.
    """
    rows = np.flatnonzero(target == target)
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    numeric = [each for each in inputs.values() if isinstance(each, np.ndarray) and kind_of(each).is_numeric]
    if not numeric:
        return False
    x = np.column_stack([each[rows] for each in numeric[:_SAMPLED_COLUMNS]])
    x = x[:, :: x.shape[1] // _SAMPLED_COLUMNS + 1]
    ranks = np.column_stack([np.searchsorted(np.sort(each), each) for each in x.T]).astype(float)
    ranks = ranks[:, ranks.std(axis=0) > 0]
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    _, groups, sizes = np.unique(target[rows], return_inverse=True, return_counts=True)
    roots = np.sqrt(sizes)[:, None]
    means = np.eye(len(sizes))[groups].T @ ranks / roots  # scaled so that chance gives each a variance of 1
    basis, _ = np.linalg.qr(roots * np.vander(np.cumsum(sizes) - sizes / 2, 3))
    between, misfit = (means**2).sum(), ((means - basis @ (basis.T @ means)) ** 2).sum()
    within = max(1 - between / max(ranks.size, 1), 1e-9)
    chance = within * ranks.shape[1] * (len(sizes) - 3)
    excess = misfit - chance
    return bool(excess > _DEVIATIONS * np.sqrt(2 * within * max(chance, 0)) and excess > 0.15 * between)
