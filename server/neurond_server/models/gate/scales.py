"""The gate's rule on the sizes of numbers, which needs only the two models."""

from collections.abc import Iterator

import numpy as np

from nn_core import Model
from nn_core.errors import listed

_RESCALED = 10  # a column is on another scale if its typical value and its spread both change by this factor


def rescaling(live: Model, new: Model, lost: set[str]) -> Iterator[str]:
    """Whether columns, other than those that are `lost`, seem to be in other units than before."""
    before = _magnitudes(live)
    changed = [
        name
        for name, now in _magnitudes(new).items()
        if name in before and name not in lost and min(*now, *before[name]) > 0
        if (ratios := np.divide(now, before[name])).min() >= _RESCALED or ratios.max() <= 1 / _RESCALED
    ]
    if changed:
        yield f"the numbers in {listed(changed)} are on another scale than before"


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
