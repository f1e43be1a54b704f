"""How good some answers are, given the true ones. Only one block of answers is held at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles, Label
from nn_core.evaluation.auc import Auc
from nn_core.evaluation.diagnostics import (
    MOST_TARGETS,
    Calibration,
    CalibrationBin,
    Diagnostics,
    TargetFit,
    error_sample,
    mistakes,
)
from nn_core.evaluation.sampling import RowSample
from nn_core.kernels.layout import Floats
from nn_core.model.outputs import OutputHead, Task, decide

BLOCK_CELLS = 1 << 18  # how many outputs are in hand at once

_FLOOR = 1e-15  # on a probability, so that one confident mistake has a finite loss
_MOST_CONFUSED = 200  # classes, above which no confusion matrix is made
_MOST_PAIRS = 200_000  # of a true class and a predicted one, beyond which the rarer half are forgotten
_PLOTTED_CELLS = 1 << 20  # held, to draw the plots' samples from


@dataclass(frozen=True)
class ClassScore:
    label: Label
    rows: int
    precision: float | None  # None where the class was never predicted
    recall: float | None  # None where it never occurred


@dataclass(frozen=True)
class LabelScore:
    """The scores for one of several yes/no targets."""

    name: str
    rows: int  # in which it is truly yes
    accuracy: float
    log_loss: float
    auc: float | None
    precision: float | None
    recall: float | None
    calibration: tuple[CalibrationBin, ...] = field(repr=False)


@dataclass(frozen=True)
class Scores:
    """Classification fills in accuracy to confusion, regression rmse to r2.

    Yes/no targets fill in `labels`, and accuracy to auc as the means of theirs.
    """

    rows: int
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None  # the mean over classes of one against the rest
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    classes: tuple[ClassScore, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()  # [true class][predicted class]
    labels: tuple[LabelScore, ...] = ()
    unknown_labels: int = 0  # rows of a class that the model lacks, all counted wrong
    importance: tuple[tuple[str, float], ...] = ()  # the rise in `loss` when a column is shuffled
    standard_errors: Mapping[str, float] = field(default_factory=dict, compare=False)  # of held-out ones
    diagnostics: Diagnostics = field(default=Diagnostics(), repr=False)

    @property
    def loss(self) -> float:
        loss = self.rmse if self.log_loss is None else self.log_loss
        assert loss is not None
        return loss


class Answered(NamedTuple):
    """A block of rows with a model's answers."""

    outputs: Doubles
    truth: NDArray[Any]  # class indices (rows,), or target values (rows, outputs)
    weights: Floats | None = None


def row_blocks(rows: int, outputs: int) -> Iterator[slice]:
    step = max(1, BLOCK_CELLS // outputs)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def answered(
    head: OutputHead, answer: Callable[[slice], Doubles], truth: NDArray[Any], weights: Floats | None = None
) -> Iterator[Answered]:
    """Have `answer` give the outputs for one slice of the rows after another."""
    for rows in row_blocks(len(truth), truth.shape[1] if truth.ndim == 2 else len(head.classes)):
        yield Answered(answer(rows), truth[rows], None if weights is None else weights[rows])


def score(head: OutputHead, blocks: Iterable[Answered]) -> Scores:
    """There must be a block, and none may be empty."""
    first = next(blocks := iter(blocks))
    kind = _Classification if first.truth.ndim == 1 else _Regression
    tally = _MultiLabel(head, first) if head.task is Task.MULTILABEL else kind(head, first)
    varies = False
    for block in chain([first], blocks):
        varies = varies or bool((block.outputs != first.outputs[0]).any())
        tally.add(block)
    # A constant guess gets no diagnostics: its errors would only spell out the targets.
    return tally.scores(tally.diagnostics() if varies else Diagnostics())


def loss_of(head: OutputHead, blocks: Iterable[Answered]) -> float:
    """The log loss or the RMSE, without the cost of the other scores."""
    total, weight, power = 0.0, 0.0, 1.0
    for block in blocks:
        weights, power = _weights(block), 0.5 if is_regression(head, block.truth) else 1.0
        total, weight = total + (weights * row_losses(head, block)).sum(), weight + weights.sum()
    return float((total / weight) ** power)


def is_regression(head: OutputHead, truth: NDArray[Any]) -> bool:
    return truth.ndim == 2 and head.task is not Task.MULTILABEL


def row_losses(head: OutputHead, block: Answered) -> Doubles:
    """Each row's log loss or squared error, as a mean over its targets. Unweighted."""
    if head.task is Task.MULTILABEL:
        chances = np.where(block.truth == 1, block.outputs, 1 - block.outputs)
        return np.asarray(-np.log(np.maximum(chances, _FLOOR)).mean(axis=1))
    if block.truth.ndim == 2:
        return np.asarray(((block.outputs - block.truth) ** 2).mean(axis=1))
    return _log_losses(decide(block.outputs, head).probabilities, block.truth)


def constant_guess(head: OutputHead, truth: NDArray[Any], weights: Floats | None) -> Doubles:
    """The best answer that ignores the inputs: the classes' shares, or the mean."""
    if truth.ndim == 2:
        return np.asarray(np.average(truth, axis=0, weights=weights))
    totals = np.bincount(truth, weights, len(head.classes))
    return np.asarray(totals / totals.sum())


class _Regression:
    """Running sums, one for each target."""

    def __init__(self, head: OutputHead, first: Answered) -> None:
        self._head, self._first_truth, count = head, first.truth[0], first.truth.shape[1]
        self._rows, self._weight, self._varies = 0, 0.0, np.zeros(count, bool)
        self._squared, self._absolute, self._mean, self._deviations = np.zeros((4, count))
        self._plotted = min(count, MOST_TARGETS)
        self._sample = RowSample(_PLOTTED_CELLS // (2 * self._plotted), 2 * self._plotted)

    def add(self, block: Answered) -> None:
        outputs, truth, weights = block.outputs, block.truth, _weights(block)[:, None]
        misses, weight = outputs - truth, float(weights.sum())
        self._squared += (weights * misses**2).sum(axis=0)
        self._absolute += (weights * np.abs(misses)).sum(axis=0)
        # Squares are taken about the block's own mean, and then moved, so that no large sums cancel.
        mean, share = (weights * truth).sum(axis=0) / weight, weight / (self._weight + weight)
        self._deviations += (weights * (truth - mean) ** 2).sum(axis=0)
        self._deviations += self._weight * share * (mean - self._mean) * (mean - self._mean)
        self._mean += share * (mean - self._mean)
        self._varies |= (truth != self._first_truth).any(axis=0)  # rounding gives a constant some variance
        self._rows, self._weight = self._rows + len(truth), self._weight + weight
        self._sample.add(np.hstack([outputs[:, : self._plotted], truth[:, : self._plotted]]))

    def scores(self, diagnostics: Diagnostics) -> Scores:
        rmse, mae, r2 = self._errors(slice(None))
        return Scores(self._rows, rmse=rmse, mae=mae, r2=r2, diagnostics=diagnostics)

    def diagnostics(self) -> Diagnostics:
        fits, rows = [], self._sample.rows
        for index in range(self._plotted):
            name = self._head.outputs[index] if self._head.outputs else f"output_{index}"
            sample = error_sample(rows[:, index], rows[:, self._plotted + index])
            fits.append(TargetFit(name, *self._errors(slice(index, index + 1)), sample))
        return Diagnostics(targets=tuple(fits))

    def _errors(self, targets: slice) -> tuple[float, float, float | None]:
        """RMSE, MAE and R²."""
        squared, deviations = self._squared[targets], self._deviations[targets]
        varies = deviations.all() and self._varies[targets].all()
        return (
            float(np.sqrt(squared.mean() / self._weight)),
            float(self._absolute[targets].mean() / self._weight),
            float(np.mean(1 - squared / deviations)) if varies else None,
        )


class _Classification:
    """Running counts and sums."""

    def __init__(self, head: OutputHead, first: Answered) -> None:
        self._head, self._classes = head, decide(first.outputs[:1], head).classes
        self._rows, self._weight, self._right, self._loss = 0, 0.0, 0.0, 0.0
        self._counts = np.zeros(len(self._classes), np.int64)  # of rows, by their true class
        self._totals = np.zeros((3, len(self._classes)))  # of weights: actual, predicted, and both
        self._pairs = Counter[int]()  # rows, by true class * classes + predicted class
        self._auc, self._calibration = (
            Auc(len(self._classes), weighted=first.weights is not None),
            Calibration(),
        )

    def add(self, block: Answered) -> None:
        answer, truth, weights = decide(block.outputs, self._head), block.truth, _weights(block)
        count, right = len(self._classes), (truth >= 0) & (answer.indices == truth)
        self._rows, self._weight = self._rows + len(truth), self._weight + float(weights.sum())
        self._right += float((weights * right).sum())
        self._loss += float((weights * _log_losses(answer.probabilities, truth)).sum())
        self._counts += np.bincount(truth[truth >= 0], minlength=count)
        self._totals += [
            np.bincount(i[i >= 0], weights[i >= 0], count)
            for i in (truth, answer.indices, np.where(right, truth, -1))
        ]
        decided = (truth >= 0) & (answer.indices >= 0)
        pairs, rows = np.unique((truth * count + answer.indices)[decided], return_counts=True)
        self._pairs.update(dict(zip(pairs.tolist(), rows.tolist(), strict=True)))
        if len(self._pairs) > _MOST_PAIRS:
            self._pairs = Counter(dict(self._pairs.most_common(_MOST_PAIRS // 2)))
        self._auc.add(answer.probabilities, truth, weights)
        self._calibration.add(answer, truth, weights)

    def scores(self, diagnostics: Diagnostics) -> Scores:
        count = len(self._classes)
        indices = range(count if count <= _MOST_CONFUSED else 0)
        return Scores(
            rows=self._rows,
            accuracy=self._right / self._weight,
            log_loss=self._loss / self._weight,
            auc=self._auc.result(),
            classes=tuple(
                ClassScore(label, int(rows), share_of(hit, picked), share_of(hit, actual))
                for label, rows, (actual, picked, hit) in zip(
                    self._classes, self._counts, self._totals.T, strict=True
                )
            ),
            confusion=tuple(tuple(self._pairs[true * count + said] for said in indices) for true in indices),
            unknown_labels=self._rows - int(self._counts.sum()),
            diagnostics=diagnostics,
        )

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self._calibration.bins(), mistakes(self._pairs, len(self._classes)))


class _MultiLabel:
    """A tally of two classes for each target."""

    def __init__(self, head: OutputHead, first: Answered) -> None:
        self._names = head.outputs
        self._tallies = [_Classification(OutputHead(), each) for each in self._by_target(first)]

    def add(self, block: Answered) -> None:
        for tally, own in zip(self._tallies, self._by_target(block), strict=True):
            tally.add(own)

    def scores(self, diagnostics: Diagnostics) -> Scores:
        labels = []
        for index, (name, tally) in enumerate(zip(self._names, self._tallies, strict=True)):
            own = tally.scores(diagnostics)
            assert own.accuracy is not None
            yes, bins = own.classes[1], tally.diagnostics().calibration if index < MOST_TARGETS else ()
            labels.append(
                LabelScore(name, yes.rows, own.accuracy, own.loss, own.auc, yes.precision, yes.recall, bins)
            )
        areas = [each.auc for each in labels if each.auc is not None]
        return Scores(
            rows=own.rows,
            accuracy=fmean(each.accuracy for each in labels),
            log_loss=fmean(each.log_loss for each in labels),
            auc=fmean(areas) if areas else None,
            labels=tuple(labels),
        )

    def diagnostics(self) -> Diagnostics:
        return Diagnostics()

    @staticmethod
    def _by_target(block: Answered) -> Iterator[Answered]:
        for chances, truth in zip(block.outputs.T, block.truth.T, strict=True):
            yield Answered(chances[:, None], truth.astype(np.int32), block.weights)


def _weights(block: Answered) -> Doubles:
    return np.ones(len(block.truth)) if block.weights is None else block.weights.astype(np.float64)


def _log_losses(scores: Doubles, truth: NDArray[Any]) -> Doubles:
    scores = np.maximum(scores, _FLOOR)  # a plain network's outputs need not be probabilities
    chances = scores[np.arange(len(truth)), np.maximum(truth, 0)] / scores.sum(axis=1)
    return np.asarray(-np.log(np.where(truth >= 0, chances, _FLOOR)))


def share_of(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
