"""Where each column is found in an encoded row, as the records that `kernels/readings.py` follows."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.features.encoder import Encoder
from nn_core.features.kinds import Feature
from nn_core.kernels import readings

_COMMON_TERMS = 0.25  # of a text's terms. Rarer ones are known largely thanks to the rows that hold them


class Probed(NamedTuple):
    """What one probe reads: a whole column, or one position of a vector."""

    feature: Feature
    position: int | None = None


def probed(encoder: Encoder, vectors: Collection[str]) -> list[Probed]:
    """Each column, and then each position of the columns named in `vectors`."""
    chosen = [each for each in encoder.features if each.name in vectors]
    positions = (Probed(each, position) for each in chosen for position in range(each.width))
    return [*map(Probed, encoder.features), *positions]


def probes_of(encoder: Encoder, subjects: list[Probed]) -> NDArray[Any]:
    """A probe for each of what `probed` lists. None finds any reading unusual."""
    probes = np.zeros(len(subjects), readings.PROBE)
    probes["low"], probes["high"], probes["scaled"] = -np.inf, np.inf, bool(encoder.scaling)
    slots, terms_before = encoder.first_slots(), 0
    for probe, (feature, position) in zip(probes, subjects, strict=True):
        probe["sort"] = sort = feature.reading if position is None else readings.NUMBER
        probe["slot"] = slot = slots[feature.name] + (position or 0)
        if sort == readings.NUMBER and encoder.scaling:
            factor = float(encoder.scaling.factors[slot])
            probe["centre"], probe["spread"] = encoder.scaling.centres[slot], factor and 1 / factor
        elif sort == readings.TERMS:
            probe["extent"] = terms_before + np.ceil(_COMMON_TERMS * len(feature.terms or ()))
        else:
            probe["extent"] = feature.missing_code if feature.reading_codes else feature.width
        terms_before += len(feature.terms or ())
    return probes
