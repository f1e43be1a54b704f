"""How a model of two classes picks one: its threshold, the goal behind it, and the counts to choose it by."""

import math
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.errors import InputError

EVEN = 0.5  # the threshold of a model that has chosen none

_STEPS = 200  # into which a summary divides each class
_TIE = 1e-12  # scores that are closer than this are not told apart


class Goal(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a threshold is to achieve for the positive class: just one of these."""

    precision: float | None = None
    recall: float | None = None
    costs: tuple[float, ...] | None = None  # of a false positive, then of a false negative

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.precision, self.recall, self.costs)) != 1:
            raise InputError("give just one goal: a precision, a recall or the two costs")
        for name, share in (("precision", self.precision), ("recall", self.recall)):
            if share is not None and not 0 < share <= 1:
                raise InputError(f"must be a share above 0 and at most 1, such as 0.9, not {share:g}", name)
        if self.costs is not None and not (
            len(self.costs) == 2 and all(0 < c < math.inf for c in self.costs)
        ):
            raise InputError(
                "give two numbers above 0: the cost of a false positive, then of a false negative", "costs"
            )


class OperatingPoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one threshold does on some rows. Each range is a 95% interval."""

    threshold: float
    positive_share: float  # of the rows, that are given the positive class
    recall: float
    recall_range: tuple[float, ...]
    precision: float | None = None  # None where no row is given that class
    precision_range: tuple[float, ...] = ()
    cost: float | None = None  # for each row, where the goal has costs
    cost_range: tuple[float, ...] = ()


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    """The rule that gives a row the class `positive` when that class's score is at least `threshold`."""

    positive: int  # an index into the classes
    threshold: float
    goal: Goal
    expected: OperatingPoint | None = None  # on the rows that chose it; None once the weights have moved on
    chosen_on: str = ""  # those rows, in words
    shortfall: str = ""  # why the goal is out of reach, if it is. The threshold then comes closest to it

    def __post_init__(self) -> None:
        if self.positive not in (0, 1) or not math.isfinite(self.threshold):
            raise InputError("a decision needs the class 0 or 1, and a finite threshold")


class Curve(msgspec.Struct, frozen=True):
    """For one class as the positive one: how many rows of each class reach each threshold."""

    thresholds: NDArray[np.float64]  # falling, from one that no row reaches to one that all do
    # (thresholds, 3, 2): the count of those rows, the sum of their weights and the sum of their squared
    # weights; each for the negative class and then the positive one.
    sums: NDArray[np.floating]
    rows_are: str  # such as "held-out row"
    held_out: bool = True  # False if the networks that answered may have learned these rows
    design_effect: float = 1.0  # how much rows that err together raise the variance of a share
    class_weights: tuple[float, float] = (1.0, 1.0)  # which `sums` leave out, and training's scores apply

    def __post_init__(self) -> None:
        shaped = self.thresholds.ndim == 1 and self.sums.shape == (len(self.thresholds), 3, 2)
        rising = (
            shaped and len(self.sums) > 1 and not self.sums[0].any() and np.diff(self.sums, axis=0).min() >= 0
        )
        if not (rising and self.sums[-1].min() > 0 and min(self.design_effect, *self.class_weights) > 0):
            raise InputError("the counts of rows by threshold do not add up")

    @classmethod
    def of(
        cls,
        scores: NDArray[np.float64],
        is_positive: NDArray[np.bool_],
        weights: NDArray[np.float64],
        rows_are: str,
        including: float = EVEN,
    ) -> Self:
        """With a threshold between every two scores, and one at `including`. Both classes must have rows."""
        order = np.argsort(scores)
        scores, sides, weights = scores[order], is_positive[order], weights[order] / weights.mean()
        ends = min(0.0, math.floor(scores[0])), max(1.0, math.floor(scores[-1]) + 1)
        thresholds = np.unique(np.concatenate([_between(scores), ends, [including]]))[::-1]
        cells = 2 * np.searchsorted(-thresholds, -scores) + sides  # by the first threshold that each reaches
        sums = [np.bincount(cells, weights**power, 2 * len(thresholds)).reshape(-1, 2) for power in range(3)]
        return cls(thresholds, np.stack(sums, axis=1).cumsum(axis=0), rows_are)

    @property
    def description(self) -> str:
        return f"{self.sums[-1, 0].sum(dtype=np.float64):,.0f} {self.rows_are}s"

    def nearest(self, threshold: float) -> int:
        return int(np.abs(self.thresholds - threshold).argmin())

    def summary(self) -> Self:
        """The same curve at about 400 thresholds at most, spread evenly over each class's weight."""
        steps = np.floor(self.sums[:, 1] / self.sums[-1, 1] * _STEPS)
        kept = np.diff(steps, axis=0, prepend=-1).any(axis=1) | (self.thresholds == EVEN)
        kept[-1] = True
        return msgspec.structs.replace(
            self, thresholds=self.thresholds[kept], sums=self.sums[kept].astype(np.float32)
        )


def _between(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """A short decimal near the middle of each gap in sorted scores, so that rounding flips none of them."""
    gaps = np.diff(scores)
    middles, gaps = (scores[:-1] + gaps / 2)[gaps > _TIE], gaps[gaps > _TIE]
    scales = 10 ** np.ceil(-np.log10(gaps / 2))
    return np.asarray(np.rint(middles * scales) / scales)
