"""Where a model goes wrong, in summaries of a fixed size that a report can draw.

A training's are saved in the model file, which gets shared, so they hold no inputs and no exact target.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.head import Classification, Doubles
from nn_core.kernels.layout import Floats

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


def calibration(
    answer: Classification, truth: NDArray[Any], weights: Floats | None
) -> tuple[CalibrationBin, ...]:
    """Of two classes, the second's probability; of more, the picked one's. Bins are equally wide."""
    chances = answer.probabilities
    if chances.min() < 0 or np.abs(chances.sum(axis=1) - 1).max() > 1e-3:
        return ()  # a plain network's outputs need not be probabilities
    binary = len(answer.classes) == 2
    stated, happened = (
        (chances[:, 1], truth == 1) if binary else (chances.max(axis=1), truth == answer.indices)
    )
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], stated)
    weight = np.ones(len(truth)) if weights is None else weights
    sums = (np.bincount(bins, weight * each) for each in (1, stated, happened))
    return tuple(
        CalibrationBin(int(rows), float(predicted / total), float(observed / total))
        for rows, total, predicted, observed in zip(np.bincount(bins), *sums, strict=True)
        if total
    )


def mistakes(answer: Classification, truth: NDArray[Any]) -> tuple[Mistake, ...]:
    count, wrong = len(answer.classes), (truth >= 0) & (answer.indices >= 0) & (truth != answer.indices)
    pairs, rows = np.unique(truth[wrong] * count + answer.indices[wrong], return_counts=True)
    commonest = np.argsort(-rows, kind="stable")[:_MOST_MISTAKES]
    return tuple(Mistake(*divmod(int(pairs[each]), count), int(rows[each])) for each in commonest)


def error_sample(predicted: Doubles, actual: Doubles) -> tuple[tuple[float, ...], ...]:
    rows = np.random.default_rng(0).choice(len(actual), min(len(actual), SAMPLED_ROWS), replace=False)
    columns = predicted[rows], actual[rows] - predicted[rows]
    return tuple(sorted(zip(*(_blurred(column).tolist() for column in columns), strict=True)))


def _blurred(values: Doubles) -> Doubles:
    """Rounded to a twentieth of their mean deviation, which is finer than a plot shows."""
    step = np.abs(values - values.mean()).mean() / 20
    return np.asarray(np.rint(values / step) * step) if step else values
