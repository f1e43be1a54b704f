"""Where each column is found in an encoded row, as the records that `kernels/readings.py` follows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.features.encoder import Encoder
from nn_core.kernels import readings

_COMMON_TERMS = 0.25  # of a text's terms. Rarer ones are known largely thanks to the rows that hold them


def probes_of(encoder: Encoder) -> NDArray[Any]:
    """A probe for each feature. None finds any reading unusual."""
    probes = np.zeros(len(encoder.features), readings.PROBE)
    probes["low"], probes["high"], probes["scaled"] = -np.inf, np.inf, bool(encoder.scaling)
    slots = {name: slot for slot, name in reversed(list(enumerate(encoder.owners())))}
    terms_before = 0
    for probe, feature in zip(probes, encoder.features, strict=True):
        probe["sort"], probe["slot"] = feature.reading, (slot := slots[feature.name])
        if feature.reading == readings.NUMBER and encoder.scaling:
            factor = float(encoder.scaling.factors[slot])
            probe["centre"], probe["spread"] = encoder.scaling.centres[slot], factor and 1 / factor
        elif feature.reading == readings.TERMS:
            probe["extent"] = terms_before + np.ceil(_COMMON_TERMS * len(feature.terms or ()))
        else:
            probe["extent"] = feature.missing_code if feature.reading_codes else feature.width
        terms_before += len(feature.terms or ())
    return probes
