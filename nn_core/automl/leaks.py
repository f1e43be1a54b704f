"""Finding columns that alone decide the target, which often means that they were filled in afterwards."""

import numpy as np

from nn_core.features.encoder import Encoder
from nn_core.model.outputs import Task
from nn_core.training.dataset import Prepared

_SAMPLED_CELLS, _SAMPLED_ROWS = 500_000, 5000
_LEAST_ROWS, _LEAST_CHANGES = 30, 15
_CLASS_RATIO, _NUMBER_RATIO = 0.02, 0.002  # the latter leaves 0.2% of the ranks' variance unexplained


def deciding_columns(encoder: Encoder, data: Prepared) -> list[str]:
    """The columns by which sorting the rows puts equal classes, or nearly equal targets, side by side."""
    rows = data.rows[data.copies == np.arange(len(data.rows))]
    if len(encoder.features) < 2 or len(rows) < _LEAST_ROWS:
        return []
    x, owners = data.examples.x, encoder.owners()
    size = min(len(rows), _SAMPLED_ROWS, max(_SAMPLED_CELLS // len(owners), 500))
    rows = np.random.default_rng(0).choice(rows, size, replace=False)  # in random order, which breaks ties
    orders = np.argsort(x[rows].T, axis=1, kind="stable")
    truth = data.truth[rows]
    if truth.ndim == 1:
        needed = len(np.unique(truth)) - 1
        by_chance = np.count_nonzero(np.diff(truth)) - needed
        changes = np.count_nonzero(np.diff(truth[orders]), axis=1) - needed
        # Levels have no order, so the class may change between any two.
        codes = np.sort(x[rows, encoder.numbers :].T, axis=1)
        within = (np.diff(truth[orders[encoder.numbers :]]) != 0) & (np.diff(codes) == 0)
        pairs = np.mean(np.diff(codes) == 0, axis=1)
        changes[encoder.numbers :] = np.where(pairs > 0.5, within.sum(axis=1) / np.maximum(pairs, 0.5), size)
        decides = (changes <= _CLASS_RATIO * by_chance) & (by_chance >= _LEAST_CHANGES)
    elif data.head.task is Task.MULTILABEL:
        by_chance = np.count_nonzero(np.diff(truth, axis=0), axis=0) - 1
        decides = np.zeros(len(owners), bool)
        for target, chance in zip(truth.T, by_chance, strict=True):
            if chance >= _LEAST_CHANGES:
                decides |= np.count_nonzero(np.diff(target[orders]), axis=1) - 1 <= _CLASS_RATIO * chance
    else:
        decides = np.zeros(len(owners), bool)
        for target in truth.T:
            ranks = np.searchsorted(np.sort(target), target)
            if np.count_nonzero(np.diff(ranks)) >= _LEAST_CHANGES:
                decides |= np.mean(np.diff(ranks[orders]) ** 2, axis=1) <= _NUMBER_RATIO * 2 * ranks.var()
    decides[len(owners) - len(encoder.terms) :] = False  # a bag's index only follows the order of the rows
    return list(dict.fromkeys(name for name, found in zip(owners, decides, strict=True) if found))
