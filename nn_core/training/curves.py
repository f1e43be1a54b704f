"""What a training of two classes keeps of its scored rows, so that a threshold can be chosen without them."""

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Indices
from nn_core.model.decision import Curve
from nn_core.training.dataset import Prepared


def scored_curves(
    data: Prepared, rows: Indices, scores: Doubles, *, held_out: bool, design_effect: float
) -> tuple[Curve, ...]:
    """A summary for each class as the positive one. There is none unless both have scored rows."""
    scored = data.validation or data
    truth, given = scored.truth[rows], scored.source.weights
    if not np.ptp(truth):
        return ()
    # Class weights only steer the training. Precision must be for the classes as they really occur.
    weights = np.ones(len(rows)) if given is None else given[rows] / np.max(given[rows]).astype(np.float64)
    own = np.bincount(truth, weights)
    factors = np.bincount(truth, scored.weights_of(rows)) / own
    rows_are = "later row" if data.times is not None else "held-out row" if held_out else "training row"
    return tuple(
        msgspec.structs.replace(
            Curve.of(scores[:, side], truth == side, weights, rows_are).summary(),
            held_out=held_out,
            design_effect=design_effect,
            class_weights=(float(factors[1 - side]), float(factors[side])),
        )
        for side in (0, 1)
    )
