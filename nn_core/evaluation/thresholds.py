"""Giving a model of two classes a threshold, chosen on its held-out rows or on rows that are given."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from nn_core.data.columns import (
    UNNAMED,
    Column,
    Doubles,
    Label,
    Table,
    as_column,
    as_table,
    kind_of,
    place,
    row_count,
)
from nn_core.errors import InputError, quoted
from nn_core.evaluation.evaluate import truth_of
from nn_core.evaluation.tradeoff import best_decision
from nn_core.model.decision import EVEN, Curve, Decision, Goal
from nn_core.model.model import Model
from nn_core.model.outputs import OutputHead, decide, positive_side
from nn_core.model.targets import in_trained_order


def choose_threshold(
    model: Model,
    inputs: Any = None,
    targets: Any = None,
    *,
    precision: float | None = None,
    recall: float | None = None,
    costs: Sequence[float] | None = None,
    positive: Label | None = None,
    weights: Any = None,
) -> Model:
    """The model with a threshold for one goal, which `head.decision` describes. Raises if it is out of reach.

    `costs` are those of a false positive and of a false negative. With no rows given, the threshold is
    chosen on those that the model's training held out.
    """
    goal = Goal(precision, recall, None if costs is None else tuple(map(float, costs)))
    batches = None
    if any(each is not None for each in (inputs, targets, weights)):
        if inputs is None or targets is None:
            raise InputError("give both inputs and targets, or neither to use the held-out rows")
        batches = [(as_table(inputs), as_table(targets), None if weights is None else as_column(weights))]
    side, curve = positive_curve(model, positive, batches)
    decision = best_decision(curve, side, goal)
    if decision.shortfall:
        raise InputError(decision.shortfall, "precision")
    return with_decision(model, decision)


def without_threshold(model: Model) -> Model:
    """The model, picking the likelier class again."""
    return with_decision(model, None)


def with_decision(model: Model, decision: Decision | None) -> Model:
    return replace(model, head=msgspec.structs.replace(model.head, decision=decision))


def positive_curve(
    model: Model, positive: Label | None, batches: Iterable[tuple[Table, Table, Column | None]] | None
) -> tuple[int, Curve]:
    """The positive class's index and its curve: on batches of inputs, targets and weights, or held out."""
    head = model.head
    if len(head.classes) != 2:
        has = f"{len(head.classes):,}" if head.classes else "none"
        raise InputError(f"a threshold decides between two classes, and this model has {has}", "network")
    named = None if positive is None else positive_side(head.classes, positive)
    if batches is None:
        if not (head.curves and head.curves[1].held_out):
            raise InputError(
                "this model keeps no summary of held-out answers; give a file of rows that it did not learn",
                "inputs",
            )
        side = head.positive() if named is None else named
        return side, head.curves[side]
    scores, truth, weights = _answers(model, batches)
    counts = np.bincount(truth, minlength=2)
    if not counts.all():
        absent = quoted(head.classes[counts.argmin()])
        raise InputError(f"no row has the class {absent}; a threshold needs rows of both classes", "inputs")
    side = head.positive(counts) if named is None else named
    return side, Curve.of(scores[:, side], truth == side, weights, "given row", threshold_for(head, side))


def threshold_for(head: OutputHead, side: int) -> float:
    """The score from which the model now picks this class."""
    if not head.decision:
        return EVEN
    return head.decision.threshold if head.decision.positive == side else 1 - head.decision.threshold


def _answers(
    model: Model, batches: Iterable[tuple[Table, Table, Column | None]]
) -> tuple[Doubles, Any, Doubles]:
    """Both classes' scores, the class and the weight of each row that has a target and some weight."""
    parts, seen = [(np.empty((0, 2)), np.empty(0, np.int32), np.empty(0))], 0
    for inputs, targets, given in batches:
        rows = row_count(inputs)
        if rows != row_count(targets):
            raise InputError(f"{rows:,} rows need as many targets, not {row_count(targets):,}", "target")
        x, _, bags = model.encoder.encode(inputs, seen)
        scores = decide(model.answer(x, seen, bags=bags), model.head).probabilities
        truth, has_target = truth_of(model, in_trained_order(model.head, targets))
        if (unknown := has_target & (truth < 0)).any():
            problem = f"{place(UNNAMED, seen + int(unknown.argmax()))} has a class that the model lacks"
            raise InputError(f"{problem}; it knows {' and '.join(map(quoted, model.head.classes))}", "inputs")
        weights = np.where(has_target, 1.0 if given is None else _numbers(given, rows), 0.0)
        if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
            row = int(bad.argmax())
            problem = f"{place(UNNAMED, seen + row)} has the weight {weights[row]}"
            raise InputError(f"{problem}; give 0 or more", "weights")
        parts.append((scores[weights > 0], truth[weights > 0], weights[weights > 0]))
        seen += rows
    scores, truth, weights = map(np.concatenate, zip(*parts, strict=True))
    return scores, truth, weights


def _numbers(weights: Column, rows: int) -> Doubles:
    if not kind_of(weights).is_numeric or np.shape(np.asarray(weights)) != (rows,):
        raise InputError(f"give one number for each of the {rows:,} rows", "weights")
    return np.asarray(weights, np.float64)
