"""Telling a wild target, such as 999999 among values near 200, from the far end of a long tail."""

import math

import numpy as np

from nn_core.data.columns import Categories, Doubles, Table
from nn_core.kernels.layout import Indices
from nn_core.model.outputs import Task
from nn_core.model.targets import target_values
from nn_core.training.dataset import Dataset

_NAMED_ROWS = 5
_MOST_SHARE = 0.01  # of the rows. More than that are a part of the data.
_TAIL_ROWS, _LEAST_TAIL_ROWS = 50, 15  # the next farthest, which show how long the tail is
_LEAST_GAP = math.log(10)
_SURPRISE = 8  # a tail of that length would leave such a gap once in e^8 tables
_EXPLAINED_ROWS = 3  # with fewer, any column would single them out by chance


def wild_targets(source: Dataset, task: Task) -> tuple[list[Indices], list[str]]:
    """The rows to leave out, of the dataset and then of any validation rows, and remarks that name them."""
    found, remarks = [], []
    for data, noun in ((source, "row"), (source.validation, "validation row")):
        if data and task is Task.REGRESSION:
            values = weighed_targets(data)
            found.append(rows := wild_rows(values, data.inputs))
            named = [f"{noun} {row + 1:,} ({max(values[row], key=abs):g})" for row in rows[:_NAMED_ROWS]]
            more = f" and {len(rows) - len(named):,} more" if len(rows) > len(named) else ""
            if named:
                remarks.append(f"Left out for a target far beyond all others: {', '.join(named)}{more}.")
    return found, remarks


def weighed_targets(source: Dataset) -> Doubles:
    """The targets as numbers, with NaN for the rows that have no weight."""
    values = target_values(source.targets)
    if source.weights is not None:  # a row is often given no weight because its target is absurd
        values[source.weights == 0] = np.nan
    return values


def wild_rows(targets: Doubles, inputs: Table) -> Indices:
    """The rows with a target that lies far beyond all the others. `targets` has NaN where one is missing."""
    found = (_beyond_the_tail(column) for column in targets.T)
    return np.unique(np.concatenate([rows[:0] if _is_explained(rows, inputs) else rows for rows in found]))


def _beyond_the_tail(values: Doubles) -> Indices:
    """The rows past the innermost gap, in distance from the median, that the tail within cannot explain.

    In a tail of index g, k times the logarithm of the ratio between the k-th largest distance and the next
    is exponential with mean g (Hill, 1975). The mean of that over the next rows estimates g.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= _LEAST_TAIL_ROWS:
        return rows[:0]
    distances, most = np.abs(values[rows] - np.median(values[rows])), math.ceil(_MOST_SHARE * len(rows))
    farthest = np.argsort(-distances)[: min(most + _TAIL_ROWS, np.count_nonzero(distances))]
    gaps = -np.diff(np.log(distances[farthest]))
    for count in np.flatnonzero(gaps[:most] > _LEAST_GAP)[::-1] + 1:
        tail = gaps[count : count + max(_LEAST_TAIL_ROWS, min(_TAIL_ROWS, len(rows) // 4))]
        ranks = np.arange(1, len(tail) + 1)
        if len(tail) >= _LEAST_TAIL_ROWS and gaps[count - 1] > _SURPRISE * np.mean(ranks * tail):
            return np.asarray(rows[farthest[:count]])
    return rows[:0]


def _is_explained(rows: Indices, inputs: Table) -> bool:
    """Whether an input sets these rows apart, as a rare plan does for its large invoices."""
    for column in inputs.values() if len(rows) >= _EXPLAINED_ROWS else ():
        if isinstance(column, Categories):
            own = np.unique(column.codes[rows])
            alike = np.isin(column.codes, own) if 2 * len(own) <= len(rows) else None
        elif column.ndim == 1 and column.dtype.kind in "biuf":
            alike = (column >= column[rows].min()) & (column <= column[rows].max())
        else:
            continue
        if alike is not None and len(rows) <= alike.sum() <= 2 * len(rows):
            return True
    return False
