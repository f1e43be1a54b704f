"""What an automatic version remembers of its targets and its scores, so that the gate can judge the next.

What it remembers of its columns is the model's own `DataProfile`.
"""

import math
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from neurond.protocol import wire
from neurond.v1.training_pb2 import Training
from nn_core.data.columns import Categories, Column, Doubles, Table
from nn_core.data.hashing import row_hashes
from nn_core.data.known_rows import KnownRows, share_known
from nn_core.evaluation.comparison import Estimate
from nn_core.model.outputs import OutputHead, Task

RANDOM, GROUPS, LATER, VALIDATION = "random", "groups", "later", "validation"

_USUAL_DEVIATION = 1.3  # of a row's loss, over the mean loss

# A track record comes from a model file, which anyone may have edited.
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Size = Annotated[float, msgspec.Meta(ge=0)]


class Performance(msgspec.Struct, frozen=True):
    """A model's mean loss on some rows, beside a constant guess's.

    The loss is log loss, or absolute error, which a few large errors cannot make as noisy as they do squares.
    """

    rows: Annotated[int, msgspec.Meta(ge=1, le=2**53)]
    loss: _Size
    constant: _Size
    error: _Size  # the standard error of loss / constant

    @classmethod
    def of(cls, losses: Doubles, constant: Doubles, weights: Doubles) -> Self | None:
        ratio = Estimate.ratio(losses, constant, weights)
        if not (math.isfinite(ratio.value) and math.isfinite(ratio.error)):
            return None
        guess = Estimate.mean(constant, weights).value
        return cls(len(losses), ratio.value * guess, guess, ratio.error)

    @property
    def relative(self) -> Estimate:
        """0 for a perfect model, and 1 for one that is no better than the constant."""
        return Estimate(self.loss / self.constant if self.constant else 1.0, self.error)


class Halves(msgspec.Struct, frozen=True):
    """How many rows have a first target above some median, and how many do not."""

    median: float
    above: _Count
    below: _Count

    @classmethod
    def of(cls, values: Doubles, median: float) -> Self:
        above = int(np.count_nonzero(values > median))
        return cls(median, above, len(values) - above)


class TrackRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    rows: _Count  # that had a target
    class_counts: dict[str, _Count] = {}
    yes_counts: dict[str, _Count] = {}  # for several yes/no targets
    halves: Halves | None = None  # for regression
    scored_on: str = RANDOM  # how rows were held out
    held_out: Performance | None = None
    fit: Performance | None = None  # on a sample of the rows that it learned
    known_rows: KnownRows | None = None

    @classmethod
    def from_scores(cls, training: Training) -> Self:
        """As much as the scores tell, for a version that has no track record."""
        scores, guess, settings = training.scores, training.baseline, training.overrides
        loss, constant = scores.log_loss + scores.mae, guess.log_loss + guess.mae  # one of each is unset
        held_out = None
        if training.held_out and scores.rows and constant > 0:
            # Log losses near 0 are far more uneven than larger ones.
            relative = loss / constant
            deviation = _USUAL_DEVIATION * (relative if scores.mae else math.sqrt(relative) / 1.5)
            held_out = Performance(scores.rows, loss, constant, deviation / math.sqrt(scores.rows))
        is_later = training.later_rows or settings.time_column
        scored_on = LATER if is_later else GROUPS if settings.group_column else RANDOM
        counts = {each.label: each.rows for each in scores.classes}
        return cls(training.rows, counts, scored_on=scored_on, held_out=held_out)


class LearnedRows:
    """Estimates how many of some rows a version was trained on."""

    def __init__(self, record: TrackRecord | None) -> None:
        self._known_rows, self._counts = record.known_rows if record else None, np.zeros(2, int)

    def add(self, inputs: Table) -> None:
        if (known := self._known_rows) and set(known.columns) <= inputs.keys():
            hashes = row_hashes({column: inputs[column] for column in known.columns})
            self._counts += [each.sum() for each in known.sort(hashes)]

    def remarks(self, name: str) -> list[str]:
        share = share_known(*self._counts.tolist())
        return [f"{name} was trained on about {share:.0%} of these rows, which flatters it."] if share else []


def class_counts(head: OutputHead, classes: NDArray[np.int32]) -> dict[str, int]:
    counts = np.bincount(classes, minlength=len(head.classes)).tolist()
    return dict(zip(map(wire.label_text, head.classes), counts, strict=True))


def yes_counts(head: OutputHead, truth: Doubles) -> dict[str, int]:
    if head.task is not Task.MULTILABEL:
        return {}
    return dict(zip(head.outputs, np.count_nonzero(truth, axis=0).tolist(), strict=True))


def missing_cells(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, Categories):
        return np.asarray(column.codes < 0)
    return np.asarray((column != column).reshape(len(column), -1).all(axis=1))
