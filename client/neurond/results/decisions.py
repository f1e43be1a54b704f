"""Thresholds, and the goals that they were chosen for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from neurond.results.tabular import Result


@dataclass(frozen=True, repr=False)
class Goal(Result):
    """A precision, a recall, or the costs of a false positive and of a false negative."""

    precision: float | None
    recall: float | None
    costs: list[float]


@dataclass(frozen=True, repr=False)
class OperatingPoint(Result):
    """What one threshold does on some rows. Each range is a 95% interval."""

    threshold: float
    positive_share: float
    recall: float
    recall_range: list[float] = field(repr=False)
    precision: float | None
    precision_range: list[float] = field(repr=False)
    cost: float | None
    cost_range: list[float] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Decision(Result):
    """The rule that gives a row the class `positive` when that class's score is at least `threshold`."""

    positive: str
    threshold: float
    goal: Goal
    expected: OperatingPoint | None
    chosen_on: str
    shortfall: str  # why the goal is out of reach, if it is
    in_scores: bool = field(repr=False)  # whether the version's training scores are for this threshold


def rule_text(decision: Any) -> str:
    """A Decision, or its message, in words: "'yes' from 0.31 up, for a recall of 0.9"."""
    goal = decision.goal
    if goal.costs:
        aim = "costs of {:g} for a false positive and {:g} for a false negative".format(*goal.costs)
    else:
        aim = f"a precision of {goal.precision:g}" if goal.precision else f"a recall of {goal.recall:g}"
    return f"{decision.positive!r} from {decision.threshold:.12g} up, for {aim}"


def decision_lines(decision: Decision, *, scores: bool = False) -> list[str]:
    """Sentences on a decision. `scores` says whether they stand beside its version's training scores."""
    lines = [f"Threshold: {rule_text(decision)}."]
    if point := decision.expected:
        figures = [
            f"{name} {value:.3f} ({low:.3f} to {high:.3f})"
            for name, value, ends in (
                ("precision", point.precision, point.precision_range),
                ("recall", point.recall, point.recall_range),
                ("cost a row", point.cost, point.cost_range),
            )
            if value is not None and len(ends) == 2
            for low, high in [ends]
        ]
        lines.append(f"On {decision.chosen_on}, with 95% intervals: {', '.join(figures)}.")
        wanted = decision.goal.precision or decision.goal.recall
        ends = point.precision_range if decision.goal.precision else point.recall_range
        if wanted and ends and ends[0] < wanted and not decision.shortfall:
            lines.append("The goal is met with no margin for chance, so new rows may well fall short of it.")
    if decision.shortfall:
        lines.append("That is the closest that it comes to the goal.")
    if scores and not decision.in_scores:
        lines.append("The scores from training are for no threshold.")
    return lines
