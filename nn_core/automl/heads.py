"""Fitting an automatic model's head to the targets, and refusing targets with nothing to learn."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from nn_core.automl.wild_targets import weighed_targets
from nn_core.data.columns import row_count
from nn_core.errors import InputError, listed
from nn_core.kernels.layout import Indices
from nn_core.model.outputs import OutputHead, Task
from nn_core.model.targets import classifying_head, regressing_head, values_for
from nn_core.training.dataset import Dataset, Prepared


def fit_head(source: Dataset, task: Task, wild: Sequence[Indices]) -> OutputHead:
    """`wild` are the rows that a regressor leaves out, as `wild_targets` gives them."""
    if task is Task.REGRESSION:
        return _regressing_head(source, wild[0])
    return _classifying_head(source) if task is Task.CLASSIFICATION else _multilabel_head(source)


def with_signs(data: Prepared) -> Prepared:
    """The data, with a head that notes which targets have never been negative."""
    if data.head.task is not Task.REGRESSION:
        return data
    lowest = [each.truth[each.rows].min(axis=0) for each in (data, data.validation) if each]
    nonnegative = (np.min(lowest, axis=0) >= 0) & (data.head.nonnegative or True)
    head = msgspec.structs.replace(data.head, nonnegative=tuple(nonnegative.tolist()))
    return replace(data, head=head, validation=data.validation and replace(data.validation, head=head))


def _classifying_head(source: Dataset) -> OutputHead:
    head = classifying_head(source.targets)
    if len(head.classes) < 2:
        found = f"every row has the class {listed(head.classes)}" if head.classes else "no row has a target"
        raise InputError(f"{found}; give rows of at least two classes", "target")
    return msgspec.structs.replace(head, floor=1 / (row_count(source.targets) + 1))


def _multilabel_head(source: Dataset) -> OutputHead:
    head = regressing_head(source.targets, Task.MULTILABEL)
    values = values_for(head, source.targets, len(head.outputs))
    if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise InputError("no target is both yes and no, so there is nothing to learn", "target")
    return msgspec.structs.replace(head, floor=1 / (len(values) + 1))


def _regressing_head(source: Dataset, wild: Indices) -> OutputHead:
    values = np.delete(weighed_targets(source), wild, axis=0)
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values):
        raise InputError("no row has a target", "target")
    if not (span := np.ptp(values, axis=0).max()):
        problem = f"it is {values[0, 0]:g} in every row, so there is nothing to learn"
        raise InputError(f"{problem}; check that it is the right column", "target")
    if span < 1e-150:  # whose square is no float
        raise InputError("its values are too small to compute with; multiply them by a constant", "target")
    spreads = np.maximum(values.std(axis=0), np.finfo(float).tiny)
    return msgspec.structs.replace(
        regressing_head(source.targets),
        centres=tuple(values.mean(axis=0).tolist()),
        spreads=tuple(spreads.tolist()),
    )
