"""Calibrating the trained members, and weighting their families, on the rows that they held out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.automl.recipe import MemberPlan
from nn_core.evaluation.scores import row_blocks
from nn_core.kernels.layout import Indices
from nn_core.model.members import MEMBER_TYPES, Member
from nn_core.model.outputs import Doubles
from nn_core.networks.network import Network
from nn_core.training.dataset import Prepared

_PICKS = 8  # so the recipe's weights are multiples of an eighth
_TEMPERATURES = np.geomspace(2, 0.5, 21)
_PRIOR_ROWS = 10  # the strength, in rows, of the preference for even weights and a temperature of 1
_CALIBRATED_CELLS = 200_000


@dataclass(frozen=True)
class Family:
    """Members that differ only in the fold that they held out. They share a temperature."""

    members: list[Member]
    held_out: list[Indices]  # each member's held-out rows
    rows: Indices  # the rows on which families are compared
    data: Prepared
    temperature: float = 1.0

    def outputs(self, part: slice) -> Doubles:
        """The outputs for a part of `rows`, averaged over the members that held each row out."""
        rows, width = self.rows[part], self.members[0].architecture.outputs
        totals, counts = np.zeros((len(rows), width)), np.zeros(len(rows))
        for member, is_held_out in zip(self.members, self._is_held_out, strict=True):
            own = is_held_out[part]
            answers = np.zeros((np.count_nonzero(own), width))
            member.add_answers(answers, 1.0, self.temperature, self.data.examples.x, rows[own])
            totals[own] += answers
            counts[own] += 1
        totals /= counts[:, None]
        return totals

    @cached_property
    def row_fits(self) -> Doubles:
        """`_row_fits` of all the rows. With many classes, their whole outputs would not fit in memory."""
        parts = row_blocks(len(self.rows), self.members[0].architecture.outputs)
        return np.concatenate([_row_fits(self.data, self.rows[part], self.outputs(part)) for part in parts])

    @cached_property
    def _is_held_out(self) -> list[NDArray[np.bool_]]:
        return [np.isin(self.rows, each) for each in self.held_out]

    @property
    def parameter_count(self) -> int:
        return sum(member.architecture.parameter_count for member in self.members)


class Blend(NamedTuple):
    """A weighted average of families."""

    families: list[Family]
    weights: list[float]

    @property
    def rows(self) -> Indices:
        return self.families[0].rows

    def answer(self, part: slice) -> Doubles:
        """The model's held-out answers for a part of `rows`."""
        pairs = zip(self.families, self.weights, strict=True)
        blended = sum(weight * family.outputs(part) for family, weight in pairs if weight)
        return self.families[0].data.head.finish(np.asarray(blended))

    @property
    def weighted_members(self) -> list[tuple[Member, float, float]]:
        """Each member that has any weight, with its share and its temperature."""
        return [
            (member, weight / len(family.members), family.temperature)
            for family, weight in zip(self.families, self.weights, strict=True)
            for member in family.members
            if weight
        ]


def blend(plans: Sequence[MemberPlan], networks: Sequence[Network], data: Prepared) -> Blend:
    """Group the trained networks into families, calibrate each family, and choose their weights."""
    members = [
        MEMBER_TYPES[plan.kind].from_training(network, *plan.split[0])
        for plan, network in zip(plans, networks, strict=True)
    ]
    groups = [
        [index for index, plan in enumerate(plans) if plan.family == family]
        for family in dict.fromkeys(plan.family for plan in plans)
    ]
    held_out = [[plans[index].split[1].rows for index in group] for group in groups]
    # Only rows that every family held out can compare them.
    counts = [np.bincount(np.concatenate(each), minlength=len(data.truth)) for each in held_out]
    rows = np.flatnonzero(np.all(counts, axis=0))
    scorer = HeldOutScorer(data, rows)
    families = [
        Family([members[index] for index in group], own, rows, data)
        for group, own in zip(groups, held_out, strict=True)
    ]
    families = [scorer.calibrated(Blend([family], [1.0])).families[0] for family in families]
    return Blend(families, scorer.greedy_weights(families, _PICKS, prefer_even=True))


def _row_fits(data: Prepared, rows: Indices, outputs: Doubles) -> Doubles:
    """Each row's probability of its true class, or its residuals.

    These are linear in the outputs, so a blend's are the weighted average of its families'.
    """
    if data.head.classes:
        return np.asarray(outputs[np.arange(len(rows)), data.truth[rows]])
    return np.asarray(outputs - data.examples.y[rows])


class HeldOutScorer:
    """Chooses temperatures and weights by their loss on some held-out rows."""

    def __init__(self, data: Prepared, rows: Indices) -> None:
        self._data, self._rows = data, rows
        self._weights = data.weights_of(rows)
        self._prior = _PRIOR_ROWS / len(rows)

    def log_of_loss(self, blended: Blend) -> float:
        """The logarithm of the blend's loss. A difference between two is a relative change in loss."""
        return self._log_of_loss(np.tensordot(blended.weights, [f.row_fits for f in blended.families], 1))

    def calibrated(self, blended: Blend) -> Blend:
        """Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017), with one factor for all members."""
        if not (classes := len(self._data.head.classes)):
            return blended
        sample = slice(None, None, len(self._rows) * classes // _CALIBRATED_CELLS + 1)
        rows = self._rows[sample]
        scorer = HeldOutScorer(self._data, rows)
        outputs = [family.outputs(sample) for family in blended.families]

        def cost(temperature: float) -> float:
            powers = [each ** (1 / temperature) for each in outputs]
            fits = [_row_fits(self._data, rows, each) / each.sum(axis=1) for each in powers]
            penalty = 10 * scorer._prior * math.log(temperature) ** 2
            return scorer._log_of_loss(np.tensordot(blended.weights, fits, 1)) + penalty

        best = min(_TEMPERATURES.tolist(), key=cost)
        families = [replace(family, temperature=family.temperature * best) for family in blended.families]
        return Blend(families, blended.weights)

    def greedy_weights(
        self,
        families: Sequence[Family],
        picks: int,
        *,
        prefer_even: bool = False,
        most_families: float = math.inf,
        most_parameters: float = math.inf,
    ) -> list[float]:
        """Each family's weight, by greedy selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).

        Each of `picks` rounds adds the family that gives the average the lowest loss. A family may be picked
        many times, and its weight is its share of the picks. `prefer_even` penalises uneven weights.
        """
        sizes = np.array([family.parameter_count for family in families])
        counts, total = np.zeros(len(families)), np.zeros_like(families[0].row_fits)

        def cost(candidate: int) -> float:
            new_counts = counts + (np.arange(len(families)) == candidate)
            rounds = new_counts.sum()
            unevenness = float(((new_counts / rounds - 1 / len(families)) ** 2).sum())
            penalty = self._prior * unevenness if prefer_even else 0.0
            return self._log_of_loss((total + families[candidate].row_fits) / rounds) + penalty

        for _ in range(picks):
            used = counts > 0
            affordable = (sizes <= most_parameters - sizes @ used) & (used.sum() < most_families)
            chosen = min(np.flatnonzero(used | affordable).tolist(), key=cost)
            counts[chosen] += 1
            total += families[chosen].row_fits
        return list((counts / picks).tolist())

    def _log_of_loss(self, row_fits: Doubles) -> float:
        head = self._data.head
        if head.classes:
            losses = -np.log((1 - head.floor) * row_fits + head.floor / len(head.classes))
            # A log loss near zero only says that these rows held no hard case, so it must not count for much.
            offset = 10 * self._prior
        else:
            losses, offset = (row_fits**2).sum(axis=1), 1e-12
        return float(np.log(np.average(losses, weights=self._weights) + offset))
