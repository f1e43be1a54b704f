"""The gate: the reasons to think that a new version is worse than the one that it would replace."""

import numpy as np

from neurond.v1.training_pb2 import Training
from nn_core import Model
from nn_core.errors import listed

_RESCALED = 10  # a column is on another scale if its typical value and its spread both change by this factor


def rescaling(live: Model, new: Model) -> str:
    """A reason not to go live, if some columns seem to be in other units than before; otherwise empty."""
    before = _magnitudes(live)
    changed = [
        name
        for name, now in _magnitudes(new).items()
        if name in before and min(*now, *before[name]) > 0
        if (ratios := np.divide(now, before[name])).min() >= _RESCALED or ratios.max() <= 1 / _RESCALED
    ]
    return f"the numbers in {listed(changed)} are on another scale than before" if changed else ""


def _magnitudes(model: Model) -> dict[str, tuple[float, float]]:
    """The size of each column's typical value, and of its spread. A plain network knows neither."""
    found = dict(
        zip(model.head.outputs, zip(model.head.centres, model.head.spreads, strict=True), strict=False)
    )
    if scaling := model.encoder.scaling:
        numbers = {feature.name for feature in model.encoder.features if feature.has_unit}
        columns = zip(model.encoder.owners(), scaling.centres, scaling.factors, strict=False)
        found |= {
            name: (centre, 1 / factor) for name, centre, factor in columns if factor and name in numbers
        }
    return {name: (abs(centre), spread) for name, (centre, spread) in found.items()}


def beats_guessing(training: Training) -> bool:
    scores, guess = training.scores, training.baseline
    loss, guess_loss = scores.log_loss + scores.rmse, guess.log_loss + guess.rmse  # one of each is unset
    # Keeping the best epoch makes held-out scores a little optimistic, and more so on few rows.
    margin = min(0.2, 0.005 + 4 / max(scores.rows, 1)) if training.held_out else 0.005
    # A plain network's outputs need not be probabilities, so its accuracy counts as well.
    return loss < (1 - margin) * guess_loss or scores.accuracy > guess.accuracy + 2 * margin
