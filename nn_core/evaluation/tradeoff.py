"""The trade-off between precision and recall along a curve, and the point on it that meets a goal."""

import math
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.evaluation.comparison import NORMAL_95
from nn_core.evaluation.diagnostics import mistakes
from nn_core.evaluation.scores import ClassScore, Scores, share_of
from nn_core.model.decision import Curve, Decision, Goal, OperatingPoint
from nn_core.model.outputs import OutputHead

_FEWEST_PICKED = 20  # rows, below which a high precision may well be luck
_SHOWN_RECALLS = 0.1, 0.25, 0.5, 0.75, 0.9, 0.99
_ROUNDING = 1e-7  # of a share, since a summary's sums are float32


def best_decision(curve: Curve, positive: int, goal: Goal) -> Decision:
    """The most recall at a precision, the most precision at a recall, or the least cost."""
    (false, true), shortfall = curve.sums[:, 1].astype(np.float64).T, ""
    recall, precision = true / true[-1], true / np.maximum(false + true, np.finfo(float).tiny)
    if goal.costs:
        index = np.argmin(goal.costs[0] * false + goal.costs[1] * (true[-1] - true))
    elif goal.recall:
        index = np.argmax(np.where(recall >= goal.recall - _ROUNDING, precision, -1))
    else:
        assert goal.precision
        fewest = min(_FEWEST_PICKED, math.ceil(curve.sums[-1, 0, 1] / 2))
        precision[curve.sums[:, 0].sum(axis=1) < fewest] = -1
        aim = min(goal.precision, precision.max())
        index = np.argmax(np.where(precision >= aim - _ROUNDING, recall, -1))
        if aim < goal.precision - _ROUNDING:
            shortfall = (
                f"no threshold reaches a precision of {goal.precision:g}: the best that picks at least "
                f"{fewest} of {curve.description} has {math.floor(aim * 1e4 + 1e-3) / 1e4:g}, "
                f"at a recall of {recall[index]:.3g}"
            )
    point = operating_point(curve, int(index), goal)
    return Decision(positive, point.threshold, goal, point, curve.description, shortfall)


def surer_decision(curve: Curve, positive: int, goal: Goal) -> Decision | None:
    """That for the least round precision or recall to ask for, whose whole interval reaches this goal's."""
    name, wanted = _share_wanted(goal)
    steps = 100 if wanted <= 0.9 else 1000
    for asked in (wanted, *(step / steps for step in range(math.floor(wanted * steps) + 1, steps + 1))):
        decision = best_decision(curve, positive, msgspec.structs.replace(goal, **{name: asked}))
        if decision.shortfall:
            break
        if getattr(decision.expected, f"{name}_range")[0] >= wanted:
            return decision
    return None


def remarks_on_margin(curve: Curve, decision: Decision) -> Iterator[str]:
    """What to do about a precision or a recall that is met, but within the noise of its rows."""
    if decision.goal.costs or decision.shortfall:
        return
    name, wanted = _share_wanted(decision.goal)
    if not (surer := surer_decision(curve, decision.positive, decision.goal)):
        yield f"On these rows, no threshold's whole interval reaches a {name} of {wanted:g}."
    elif surer.goal != decision.goal:
        other = "recall" if name == "precision" else "precision"
        yield (
            f"For a margin, ask for a {name} of {getattr(surer.goal, name):g}: its whole interval reaches "
            f"{wanted:g}, at a {other} of {getattr(surer.expected, other):.3f}."
        )


def _share_wanted(goal: Goal) -> tuple[str, float]:
    return ("precision", goal.precision) if goal.precision else ("recall", goal.recall or 0.0)


def landmarks(curve: Curve, goal: Goal | None, *thresholds: float) -> list[OperatingPoint]:
    """A few points that span the curve, with those nearest to `thresholds`. The highest comes first."""
    true = curve.sums[:, 1, 1]
    spread = np.searchsorted(true / true[-1], _SHOWN_RECALLS).tolist()
    return [
        operating_point(curve, index, goal) for index in sorted({*spread, *map(curve.nearest, thresholds)})
    ]


def operating_point(curve: Curve, index: int, goal: Goal | None) -> OperatingPoint:
    _, weights, squares = _confusion(curve, index)
    recall, recall_range = _share(curve, weights[1], squares[1])
    precision, precision_range = (
        _share(curve, weights[:, 1], squares[:, 1]) if weights[:, 1].any() else (None, ())
    )
    cost, cost_range = None, tuple[float, ...]()
    if goal and goal.costs:
        cost, error = _mean(np.array([[0, goal.costs[0]], [goal.costs[1], 0]]), weights, squares)
        reach = NORMAL_95 * error * math.sqrt(max(curve.design_effect, 1))
        cost_range = max(cost - reach, 0.0), cost + reach
    threshold, picked = float(curve.thresholds[index]), float(weights[:, 1].sum() / weights.sum())
    return OperatingPoint(
        threshold, picked, recall, recall_range, precision, precision_range, cost, cost_range
    )


def at_threshold(scores: Scores, head: OutputHead) -> Scores:
    """A training's scores, with those that depend on the picked class restated for the head's decision."""
    if not (head.decision and head.curves):
        return scores
    curve = head.curves[head.decision.positive]
    rows, weights, squares = _confusion(curve, curve.nearest(head.decision.threshold))
    factors = np.array(curve.class_weights)[:, None]
    weights, squares = weights * factors, squares * factors**2
    accuracy, error = _mean(np.eye(2), weights, squares)
    if head.decision.positive == 0:
        rows, weights = np.flip(rows), np.flip(weights)
    counts = rows.astype(int)
    errors = {"accuracy": error * math.sqrt(curve.design_effect)} if curve.held_out else {}
    pairs = {pair: count for pair, count in enumerate(counts.ravel().tolist()) if count}
    totals = zip(head.classes, counts.sum(1), weights.diagonal(), weights.sum(0), weights.sum(1), strict=True)
    return replace(
        scores,
        accuracy=accuracy,
        classes=tuple(
            ClassScore(label, int(count), share_of(hit, picked), share_of(hit, actual))
            for label, count, hit, picked, actual in totals
        ),
        confusion=tuple(map(tuple, counts.tolist())),
        standard_errors={**scores.standard_errors, **errors},
        diagnostics=replace(scores.diagnostics, mistakes=mistakes(pairs, 2)),
    )


def _confusion(curve: Curve, index: int) -> Doubles:
    """(3, 2, 2): each of the curve's sums, by whether rows are positive and then whether they are picked."""
    picked, total = curve.sums[[index, -1]].astype(np.float64)
    return np.stack([total - picked, picked], axis=2)


def _share(curve: Curve, weights: Doubles, squares: Doubles) -> tuple[float, tuple[float, ...]]:
    """The second weight's share of the two, with Wilson's interval for Kish's effective number of rows."""
    share = float(weights[1] / weights.sum())
    spread = float(NORMAL_95**2 * max(curve.design_effect, 1) * squares.sum() / weights.sum() ** 2)
    centre, reach = share + spread / 2, math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return share, (max((centre - reach) / (1 + spread), 0.0), min((centre + reach) / (1 + spread), 1.0))


def _mean(values: Doubles, weights: Doubles, squares: Doubles) -> tuple[float, float]:
    """The mean over rows of a value for each cell of a confusion matrix, and its standard error."""
    mean = float((values * weights).sum() / weights.sum())
    return mean, math.hypot(*(np.sqrt(squares) * (values - mean)).ravel()) / float(weights.sum())
