"""Choosing the blend to publish from the families of the best trials."""

from collections.abc import Sequence

import numpy as np

from nn_core.automl.blending import Blend, HeldOutScorer
from nn_core.training.dataset import Prepared
from nn_core.tuning.trials import FinishedTrial

_PICKS = 12
_MOST_FAMILIES = 4


def select(
    trials: Sequence[FinishedTrial], data: Prepared, most_parameters: float
) -> tuple[Blend, list[int]]:
    """The blend to publish, and the numbers of the trials in it. `trials` has the best first."""
    best = trials[0]
    families = [family for each in trials for family in each.blend.families]
    numbers = [each.trial.number for each in trials for _ in each.blend.families]
    scorer = HeldOutScorer(data, best.blend.rows)
    weights = scorer.greedy_weights(
        families, _PICKS, most_families=_MOST_FAMILIES, most_parameters=most_parameters
    )
    picked = np.flatnonzero(weights)
    # An average of calibrated families is underconfident, so it is calibrated again.
    mixed = scorer.calibrated(Blend([families[i] for i in picked], [weights[i] for i in picked]))
    if scorer.log_of_loss(best.blend) <= scorer.log_of_loss(mixed):
        return best.blend, [best.trial.number]
    return mixed, sorted({numbers[i] for i in picked})
