"""How columns are distributed, alone and together. These need no targets, so every row counts in full."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.features.encoder import Encoder
from nn_core.features.profile import Ties
from nn_core.kernels.layout import Floats

QUANTILES = 32
_MOVED = 0.15  # the least distance between two distributions that counts
_MOST_MOVED = 50  # columns that are tried in pairs
_MOST_COLUMNS = 500  # that are correlated
_MOST_TIES = 3
_TIED = 0.25  # the least correlation that counts
_SIGMAS = 5


def quantiles_of(values: Doubles) -> tuple[float, ...]:
    """Values that each stand for an equal share of those that are not missing."""
    ordered = np.sort(values[np.isfinite(values)])
    places = (2 * np.arange(QUANTILES) + 1) * len(ordered) // (2 * QUANTILES)
    return tuple(ordered[places].tolist()) if len(ordered) else ()


def swapped_pairs(
    before: Mapping[str, Sequence[float]], now: Mapping[str, Sequence[float]], rows: int
) -> Iterator[tuple[str, str]]:
    """The pairs of columns that have each taken on the other's quantiles. `rows` is the smaller sample's."""
    least = max(_MOVED, 2 * math.sqrt(2 / rows))  # chance exceeds the latter once in 1,500 times
    moved = {name: _distance(before[name], now[name]) for name in now if now[name] and before.get(name)}
    for one, other in combinations([name for name in moved if moved[name] > least][:_MOST_MOVED], 2):
        crossed = max(_distance(before[one], now[other]), _distance(before[other], now[one]))
        if crossed < min(moved[one], moved[other]) / 2:
            yield one, other


def growth(before: Sequence[float], now: Sequence[float]) -> float:
    """The typical ratio of a column's quantiles to its earlier ones. Zeros are the same in any unit."""
    ratios = [new / old for old, new in zip(before, now, strict=False) if old * new > 0]
    return float(np.median(ratios)) if ratios else 1.0


def _distance(one: Sequence[float], other: Sequence[float]) -> float:
    """The Kolmogorov-Smirnov distance between two rising lists of quantiles."""
    points = [*one, *other]
    first, second = (np.searchsorted(each, points, "right") / len(each) for each in (one, other))
    return float(np.abs(first - second).max())


class Correlations:
    """Spearman's correlations between columns. A category counts as whether it has its first level."""

    def __init__(self, encoder: Encoder, x: Floats) -> None:
        owners = encoder.owners()
        features = [
            each for each in encoder.features if each.has_unit or (each.code_sizes and not each.numbers)
        ]
        self._places = {each.name: place for place, each in enumerate(features[:_MOST_COLUMNS])}
        self._rows, ranks = len(x), np.zeros((len(self._places), len(x)))
        for own, name in zip(ranks, self._places, strict=True):
            slot = owners.index(name)
            values = x[:, slot] if slot < encoder.numbers else x[:, slot] == 1
            _, distinct, counts = np.unique(values, return_inverse=True, return_counts=True)
            own[:] = (counts.cumsum() - counts / 2)[distinct] - len(x) / 2
            own /= np.linalg.norm(own) or 1
        self._matrix = ranks @ ranks.T
        self._varies = self._matrix.diagonal() > 0
        np.fill_diagonal(self._matrix, 0)

    def ties(self, name: str) -> Ties:
        """The column's strongest correlations, of those that are far beyond chance."""
        if name not in self._places:
            return {}
        own, names = self._matrix[self._places[name]], list(self._places)
        least = max(_TIED, _SIGMAS / math.sqrt(self._rows))
        strongest = np.argsort(-np.abs(own))[:_MOST_TIES]
        return {names[place]: round(float(own[place]), 3) for place in strongest if abs(own[place]) >= least}

    def has_lost(self, name: str, ties: Ties) -> bool:
        """Whether all of a column's former ties have vanished, as they do when it is shuffled."""
        if name not in self._places:
            return False
        noise, own = 1 / math.sqrt(self._rows), self._matrix[self._places[name]]
        pairs = [
            (abs(before), abs(own[place]))
            for other, before in ties.items()
            if (place := self._places.get(other)) is not None and self._varies[place]
        ]
        vanished = all(now < min(before / 2, 3.5 * noise) for before, now in pairs)
        return vanished and any(before - now > _SIGMAS * noise for before, now in pairs)
