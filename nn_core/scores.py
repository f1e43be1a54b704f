"""How good a model is on rows whose targets are known."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.columns import UNNAMED, Categories, Kind, Label, Table, as_table, row_count
from nn_core.diagnostics import (
    MOST_TARGETS,
    SAMPLED_ROWS,
    Diagnostics,
    TargetFit,
    calibration,
    error_sample,
    mistakes,
)
from nn_core.errors import InputError, listed
from nn_core.head import Doubles, Head, Task, decide
from nn_core.kernels.layout import Floats
from nn_core.model import Model
from nn_core.targets import class_indices, in_trained_order, target_values
from nn_core.vocabulary import MISSING

_FLOOR = 1e-15  # on a probability, so that one confident mistake has a finite loss
_MOST_CONFUSED = 200  # classes, above which no confusion matrix is made
_IMPORTANCE_ROWS = 250, 10_000
_IMPORTANCE_WORK = 5e11  # multiplications, which a wide table spreads over fewer rows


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


def evaluate(model: Model, inputs: Any, targets: Any, *, importance: bool = False) -> Scores:
    """Score a model. Rows without a target are left out."""
    return evaluate_batches(model, [(as_table(inputs), as_table(targets))], importance=importance)


def evaluate_batches(model: Model, batches: Iterable[tuple[Table, Table]], *, importance: bool) -> Scores:
    """`evaluate` for inputs and targets that arrive in pieces. Only the answers are kept."""
    answers, truths, seen = [], [], 0
    shuffled, plotted = _Sample(_importance_rows(model)), _Sample(SAMPLED_ROWS)
    for inputs, targets in batches:
        if row_count(inputs) != row_count(targets):
            raise InputError(
                f"{row_count(inputs):,} rows need as many targets, not {row_count(targets):,}", "target"
            )
        x = model.encoder.encode(inputs, seen).x
        truth, given = _truth(model, in_trained_order(model.head, targets))
        answers.append(model.answer(x, seen)[given])
        truths.append(truth[given])
        seen += len(x)
        if importance:
            shuffled.add(x[given], truth[given])
        if (plane := _two_inputs(model, inputs)) is not None:
            points = np.column_stack([plane, truth])[given, :3]
            plotted.add(points[np.isfinite(points).all(axis=1)])
    if not sum(map(len, truths)):
        raise InputError("no row has a target", "target")
    scores = score(model.head, np.concatenate(answers), np.concatenate(truths))
    if scores.unknown_labels == scores.rows:
        raise InputError(f"no label is one of the model's classes, {listed(model.head.classes)}", "target")
    if importance:
        scores = replace(scores, importance=_importance(model, shuffled.parts[0], shuffled.parts[1]))
    drawn = tuple(tuple(point) for part in plotted.parts for point in part.tolist())
    return replace(scores, diagnostics=replace(scores.diagnostics, points=drawn))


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


def _truth(model: Model, targets: Table) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    if model.head.task is Task.CLASSIFICATION:
        indices = class_indices(model.head, targets)
        return indices, indices != MISSING
    values = target_values(targets)
    if values.shape[1] != model.architecture.outputs:
        raise InputError(f"give {model.architecture.outputs} targets a row, not {values.shape[1]}", "target")
    return values, np.asarray(~np.isnan(values).any(axis=1))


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


class _Sample:
    """The rows with the lowest random keys, which are a fair sample of any stream."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._keys = size, np.random.default_rng(0), np.empty(0)
        self.parts: list[NDArray[Any]] = []

    def add(self, *parts: NDArray[Any]) -> None:
        keys = np.concatenate([self._keys, self._rng.random(len(parts[0]))])
        kept = np.argsort(keys)[: self._size]
        pool = map(np.concatenate, zip(self.parts, parts, strict=True)) if self.parts else parts
        self._keys, self.parts = keys[kept], [part[kept] for part in pool]


def _two_inputs(model: Model, inputs: Table) -> Doubles | None:
    """The inputs as they were given, if the model takes just two numbers."""
    features = model.encoder.features
    numeric = all(each.kind in (Kind.NUMBER, Kind.BOOLEAN, Kind.VECTOR) for each in features)
    if not numeric or sum(each.width for each in features) != 2:
        return None
    columns = [inputs[each.name] for each in features] if features[0].name in inputs else [inputs[UNNAMED]]
    return np.column_stack([c.as_bits() if isinstance(c, Categories) else c for c in columns]).astype(float)


def _importance_rows(model: Model) -> int:
    work = len(model.encoder.features) * sum(each.architecture.parameter_count for each in model.members)
    return int(np.clip(_IMPORTANCE_WORK / work, *_IMPORTANCE_ROWS))


def _importance(model: Model, x: Floats, truth: NDArray[Any]) -> tuple[tuple[str, float], ...]:
    def loss() -> float:
        return loss_of(model.head, model.answer(x), truth)

    owners, intact, rises = np.array(model.encoder.owners()), loss(), {}
    rng = np.random.default_rng(1)
    for feature in model.encoder.features:
        own = owners == feature.name
        original = x[:, own]
        x[:, own] = rng.permutation(original)
        rises[feature.name] = loss() - intact
        x[:, own] = original
    return tuple(sorted(rises.items(), key=lambda item: -item[1]))
