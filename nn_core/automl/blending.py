"""Calibrating the trained members, and weighting their families, on the rows that they held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.automl.recipe import Member
from nn_core.evaluation.scores import row_blocks
from nn_core.kernels.layout import Indices
from nn_core.model.outputs import Doubles
from nn_core.networks.network import Network
from nn_core.training.dataset import Prepared

_STEPS = 8  # families' weights are multiples of one over this
_SHARPNESS = np.geomspace(0.5, 2, 21)
_PRIOR_ROWS = 10  # the pull towards even weights and no sharpening, which only a small table feels
_CALIBRATED_CELLS = 200_000


@dataclass(frozen=True)
class Family:
    """Networks that differ only in their fold."""

    networks: list[Network]
    held_out: list[Indices]  # by each
    rows: Indices
    data: Prepared

    def outputs(self, part: slice) -> Doubles:
        """For a part of `rows`, each from the networks that held it out."""
        rows = self.rows[part]
        totals, counts = np.zeros((len(rows), self.networks[0].architecture.outputs)), np.zeros(len(rows))
        for network, held in zip(self.networks, self._held, strict=True):
            own = held[part]
            totals[own] += network.predict(self.data.examples.x, rows[own])
            counts[own] += 1
        totals /= counts[:, None]
        return totals

    @cached_property
    def gist(self) -> Doubles:
        """`_gist` of all the rows. With many classes, their whole outputs would not fit in memory."""
        parts = row_blocks(len(self.rows), self.networks[0].architecture.outputs)
        return np.concatenate([_gist(self.data, self.rows[part], self.outputs(part)) for part in parts])

    @cached_property
    def _held(self) -> list[NDArray[np.bool_]]:
        return [np.isin(self.rows, each) for each in self.held_out]

    def sharpened(self, factor: float) -> Self:
        twins = [network.copy() for network in self.networks]
        for twin in twins:
            for name in ("weights", "biases"):
                twin.arrays[f"{name}{len(twin.architecture.layers)}"] *= factor
        return replace(self, networks=twins)

    @property
    def parameter_count(self) -> int:
        return len(self.networks) * self.networks[0].architecture.parameter_count


class Blend(NamedTuple):
    families: list[Family]
    weights: list[float]

    @property
    def rows(self) -> Indices:
        return self.families[0].rows

    def answer(self, part: slice) -> Doubles:
        """The model's answers for a part of `rows`."""
        pairs = zip(self.families, self.weights, strict=True)
        blended = sum(weight * family.outputs(part) for family, weight in pairs if weight)
        return self.families[0].data.head.finish(np.asarray(blended))

    @property
    def shares(self) -> list[tuple[Network, float]]:
        pairs = zip(self.families, self.weights, strict=True)
        return [
            (one, weight / len(family.networks))
            for family, weight in pairs
            for one in family.networks
            if weight
        ]


def blend(members: Sequence[Member], networks: Sequence[Network], data: Prepared) -> Blend:
    groups = [
        [index for index, member in enumerate(members) if member.family == family]
        for family in dict.fromkeys(member.family for member in members)
    ]
    held_out = [[members[index].split[1].rows for index in group] for group in groups]
    # Only rows that every family held out can compare them.
    counts = [np.bincount(np.concatenate(each), minlength=len(data.truth)) for each in held_out]
    judge = Judge(data, rows := np.flatnonzero(np.all(counts, axis=0)))
    families = [
        Family([networks[index] for index in group], own, rows, data)
        for group, own in zip(groups, held_out, strict=True)
    ]
    families = [judge.calibrated(Blend([family], [1.0])).families[0] for family in families]
    return Blend(families, judge.best_weights(families))


def _gist(data: Prepared, rows: Indices, outputs: Doubles) -> Doubles:
    """Each row's probability of its true class, or its residuals. Blends can average these."""
    if data.head.classes:
        return np.asarray(outputs[np.arange(len(rows)), data.truth[rows]])
    return np.asarray(outputs - data.examples.y[rows])


class Judge:
    """Picks among candidates by their loss on some held-out rows."""

    def __init__(self, data: Prepared, rows: Indices) -> None:
        self._data, self._rows = data, rows
        self._weights = data.weights_of(rows)
        self._prior = _PRIOR_ROWS / len(rows)

    def fault(self, gist: Doubles) -> float:
        """The logarithm of the loss, so that a difference is a share."""
        head = self._data.head
        if head.classes:
            losses = -np.log((1 - head.floor) * gist + head.floor / len(head.classes))
            # A log loss near zero only says that these rows held no hard case, so it must not count for much.
            offset = 10 * self._prior
        else:
            losses, offset = (gist**2).sum(axis=1), 1e-12
        return float(np.log(np.average(losses, weights=self._weights) + offset))

    def fault_of(self, blended: Blend) -> float:
        return self.fault(np.tensordot(blended.weights, [f.gist for f in blended.families], 1))

    def calibrated(self, blended: Blend) -> Blend:
        """Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017), with one factor for all members."""
        if not (classes := len(self._data.head.classes)):
            return blended
        sample = slice(None, None, len(self._rows) * classes // _CALIBRATED_CELLS + 1)
        judge = Judge(self._data, self._rows[sample])
        outputs = [family.outputs(sample) for family in blended.families]

        def fault(sharpness: float) -> float:
            powers = [each**sharpness for each in outputs]
            gists = [_gist(self._data, judge._rows, each) / each.sum(axis=1) for each in powers]
            return judge.fault(np.tensordot(blended.weights, gists, 1))

        factor = float(_SHARPNESS[judge._best(list(map(fault, _SHARPNESS)), 10 * np.log(_SHARPNESS) ** 2)])
        return Blend([family.sharpened(factor) for family in blended.families], blended.weights)

    def best_weights(self, families: Sequence[Family]) -> list[float]:
        count, gists = len(families), np.stack([family.gist for family in families])
        steps = [each for each in product(range(_STEPS + 1), repeat=count) if sum(each) == _STEPS]
        grid = np.array(steps) / _STEPS
        faults = [self.fault(np.tensordot(weights, gists, 1)) for weights in grid]
        return list(grid[self._best(faults, ((grid - 1 / count) ** 2).sum(axis=1))].tolist())

    def _best(self, faults: Sequence[float], departures: NDArray[Any]) -> int:
        return int(np.argmin(np.add(faults, self._prior * departures)))
