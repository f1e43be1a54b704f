"""Sorts rows into groups that are alike, both in the columns that matter to a model and in its answers."""

from statistics import NormalDist

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Floats, Indices

MOST_COLUMNS = 32  # by which rows are compared, and as many outputs

_EVENNESS = 0.05  # added to each group's variance, so that a large group of equal rows is cut too
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((each + 0.5) / 1000) for each in range(1000)])


def normal_scores(values: Doubles | Floats) -> Doubles:
    """The values' ranks, spread as a bell curve of variance 1. Equal values get equal scores."""
    _, distinct, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(values)
    return _standardised(_NORMAL_QUANTILES[(shares * len(_NORMAL_QUANTILES)).astype(int)][distinct])


def similar_rows(
    scores: Doubles, importances: Doubles, answers: Doubles, most: int, least_rows: int = 1
) -> list[Indices]:
    """Up to `most` groups, found by cutting the most varied in two across its principal axis (Boley, 1998).

    `scores` (rows, columns) are normal scores. Rare answers lie far from the rest, so they get small groups.
    """
    outputs = np.argsort(-_standardised(answers).var(axis=0), kind="stable")[:MOST_COLUMNS]
    scales = np.sqrt(importances / (importances.sum() or 1))
    points = np.column_stack([scores * scales, _standardised(answers[:, outputs])])

    def spread(rows: Indices) -> float:
        total = len(rows) * np.sqrt(points[rows].var(axis=0).sum() + _EVENNESS)
        return float(total) if len(rows) >= 2 * least_rows else 0

    groups = [np.arange(len(points))]
    spreads = [spread(groups[0])]
    while len(groups) < most and max(spreads):
        rows = groups[widest := spreads.index(max(spreads))]
        centred = points[rows] - points[rows].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        below = np.count_nonzero(along < 0) if np.ptp(along) > 1e-9 else len(rows) // 2
        cut = min(max(int(below), least_rows), len(rows) - least_rows)
        halves = np.split(rows[along.argsort(kind="stable")], [cut])
        groups[widest : widest + 1], spreads[widest : widest + 1] = halves, map(spread, halves)
    return groups


def _standardised(values: Doubles) -> Doubles:
    """With a mean of 0 in each column, and a total variance of 1 unless all are constant."""
    centred = values / (np.abs(values).max() or 1)  # so that no square overflows
    centred -= centred.mean(axis=0)
    return np.asarray(centred / max(np.sqrt(centred.var(axis=0).sum()), 1e-12))
