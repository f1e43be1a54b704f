"""Keeping copies of training rows out of the scores for a validation table."""

from dataclasses import replace

import numpy as np

from nn_core.data.hashing import row_hashes
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import Floats
from nn_core.training.copies import first_copies
from nn_core.training.dataset import Prepared


def without_validation_copies(data: Prepared, encoder: Encoder) -> tuple[Prepared, list[str]]:
    """The data, less the validation rows that copy a training row, and a remark on any such rows."""
    if not (validation := data.validation):
        return data, []
    x = np.concatenate([_comparable(each, encoder) for each in (data, validation)])
    y = np.concatenate([each.examples.y[each.rows] for each in (data, validation)])
    firsts = first_copies(data.examples._replace(x=x, y=y), np.arange(len(x)), encoder.numbers)
    copied = firsts[len(data.rows) :] < len(data.rows)
    if copied.all():
        return data, ["Every validation row is also a training row, so the scores are too good. Give others."]
    if not (count := int(copied.sum())):
        return data, []
    rows = "row that copies a training row" if count == 1 else "rows that copy training rows"
    kept = replace(validation, rows=validation.rows[~copied])
    return replace(data, validation=kept), [f"Left out {count:,} validation {rows}."]


def _comparable(data: Prepared, encoder: Encoder) -> Floats:
    """The encoded rows, with a hash of each text in place of its bag, whose index is one table's own."""
    x = data.examples.x[data.rows]
    for slot, name in enumerate(encoder.terms, -len(encoder.terms)):
        x[:, slot] = row_hashes({name: data.source.inputs[name]})[data.rows] % 2**24
    return x
