"""Calibrating the trained members, and weighting their families, on the rows that they held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nn_core.automl.members import Trained
from nn_core.automl.plans import MemberPlan
from nn_core.data.columns import Doubles
from nn_core.evaluation.scores import row_blocks
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.model.members import Member
from nn_core.model.outputs import Task
from nn_core.networks.log_link import LogLinkNetwork
from nn_core.networks.network import Network
from nn_core.training.dataset import Prepared

_PICKS = 8  # so the recipe's weights are multiples of an eighth
_TEMPERATURES = np.geomspace(2, 0.5, 21)
_PRIOR_ROWS = 10  # the strength, in rows, of the preference for even weights and a temperature of 1
_CALIBRATED_CELLS = 200_000
_PARTS = 5
_CROSS_FITTED_CELLS = 100_000  # of answers. Among more, a few weights and temperatures cannot flatter.


class _Scored(NamedTuple):
    """A member, the rows that it is scored on, and its answers for them if those were kept."""

    member: Member
    examples: Examples
    rows: Indices
    answers: Floats

    def outputs(self, positions: Indices, temperature: float) -> Doubles:
        if not len(self.answers):
            outputs = np.zeros((len(positions), self.member.architecture.outputs))
            x, _, _, bags = self.examples
            self.member.add_answers(outputs, 1.0, temperature, x, self.rows[positions], bags)
            return outputs
        outputs = self.answers[positions].astype(np.float64)
        return (
            outputs if temperature == 1 else _tempered(outputs, temperature, self.member.gives_probabilities)
        )


@dataclass(frozen=True)
class Family:
    """Members that differ only in the fold that they held out. They share a temperature."""

    members: list[Member]
    scored: list[_Scored]  # the same members, or their backtest
    data: Prepared
    temperature: float = 1.0

    def outputs(self, rows: Indices) -> Doubles:
        """The outputs for some held-out rows, averaged over the members that are scored on each."""
        totals, counts = np.zeros((len(rows), self.width)), np.zeros(len(rows))
        for each in self.scored:
            positions = np.searchsorted(each.rows, rows).clip(max=len(each.rows) - 1)
            own = each.rows[positions] == rows
            totals[own] += each.outputs(positions[own], self.temperature)
            counts[own] += 1
        totals /= counts[:, None]
        return totals

    def row_fits(self, rows: Indices) -> Doubles:
        """`_row_fits` of these rows. With many classes, their whole outputs would not fit in memory."""
        parts = (rows[part] for part in row_blocks(len(rows), self.width))
        return np.concatenate([_row_fits(self.data, part, self.outputs(part)) for part in parts])

    @property
    def width(self) -> int:
        return self.scored[0].member.architecture.outputs

    @property
    def parameter_count(self) -> int:
        return sum(member.architecture.parameter_count for member in self.members)


class Blend(NamedTuple):
    """A weighted average of families."""

    families: list[Family]
    weights: list[float]

    def answer(self, rows: Indices) -> Doubles:
        """The model's answers for some held-out rows."""
        pairs = zip(self.families, self.weights, strict=True)
        blended = sum(weight * family.outputs(rows) for family, weight in pairs if weight)
        return self.families[0].data.head.finish(np.asarray(blended))

    @property
    def backtest(self) -> "Blend":
        """The same blend of the members that are scored."""
        families = [replace(each, members=[one.member for one in each.scored]) for each in self.families]
        return Blend(families, self.weights)

    @property
    def weighted_members(self) -> list[tuple[Member, float, float]]:
        """Each member that has any weight, with its share and its temperature."""
        return [
            (member, weight / len(family.members), family.temperature)
            for family, weight in zip(self.families, self.weights, strict=True)
            for member in family.members
            if weight
        ]


def families_of(plans: Sequence[MemberPlan], trained: Sequence[Trained], data: Prepared) -> list[Family]:
    """Group the trained networks into families. `data` holds the rows that they are scored on."""
    families: dict[int, Family] = {}
    for plan, (network, answers) in zip(plans, trained, strict=True):
        family = families.setdefault(plan.family, Family([], [], data))
        member, held_out = plan.member(network), plan.inputs[1]
        if isinstance(member, LogLinkNetwork) and len(answers):
            answers = member.amounts(answers).astype(np.float32)
        if not isinstance(member, Network):  # it does not answer as the network did
            answers = answers[:0]
        if plan.later_rows is not None:
            family.scored.append(_Scored(member, held_out.examples, plan.later_rows, answers))
            continue
        family.members.append(member)
        if data.times is None:
            family.scored.append(_Scored(member, held_out.examples, held_out.rows, answers))
    return list(families.values())


class HeldOut:
    """The rows on which families are compared, in parts that keep each cluster whole."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.data = data = families[0].data
        # Only rows that every family is scored on can compare them.
        own = (np.concatenate([each.rows for each in family.scored]) for family in families)
        self.rows = np.flatnonzero(np.all([np.bincount(rows, minlength=len(data.truth)) for rows in own], 0))
        self.clusters = data.clusters(self.rows) if data.times is None else data.periods(self.rows)
        self.scorer = HeldOutScorer(data, self.rows)
        self._parts = self.clusters % _PARTS
        is_split = self._parts.any() and len(self.rows) * families[0].width <= _CROSS_FITTED_CELLS
        # For each part, a scorer that has all the rows but that part's.
        self.scorers_without = [
            HeldOutScorer(data, self.rows[self._parts != part])
            for part in range(self._parts.max() + 1 if is_split else 0)
        ]

    def cross_fitted(self, blends: Sequence[Blend], whole: Blend) -> Callable[[slice], Doubles]:
        """Answers for slices of `rows`, each from the blend chosen without its part; else from `whole`."""
        if not blends:
            return lambda part: whole.answer(self.rows[part])
        answers = np.empty((len(self.rows), whole.families[0].width))
        for part, blend in enumerate(blends):
            answers[self._parts == part] = blend.answer(self.rows[self._parts == part])
        return lambda part: answers[part]


def _mixed(weights: Sequence[float], fits: Sequence[Doubles]) -> Doubles:
    """A weighted sum. BLAS would wake its threads for it, which costs more than they save."""
    return np.asarray(np.einsum("i,i...->...", weights, fits))


def _tempered(chances: Doubles, temperature: float, exclusive: bool) -> Doubles:
    """Probabilities with their logits divided: those of `exclusive` classes, or of yes/no targets."""
    powers = chances ** (1 / temperature)
    if exclusive:
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))
    return np.asarray(powers / (powers + np.maximum(1 - chances, 0) ** (1 / temperature)))


def _row_fits(data: Prepared, rows: Indices, outputs: Doubles) -> Doubles:
    """Each row's probability of its true class or of each true yes or no, or its residuals.

    These are linear in the outputs, so a blend's are the weighted average of its families'.
    """
    if data.head.classes:
        return np.asarray(outputs[np.arange(len(rows)), data.truth[rows]])
    if data.head.task is Task.MULTILABEL:
        return np.where(data.truth[rows] == 1, outputs, 1 - outputs)
    return np.asarray(outputs - data.examples.y[rows])


class HeldOutScorer:
    """Chooses temperatures and weights by their loss on some held-out rows."""

    def __init__(self, data: Prepared, rows: Indices) -> None:
        self._data, self._rows = data, rows
        self._weights = data.weights_of(rows)
        self._prior = _PRIOR_ROWS / len(rows)

    def blend(self, families: Sequence[Family]) -> Blend:
        """Calibrate each family anew, and choose their weights."""
        alone = (Blend([replace(family, temperature=1.0)], [1.0]) for family in families)
        calibrated = [self.calibrated(each).families[0] for each in alone]
        return Blend(calibrated, self.greedy_weights(calibrated, _PICKS, prefer_even=True))

    def log_of_loss(self, blended: Blend) -> float:
        """The logarithm of the blend's loss. A difference between two is a relative change in loss."""
        fits = [family.row_fits(self._rows) for family in blended.families]
        return self._log_of_loss(_mixed(blended.weights, fits))

    def calibrated(self, blended: Blend) -> Blend:
        """Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017), with one factor for all members."""
        if (head := self._data.head).task is Task.REGRESSION:
            return blended
        sample = slice(None, None, len(self._rows) * blended.families[0].width // _CALIBRATED_CELLS + 1)
        rows = self._rows[sample]
        scorer = HeldOutScorer(self._data, rows)
        outputs = [family.outputs(rows) for family in blended.families]

        def cost(temperature: float) -> float:
            tempered = (_tempered(each, temperature, bool(head.classes)) for each in outputs)
            fits = [_row_fits(self._data, rows, each) for each in tempered]
            penalty = 10 * scorer._prior * math.log(temperature) ** 2
            return scorer._log_of_loss(_mixed(blended.weights, fits)) + penalty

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
        fits = [family.row_fits(self._rows) for family in families]
        counts, total = np.zeros(len(families)), np.zeros_like(fits[0])

        def cost(candidate: int) -> float:
            new_counts = counts + (np.arange(len(families)) == candidate)
            rounds = new_counts.sum()
            unevenness = float(((new_counts / rounds - 1 / len(families)) ** 2).sum())
            penalty = self._prior * unevenness if prefer_even else 0.0
            return self._log_of_loss((total + fits[candidate]) / rounds) + penalty

        for _ in range(picks):
            used = counts > 0
            affordable = (sizes <= most_parameters - sizes @ used) & (used.sum() < most_families)
            chosen = min(np.flatnonzero(used | affordable).tolist(), key=cost)
            counts[chosen] += 1
            total += fits[chosen]
        return list((counts / picks).tolist())

    def _log_of_loss(self, row_fits: Doubles) -> float:
        head = self._data.head
        if head.task is not Task.REGRESSION:
            chances = (1 - head.floor) * row_fits + head.floor / (len(head.classes) or 2)
            losses = -np.log(chances).reshape(len(chances), -1).mean(axis=1)
            # A log loss near zero only says that these rows held no hard case, so it must not count for much.
            offset = 10 * self._prior
        else:
            losses, offset = (row_fits**2).sum(axis=1), 1e-12
        return float(np.log(np.average(losses, weights=self._weights) + offset))
