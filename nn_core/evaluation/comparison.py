"""Comparing losses row by row: their means, their differences, and the noise in both."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles, Table
from nn_core.evaluation.evaluate import truth_of
from nn_core.evaluation.scores import Answered, row_blocks, row_losses
from nn_core.model.model import Model
from nn_core.model.targets import in_trained_order

NORMAL_95 = 1.959964


class Estimate(NamedTuple):
    """A figure from a sample of rows, with its standard error."""

    value: float
    error: float

    @classmethod
    def mean(cls, values: Doubles, weights: NDArray[Any] | None = None) -> Self:
        return cls.ratio(values, np.ones(len(values)), weights)

    @classmethod
    def ratio(cls, above: Doubles, below: Doubles, weights: NDArray[Any] | None = None) -> Self:
        """The ratio of two sums over the same rows. Its error is by the delta method."""
        if weights is not None:
            above, below = above * weights, below * weights
        rows, total = len(above), float(below.sum())
        value = float(above.sum()) / total if total else math.nan
        if rows < 2 or not total:
            return cls(value, math.inf)
        return cls(
            value, float(np.linalg.norm((above - value * below) / total)) * math.sqrt(rows / (rows - 1))
        )

    def less(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate that was made on other rows."""
        return Estimate(self.value - other.value, math.hypot(self.error, other.error))


class Difference(NamedTuple):
    """Two models' losses on the same rows."""

    rows: int
    first: float
    second: float
    error: float  # the standard error of second - first

    @classmethod
    def of(cls, first: Doubles, second: Doubles, weights: NDArray[Any] | None = None) -> Self:
        """From each row's losses. Pairing them cancels the noise of which rows happen to be hard."""
        means = (Estimate.mean(each, weights).value for each in (first, second))
        return cls(len(first), next(means), next(means), Estimate.mean(second - first, weights).error)

    def rooted(self) -> "Difference":
        """Mean squared errors as RMSEs, since √b - √a = (b - a) / (√a + √b)."""
        first, second = math.sqrt(self.first), math.sqrt(self.second)
        return Difference(self.rows, first, second, self.error / (first + second or 1))

    @property
    def uncertainty(self) -> float:
        """Half the width of a 95% interval, with Student's t by the first terms of Fisher's expansion."""
        z, freedom = NORMAL_95, max(self.rows - 1, 1)
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        return t * self.error


def losses_on(model: Model, inputs: Table, targets: Table) -> Doubles:
    """Each row's log loss or squared error, or NaN where it has no target."""
    (x, _, bags), losses = model.encoder.encode(inputs), [np.empty(0)]
    truth, given = truth_of(model, in_trained_order(model.head, targets))
    for rows in row_blocks(len(x), model.outputs):
        losses.append(row_losses(model.head, Answered(model.answer(x[rows], bags=bags), truth[rows])))
    return np.where(given, np.concatenate(losses), np.nan)
