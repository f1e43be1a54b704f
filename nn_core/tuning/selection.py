"""Choosing the blend to publish from the families of the best trials."""

from collections.abc import Sequence

import numpy as np

from nn_core.automl.blending import Blend, Judge
from nn_core.training.dataset import Prepared
from nn_core.tuning.trials import Finisher

_PICKS = 12
_MOST_FAMILIES = 4


def select(finishers: Sequence[Finisher], data: Prepared, room: float) -> tuple[Blend, list[int]]:
    """The blend, and the numbers of the trials in it. `finishers` has the best first.

    It adds the family that helps most, again and again (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004),
    while there is `room` for its parameters.
    """
    best = finishers[0].blend
    families = [family for finisher in finishers for family in finisher.blend.families]
    judge, sizes = Judge(data, best.rows), np.array([family.parameter_count for family in families])
    gists = [family.gist for family in families]
    picks, total = np.zeros(len(families)), np.zeros_like(gists[0])
    for count in range(1, _PICKS + 1):
        affordable = (sizes <= room - sizes @ (picks > 0)) & (np.count_nonzero(picks) < _MOST_FAMILIES)
        allowed = np.flatnonzero((picks > 0) | affordable)
        chosen = min(allowed, key=lambda index: judge.fault((total + gists[index]) / count))
        picks[chosen] += 1
        total += gists[chosen]
    picked = np.flatnonzero(picks)
    numbers = [finisher.trial.number for finisher in finishers for _ in finisher.blend.families]
    # An average of calibrated families is too timid.
    mixed = judge.calibrated(Blend([families[index] for index in picked], (picks[picked] / _PICKS).tolist()))
    candidates = (best, [finishers[0].trial.number]), (mixed, sorted({numbers[index] for index in picked}))
    return min(candidates, key=lambda each: judge.fault_of(each[0]))
