"""How good some answers are, given the true ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.columns import Label
from nn_core.diagnostics import (
    MOST_TARGETS,
    Diagnostics,
    TargetFit,
    calibration,
    error_sample,
    mistakes,
)
from nn_core.head import Doubles, Head, decide
from nn_core.kernels.layout import Floats

_FLOOR = 1e-15  # on a probability, so that one confident mistake has a finite loss
_MOST_CONFUSED = 200  # classes, above which no confusion matrix is made


@dataclass(frozen=True)
class ClassScore:
    label: Label
    rows: int
    precision: float | None  # None where the class was never predicted
    recall: float | None  # None where it never occurred


@dataclass(frozen=True)
class Scores:
    """Classification fills in accuracy to confusion, regression rmse to r2."""

    rows: int
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None  # the mean over classes of one against the rest
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    classes: tuple[ClassScore, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()  # [true class][predicted class]
    unknown_labels: int = 0  # rows of a class that the model lacks, all counted wrong
    importance: tuple[tuple[str, float], ...] = ()  # the rise in `loss` when a column is shuffled
    diagnostics: Diagnostics = field(default=Diagnostics(), repr=False)

    @property
    def loss(self) -> float:
        loss = self.rmse if self.log_loss is None else self.log_loss
        assert loss is not None
        return loss


def score(head: Head, outputs: Doubles, truth: NDArray[Any], weights: Floats | None = None) -> Scores:
    """Score answers against class indices (rows,) or target values (rows, outputs)."""
    if truth.ndim == 1:
        return _classification(head, outputs, truth, weights)
    fits = []
    for index in range(min(truth.shape[1], MOST_TARGETS) if _varies(outputs) else 0):
        predicted, actual = outputs[:, index], truth[:, index]
        name = head.outputs[index] if head.outputs else f"output_{index}"
        errors = _errors(predicted[:, None], actual[:, None], weights)
        fits.append(TargetFit(name, *errors, error_sample(predicted, actual)))
    rmse, mae, r2 = _errors(outputs, truth, weights)
    return Scores(len(truth), rmse=rmse, mae=mae, r2=r2, diagnostics=Diagnostics(targets=tuple(fits)))


def loss_of(head: Head, outputs: Doubles, truth: NDArray[Any], weights: Floats | None = None) -> float:
    """The log loss or the RMSE, without the cost of the other scores."""
    if truth.ndim == 2:
        return _errors(outputs, truth, weights)[0]
    return _log_loss(decide(outputs, head).probabilities, truth, weights)


def _errors(outputs: Doubles, truth: Doubles, weights: Floats | None) -> tuple[float, float, float | None]:
    """RMSE, MAE and R²."""
    misses = outputs - truth
    squared = np.average(misses**2, axis=0, weights=weights)
    variance = np.average((truth - np.average(truth, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    varies = variance.all() and np.ptp(truth, axis=0).all()  # rounding gives a constant some variance
    return (
        float(np.sqrt(squared.mean())),
        float(np.average(np.abs(misses).mean(axis=1), weights=weights)),
        float(np.mean(1 - squared / variance)) if varies else None,
    )


def _classification(head: Head, outputs: Doubles, truth: NDArray[Any], weights: Floats | None) -> Scores:
    answer, known = decide(outputs, head), truth >= 0
    count, right = len(answer.classes), known & (answer.indices == truth)
    actual, predicted, hits = (
        np.bincount(i[i >= 0], minlength=count) for i in (truth, answer.indices, truth[right])
    )
    aucs = [_auc(answer.probabilities[:, c], truth == c) for c in range(count) if 0 < actual[c] < len(truth)]
    pairs = (truth * count + answer.indices)[known & (answer.indices >= 0)]
    confusion = np.bincount(pairs, minlength=count**2).reshape(count, -1) if count <= _MOST_CONFUSED else ()
    return Scores(
        rows=len(truth),
        accuracy=float(np.average(right, weights=weights)),
        log_loss=_log_loss(answer.probabilities, truth, weights),
        auc=float(np.mean(aucs)) if aucs else None,
        classes=tuple(
            ClassScore(label, int(rows), _share(hit, picked), _share(hit, rows))
            for label, rows, picked, hit in zip(answer.classes, actual, predicted, hits, strict=True)
        ),
        confusion=tuple(tuple(row.tolist()) for row in confusion),
        unknown_labels=int((~known).sum()),
        diagnostics=Diagnostics(calibration(answer, truth, weights), mistakes(answer, truth))
        if _varies(outputs)
        else Diagnostics(),
    )


def _varies(outputs: Doubles) -> bool:
    """A constant guess gets no diagnostics: its errors would only spell out the targets."""
    return bool(np.ptp(outputs, axis=0).any())


def constant_guess(head: Head, truth: NDArray[Any], weights: Floats | None) -> Doubles:
    """The best answer that ignores the inputs: the classes' shares, or the mean."""
    if truth.ndim == 2:
        return np.asarray(np.average(truth, axis=0, weights=weights))
    totals = np.bincount(truth, weights, len(head.classes))
    return np.asarray(totals / totals.sum())


def _log_loss(scores: Doubles, truth: NDArray[Any], weights: Floats | None = None) -> float:
    scores = np.maximum(scores, _FLOOR)  # a plain network's outputs need not be probabilities
    chances = scores[np.arange(len(truth)), np.maximum(truth, 0)] / scores.sum(axis=1)
    return float(np.average(-np.log(np.where(truth >= 0, chances, _FLOOR)), weights=weights))


def _auc(scores: Doubles, positive: NDArray[np.bool_]) -> float:
    """The chance that a positive row outscores a negative one, ties counting half."""
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
