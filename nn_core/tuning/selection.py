"""Choosing the blend to publish from the families of the best trials."""

from collections.abc import Mapping, Sequence

import numpy as np

from nn_core.automl.blending import Blend, HeldOut, HeldOutScorer
from nn_core.evaluation.comparison import Estimate
from nn_core.evaluation.scores import Answered, row_losses
from nn_core.tuning.trials import FinishedTrial

_PICKS = 12
_MOST_FAMILIES = 4
_SIGMAS = 2.5  # standard errors of a gain
_SURELY_KEPT = 2  # of the trials that are best without a part. Whether others were kept depends on that part.


def select(
    trials: Sequence[FinishedTrial], held_out: HeldOut, most_parameters: float
) -> tuple[Blend, list[int]]:
    """The blend to publish, and the numbers of the trials in it. `trials` has the best first."""
    blends = {each.trial.number: each.blend for each in trials}
    return _mixed(blends, held_out.scorer, most_parameters)


def select_without_each_part(
    trials: Sequence[FinishedTrial], held_out: HeldOut, most_parameters: float
) -> list[Blend]:
    """For each part of the held-out rows, the blend that would have been chosen without it."""
    found = []
    for part, scorer in enumerate(held_out.scorers_without):
        ranked = sorted(trials, key=lambda each: each.log_of_losses_without[part])
        blends = {
            each.trial.number: scorer.blend(each.blend.families)
            for rank, each in enumerate(ranked)
            if rank < _SURELY_KEPT or each.trial.number == 1
        }
        found.append(_mixed(blends, scorer, most_parameters)[0])
    return found


def default_unless_beaten(
    trials: Sequence[FinishedTrial], held_out: HeldOut, selected: list[Blend]
) -> list[Blend]:
    """The blends to score each part by: `selected` if they gain beyond noise, else the default recipe's.

    The members that chose a part's blend have learned from that part. So a trial that fits a chance pattern
    of the whole table still wins, and on few rows that flatters it. Nothing chose the default recipe.
    """
    data, rows = held_out.data, held_out.rows
    if not selected:
        return selected
    default = next(each.blend for each in trials if each.trial.number == 1)
    usual = [scorer.blend(default.families) for scorer in held_out.scorers_without]
    answers = (held_out.cross_fitted(blends, default)(slice(None)) for blends in (selected, usual))
    ours, theirs = (row_losses(data.head, Answered(each, data.truth[rows])) for each in answers)
    gain = Estimate.mean(theirs - ours, data.weights_of(rows))
    return selected if gain.value > _SIGMAS * gain.error else usual


def _mixed(
    blends: Mapping[int, Blend], scorer: HeldOutScorer, most_parameters: float
) -> tuple[Blend, list[int]]:
    """`blends` are by the trial's number, with the best first."""
    best = next(iter(blends))
    families = [family for each in blends.values() for family in each.families]
    numbers = [number for number, each in blends.items() for _ in each.families]
    weights = scorer.greedy_weights(
        families, _PICKS, most_families=_MOST_FAMILIES, most_parameters=most_parameters
    )
    picked = np.flatnonzero(weights)
    # An average of calibrated families is underconfident, so it is calibrated again.
    mixed = scorer.calibrated(Blend([families[i] for i in picked], [weights[i] for i in picked]))
    if scorer.log_of_loss(blends[best]) <= scorer.log_of_loss(mixed):
        return blends[best], [best]
    return mixed, sorted({numbers[i] for i in picked})
