"""Where a model goes wrong, in summaries of a fixed size that a report can draw.

Those from training go into the model file, which may be shared, so they hold no inputs or exact targets.
"""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.model.outputs import Classification

MOST_TARGETS = 12
SAMPLED_ROWS = 500

_BINS = 10
_MOST_MISTAKES = 20


@dataclass(frozen=True)
class CalibrationBin:
    rows: int
    predicted: float  # their mean probability
    observed: float  # the share of them in which it came true


@dataclass(frozen=True)
class Mistake:
    actual: int  # classes, by index
    predicted: int
    rows: int


@dataclass(frozen=True)
class TargetFit:
    name: str
    rmse: float
    mae: float
    r2: float | None
    sample: tuple[tuple[float, ...], ...]  # (prediction, true value less prediction), rounded and sorted


@dataclass(frozen=True)
class Diagnostics:
    calibration: tuple[CalibrationBin, ...] = ()
    mistakes: tuple[Mistake, ...] = ()  # the commonest first
    targets: tuple[TargetFit, ...] = ()
    points: tuple[tuple[float, ...], ...] = ()  # (input, input, class or target); never a training's


class Calibration:
    """Compares predicted probabilities with how often they came true, in bins of equal width.

    It uses the second class's probability if there are two classes, and otherwise the chosen class's.
    """

    def __init__(self) -> None:
        self._sums = np.zeros((4, _BINS))  # of rows, weights, stated probabilities, and outcomes
        self._applies = True  # a plain network's outputs need not be probabilities

    def add(self, answer: Classification, truth: NDArray[Any], weights: Doubles) -> None:
        chances = answer.probabilities
        if chances.min() < 0 or np.abs(chances.sum(axis=1) - 1).max() > 1e-3:
            self._applies = False
            return
        binary = len(answer.classes) == 2
        stated, happened = (
            (chances[:, 1], truth == 1) if binary else (chances.max(axis=1), truth == answer.indices)
        )
        bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], stated)
        terms = None, weights, weights * stated, weights * happened
        self._sums += [np.bincount(bins, each, _BINS) for each in terms]

    def bins(self) -> tuple[CalibrationBin, ...]:
        return tuple(
            CalibrationBin(int(rows), float(predicted / total), float(observed / total))
            for rows, total, predicted, observed in self._sums.T
            if total and self._applies
        )


def mistakes(pairs: Mapping[int, int], classes: int) -> tuple[Mistake, ...]:
    """`pairs` counts rows by their true class * `classes` + their predicted class."""
    wrong = (pair for pair in pairs if pair // classes != pair % classes)
    commonest = heapq.nsmallest(_MOST_MISTAKES, wrong, key=lambda pair: (-pairs[pair], pair))
    return tuple(Mistake(*divmod(pair, classes), pairs[pair]) for pair in commonest)


def error_sample(predicted: Doubles, actual: Doubles) -> tuple[tuple[float, ...], ...]:
    rows = np.random.default_rng(0).choice(len(actual), min(len(actual), SAMPLED_ROWS), replace=False)
    columns = predicted[rows], actual[rows] - predicted[rows]
    return tuple(sorted(zip(*(_coarsely_rounded(column).tolist() for column in columns), strict=True)))


def _coarsely_rounded(values: Doubles) -> Doubles:
    """Rounded to a twentieth of their mean deviation, which is finer than a plot shows."""
    step = np.abs(values - values.mean()).mean() / 20
    return np.asarray(np.rint(values / step) * step) if step else values
