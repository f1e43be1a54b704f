"""Where the bins of each number's embedding go."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.layout import Floats
from nn_core.networks.architecture import Embedding

_COARSE_BINS, _FINE_BINS = 12, 48
_REPEATS = 5  # rows per distinct value, from which single values may matter, as with prices or places
_EXTRA_EMBEDDINGS = 32  # shared among such columns
_MOST_STRETCHES = 12
_MOST_MONTHS, _LEAST_MONTH_ROWS = 96, 50


def coarse_embeddings(sample: Floats) -> list[Embedding]:
    """A few bins to a column, which keeps its effect smooth."""
    return [
        Embedding(column, knots=tuple(_knots(values, counts, _COARSE_BINS)))
        for column, (values, counts) in _tallies(sample)
    ]


def fine_embeddings(sample: Floats, most_stretches: int = _MOST_STRETCHES) -> list[Embedding]:
    """Many bins. A column whose values recur gets several embeddings, each for a stretch of its range."""
    embeddings = []
    recurring = [
        column
        for column, (values, _) in _tallies(sample)
        if _FINE_BINS < len(values) <= len(sample) / _REPEATS
    ]
    most = min(most_stretches, len(sample) // 1000, 1 + _EXTRA_EMBEDDINGS // max(len(recurring), 1))
    for column, (values, counts) in _tallies(sample):
        stretches = max(1, min(most, math.ceil(len(values) / _FINE_BINS))) if column in recurring else 1
        embeddings += _in_stretches(column, _knots(values, counts, stretches * _FINE_BINS), stretches)
    return embeddings


def month_embeddings(column: int, dates: Floats, months: NDArray[np.datetime64]) -> list[Embedding]:
    """Bins for encoded dates, with a narrow one across each turn of the month, when prices tend to step."""
    distinct, rows = np.unique(dates, return_index=True)
    turns = np.flatnonzero(np.diff(months[rows]))
    knots = np.union1d(distinct[turns], distinct[turns + 1])[-2 * _MOST_MONTHS :]
    has_all = len(distinct) <= max(_FINE_BINS, len(turns)) + 1  # each date is an edge already, or a month
    if has_all or not 0 < len(turns) <= len(dates) / _LEAST_MONTH_ROWS:
        return []
    return _in_stretches(column, knots.tolist(), math.ceil(len(knots) / _FINE_BINS))


def _in_stretches(column: int, knots: list[float], stretches: int) -> list[Embedding]:
    cuts = sorted({part * (len(knots) - 1) // stretches for part in range(stretches + 1)})
    return [Embedding(column, knots=tuple(knots[start : stop + 1])) for start, stop in pairwise(cuts)]


def _tallies(sample: Floats) -> Iterator[tuple[int, tuple[Floats, NDArray[Any]]]]:
    """Each column's distinct values and their counts, one at a time. Two values need no embedding."""
    tallies = (np.unique(column, return_counts=True) for column in sample.T)
    return ((column, tally) for column, tally in enumerate(tallies) if len(tally[0]) > 2)


def _knots(values: Floats, counts: NDArray[Any], bins: int) -> list[float]:
    if len(values) > bins + 1:
        # With plain quantiles, one very common value such as zero would swallow most of the bins.
        mass = np.cumsum(np.sqrt(counts))
        values = np.unique(values[np.searchsorted(mass, np.linspace(0, 1, bins + 1) * mass[-1])])
    return list(values.tolist())
