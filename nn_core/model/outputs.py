"""What a network's outputs mean: classes with their scores, or numbers in the targets' units."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles, Label
from nn_core.data.vocabulary import YES_NO, Vocabulary, spelling
from nn_core.errors import InputError, listed, quoted
from nn_core.model.decision import EVEN, Curve, Decision
from nn_core.model.intervals import Residuals
from nn_core.model.quantiles import QuantileModel
from nn_core.model.trend import Trend

NO_CLASS = -1


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    MULTILABEL = "multilabel"  # several yes/no targets


class OutputHead(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """What a model's outputs mean: the task, and the classes or the targets' names and scale.

    A plain network's head has no task until it has been trained, and never rescales the outputs.
    """

    task: Task | None = None
    targets: tuple[str, ...] = ()  # the target columns
    outputs: tuple[str, ...] = ()  # a name for each number or yes/no target that it predicts
    classes: tuple[Label, ...] = ()
    floor: float = 0.0  # probability spread evenly over the classes, so that none is ever exactly 0
    centres: tuple[float, ...] = ()  # regression's answer is centre + spread * output
    spreads: tuple[float, ...] = ()
    residuals: Residuals | None = None
    signed: bool = False  # a lone output learned the classes -1 and 1 as given, and not as 0 and 1
    nonnegative: tuple[bool, ...] = ()  # whether each target was never negative, so that no answer is
    quantiles: tuple[QuantileModel, ...] = ()  # for each target. They take the place of `residuals`
    trend: Trend | None = None
    monotone: bool = False  # whether some column has a direction, which every step here must then keep
    constrained_class: int = 1  # of two, the one whose probability those directions are for
    decision: Decision | None = None  # for two classes, when to pick which
    curves: tuple[Curve, ...] = ()  # for each of two classes, a summary of its scores in training

    def __post_init__(self) -> None:
        if len(self.curves) not in (0, 2) or ((self.decision or self.curves) and len(self.classes) != 2):
            raise InputError("only a model of two classes can have a threshold")
        if self.constrained_class not in ((0, 1) if len(self.classes) == 2 else (1,)):
            raise InputError("the constrained class must be one of two")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.classes)

    def positive(self, counts: NDArray[Any] | None = None) -> int:
        """Of two classes, that of the threshold or the constraints; else the one meaning yes; else the rarer.

        `counts` of each class stand in where training kept none. With neither, it is the second.
        """
        if self.decision:
            return self.decision.positive
        if self.monotone:
            return self.constrained_class
        words = [spelling(label).casefold() for label in self.classes]
        yes = [YES_NO.get(word) == 1 for word in words]
        if sum(yes) == 1 and set(words) != {"1", "2"}:  # beside 2, 1 is only a code
            return yes.index(True)
        counts = self.curves[1].sums[-1, 0] if self.curves else counts
        return 1 if counts is None else int(counts[1] <= counts[0])

    def member_directions(self, directions: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
        """The encoder's directions as members have them, which is for the second of two classes."""
        return tuple((slot, way if self.constrained_class else -way) for slot, way in directions)

    @property
    def last_activation(self) -> str:
        """That of an automatic network's members."""
        return "softmax" if self.classes else "sigmoid" if self.task is Task.MULTILABEL else "linear"

    @property
    def has_quantiles(self) -> bool:
        return bool(self.quantiles or self.residuals)

    @cached_property
    def least(self) -> Doubles:
        """The lowest answer that each output may have."""
        return np.where(self.nonnegative or [False], 0.0, -np.inf)

    def finish(self, blended: Doubles) -> Doubles:
        """Turn the blend of an automatic network's members into its answers."""
        if self.task is Task.REGRESSION:
            return np.asarray(np.maximum(blended * self.spreads + self.centres, self.least))
        if self.task is Task.MULTILABEL or self.monotone:  # dividing by a rounded total could undo an order
            return (1 - self.floor) * blended + self.floor / 2
        shares = blended / blended.sum(axis=1, keepdims=True)
        return np.asarray((1 - self.floor) * shares + self.floor / len(self.classes))


@dataclass(frozen=True)
class Classification:
    classes: tuple[Label, ...]
    probabilities: Doubles  # (rows, classes); a plain network's are its outputs as they are
    indices: NDArray[np.int64]  # into `classes`, or NO_CLASS

    @property
    def labels(self) -> list[Label | None]:
        return [None if index == NO_CLASS else self.classes[index] for index in self.indices]

    def top(self, k: int) -> NDArray[np.int64]:
        """Each row's `k` best classes as indices, best first."""
        return np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]


def decide(
    outputs: NDArray[Any],
    head: OutputHead,
    *,
    min_score: float | None = None,
    positive: Label | None = None,
    threshold: float | None = None,
) -> Classification:
    """Pick each row's class. One output alone is the score of class 1. A `threshold` overrules the head's."""
    lone = outputs.shape[1] == 1
    outputs = (outputs + 1) / 2 if lone and head.signed else outputs
    scores = np.hstack([1 - outputs, outputs]) if lone else outputs
    classes = head.classes or tuple(range(scores.shape[1]))
    for name, value in (("min_score", min_score), ("threshold", threshold)):
        if value is not None and not np.isfinite(value):
            raise InputError(f"must be a finite number, not {value}", name)
    if lone or head.decision or positive is not None or threshold is not None:
        side = positive_side(classes, positive)
        if head.decision and threshold is None:
            side, threshold = head.decision.positive, head.decision.threshold
        indices = np.where(scores[:, side] >= (EVEN if threshold is None else threshold), side, 1 - side)
    else:
        indices = scores.argmax(axis=1)
    if not (lone or head.floor):
        indices[scores.max(axis=1) <= 0] = NO_CLASS
    if min_score is not None:
        indices[scores.max(axis=1) < min_score] = NO_CLASS
    return Classification(classes, scores, indices)


def positive_side(classes: tuple[Label, ...], positive: Label | None) -> int:
    if len(classes) != 2:
        raise InputError(f"applies to two classes, and this model has {len(classes)}", "threshold")
    side = 1 if positive is None else Vocabulary(classes).find(positive)
    if side < 0:
        raise InputError(f"{quoted(positive)} is not one of the classes, {listed(classes)}", "positive")
    return side
