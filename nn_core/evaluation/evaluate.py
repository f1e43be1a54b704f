"""Scoring a model on any number of rows, and finding which columns it depends on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import UNNAMED, Categories, Doubles, Table, as_categories, as_table, row_count
from nn_core.data.vocabulary import MISSING
from nn_core.errors import InputError, listed
from nn_core.evaluation.diagnostics import SAMPLED_ROWS
from nn_core.evaluation.scores import Answered, Scores, loss_of, row_blocks, row_losses, score
from nn_core.kernels.layout import Floats
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.model.targets import class_indices, in_trained_order, values_for

_IMPORTANCE_ROWS = 250, 10_000
_IMPORTANCE_WORK = 5e11  # multiplications, which a wide table spreads over fewer rows


def evaluate(model: Model, inputs: Any, targets: Any, *, importance: bool = False) -> Scores:
    """Score a model. Rows without a target are left out."""
    return evaluate_batches(model, [(as_table(inputs), as_table(targets))], importance=importance)


def evaluate_batches(
    model: Model,
    batches: Iterable[tuple[Table, Table]],
    *,
    importance: bool,
    losses: list[Doubles] | None = None,
) -> Scores:
    """`evaluate` for inputs and targets that arrive in pieces.

    `losses` gets an array for each piece: each row's log loss or squared error, or NaN if it has no target.
    """
    shuffled, plotted = _Sample(_importance_rows(model)), _Sample(SAMPLED_ROWS)

    def blocks() -> Iterator[Answered]:
        seen = labelled = 0
        for inputs, targets in batches:
            if row_count(inputs) != row_count(targets):
                raise InputError(
                    f"{row_count(inputs):,} rows need as many targets, not {row_count(targets):,}", "target"
                )
            x, _, bags = model.encoder.encode(inputs, seen)
            truth, given = truth_of(model, in_trained_order(model.head, targets))
            if losses is not None:
                losses.append(np.full(len(x), np.nan))
            for rows in row_blocks(len(x), model.outputs):
                if (own := given[rows]).any():
                    block = Answered(
                        model.answer(x[rows], seen + rows.start, bags=bags)[own], truth[rows][own]
                    )
                    if losses is not None:
                        losses[-1][rows][own] = row_losses(model.head, block)
                    yield block
            seen, labelled = seen + len(x), labelled + given.sum()
            if importance:
                shuffled.add(truth[given], x[given], *(each[given] for each in _texts(model, inputs)))
            if (plane := _two_inputs(model, inputs)) is not None:
                points = np.column_stack([plane, truth])[given, :3]
                plotted.add(points[np.isfinite(points).all(axis=1)])
        if not labelled:
            raise InputError("no row has a target", "target")

    scores = score(model.head, blocks())
    if scores.unknown_labels == scores.rows:
        raise InputError(f"no label is one of the model's classes, {listed(model.head.classes)}", "target")
    if importance:
        scores = replace(scores, importance=_importance(model, *shuffled.parts))
    drawn = tuple(tuple(point) for part in plotted.parts for point in part.tolist())
    return replace(scores, diagnostics=replace(scores.diagnostics, points=drawn))


def truth_of(model: Model, targets: Table) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Each row's class index or target values, and whether it has any."""
    if model.head.task is Task.CLASSIFICATION:
        indices = class_indices(model.head, targets)
        return indices, indices != MISSING
    values = values_for(model.head, targets, model.outputs)
    return values, np.asarray(~np.isnan(values).any(axis=1))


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
    numeric = all(each.kind.is_numeric for each in features)
    if not numeric or sum(each.width for each in features) != 2:
        return None
    columns = [inputs[each.name] for each in features] if features[0].name in inputs else [inputs[UNNAMED]]
    return np.column_stack([c.as_numbers() if isinstance(c, Categories) else c for c in columns]).astype(
        float
    )


def _importance_rows(model: Model) -> int:
    work = len(model.encoder.features) * sum(each.architecture.work for each in model.members)
    return int(np.clip(_IMPORTANCE_WORK / work, *_IMPORTANCE_ROWS))


def _texts(model: Model, inputs: Table) -> Iterator[NDArray[Any]]:
    """The cells of each column that has terms. A row's bags do not outlast its batch."""
    for name in model.encoder.terms:
        column = as_categories(model.encoder.bind(inputs)[name])
        yield np.array([*column.levels, None], object)[column.codes]


def _importance(
    model: Model, truth: NDArray[Any], x: Floats, *texts: NDArray[Any]
) -> tuple[tuple[str, float], ...]:
    bags = model.encoder.fill_bags(dict(zip(model.encoder.terms, map(Categories.of, texts), strict=True)), x)

    def loss() -> float:
        parts = row_blocks(len(x), model.outputs)
        return loss_of(
            model.head, (Answered(model.answer(x[rows], bags=bags), truth[rows]) for rows in parts)
        )

    owners, intact, rises = np.array(model.encoder.owners()), loss(), {}
    rng = np.random.default_rng(1)
    for feature in model.encoder.features:
        own = owners == feature.name
        original = x[:, own]
        x[:, own] = rng.permutation(original)
        rises[feature.name] = loss() - intact
        x[:, own] = original
    return tuple(sorted(rises.items(), key=lambda item: -item[1]))
