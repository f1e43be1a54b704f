"""Calibrating the trained members, and weighting their families, on the rows that they held out."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.dataset import Prepared
from nn_core.head import Doubles
from nn_core.kernels.layout import Indices
from nn_core.network import Network
from nn_core.recipe import Member

_STEPS = 8  # families' weights are multiples of one over this
_SHARPNESS = np.geomspace(0.5, 2, 21)
_PRIOR_ROWS = 10  # the pull towards even weights and no sharpening, which only a small table feels
_FITTED_CELLS = 200_000


class Blend(NamedTuple):
    shares: list[float]  # of each member
    rows: Indices
    outputs: Doubles  # for those rows, from the members that held each out


def blend(members: Sequence[Member], networks: Sequence[Network], data: Prepared) -> Blend:
    """Classifiers are calibrated in place."""
    families = [
        [index for index, member in enumerate(members) if member.family == family]
        for family in dict.fromkeys(member.family for member in members)
    ]
    # Only rows that every family held out can compare them.
    held_out = [np.concatenate([members[index].split[1].rows for index in family]) for family in families]
    rows = np.flatnonzero(np.all([np.bincount(each, minlength=len(data.truth)) for each in held_out], axis=0))
    fitted = np.arange(0, len(rows), len(rows) * networks[0].architecture.outputs // _FITTED_CELLS + 1)
    judge = _Judge(data, rows[fitted])

    def answers(family: list[int]) -> Doubles:
        totals, counts = np.zeros((len(rows), networks[0].architecture.outputs)), np.zeros(len(rows))
        for index in family:
            own = np.isin(rows, members[index].split[1].rows)
            totals[own] += networks[index].predict(data.examples.x, rows[own])
            counts[own] += 1
        return totals / counts[:, None]

    if data.head.classes:
        for family in families:
            sharpness = judge.best_sharpness(answers(family)[fitted])
            for index in family:
                _sharpen(networks[index], sharpness)
    outputs = np.stack([answers(family) for family in families])
    weights = judge.best_weights(outputs[:, fitted])
    shares = {
        index: weight / len(family)
        for family, weight in zip(families, weights, strict=True)
        for index in family
    }
    return Blend([shares[index] for index in range(len(members))], rows, np.tensordot(weights, outputs, 1))


class _Judge:
    """Picks among candidates by their loss on some held-out rows."""

    def __init__(self, data: Prepared, rows: Indices) -> None:
        self._classes = data.truth[rows] if data.head.classes else None
        self._targets = data.examples.y[rows]
        self._weights = data.weights_of(rows)
        self._floor = data.head.floor

    def best_sharpness(self, probabilities: Doubles) -> float:
        """Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017)."""
        powers = (probabilities**sharpness for sharpness in _SHARPNESS)
        losses = [self._loss(each / each.sum(axis=1, keepdims=True)) for each in powers]
        return float(_SHARPNESS[self._best(losses, 10 * np.log(_SHARPNESS) ** 2)])

    def best_weights(self, outputs: Doubles) -> list[float]:
        count = len(outputs)
        grid = (
            np.array([each for each in product(range(_STEPS + 1), repeat=count) if sum(each) == _STEPS])
            / _STEPS
        )
        losses = [self._loss(np.tensordot(weights, outputs, 1)) for weights in grid]
        return list(grid[self._best(losses, ((grid - 1 / count) ** 2).sum(axis=1))].tolist())

    def _best(self, losses: Sequence[float], departures: NDArray[Any]) -> int:
        prior = _PRIOR_ROWS / len(self._targets)
        # A log loss near zero only says that these rows held no hard case, so it must not count for much.
        offset = 1e-12 if self._classes is None else 10 * prior
        return int(np.argmin(np.log(np.add(losses, offset)) + prior * departures))

    def _loss(self, outputs: Doubles) -> float:
        if self._classes is None:
            losses = ((outputs - self._targets) ** 2).sum(axis=1)
        else:
            chances = outputs[np.arange(len(outputs)), self._classes]
            losses = -np.log((1 - self._floor) * chances + self._floor / outputs.shape[1])
        return float(np.average(losses, weights=self._weights))


def _sharpen(network: Network, factor: float) -> None:
    last = len(network.architecture.layers)
    for name in (f"weights{last}", f"biases{last}"):
        network.arrays[name] *= factor
