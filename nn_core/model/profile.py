"""What a model remembers of its training rows: how each column and its own answers were distributed."""

import math
from bisect import bisect
from typing import Annotated, Self

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.features.encoder import Encoder
from nn_core.features.profile import ColumnProfile
from nn_core.kernels.bins import BINS
from nn_core.kernels.readings import SIZE
from nn_core.model.decision import EVEN
from nn_core.model.outputs import OutputHead, Task

# Not quantiles, which would tell apart probabilities such as 0.0001 and 0.001.
_PROBABILITY_EDGES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class DataProfile(msgspec.Struct, frozen=True, omit_defaults=True):
    columns: dict[str, ColumnProfile]  # in the order of the encoder's features
    answers: ColumnProfile  # of `answer_readings`, on held-out rows if there were any
    positions: dict[str, list[ColumnProfile]] = {}  # of each short vector, one for each of its numbers
    groups: tuple[Annotated[int, msgspec.Meta(ge=1, le=2**32)], ...] = ()  # the sizes of groups of like rows

    @classmethod
    def assumed(cls, encoder: Encoder, head: OutputHead) -> Self:
        """Bins with no counts, for a model that has no profile. They tell only what was never missing."""
        owners, scaling = encoder.owners(), encoder.scaling
        gappy = {owners[slot] for slot in scaling.with_missing} if scaling else set()
        columns = {each.name: each.assumed_profile(each.name in gappy) for each in encoder.features}
        return cls(columns, answer_profile(head, np.empty(0)))

    def fits(self, encoder: Encoder, head: OutputHead) -> bool:
        widths = {each.name: each.width for each in encoder.features if each.reading == SIZE}
        positions = [each for own in self.positions.values() for each in own]
        return (
            list(self.columns) == [each.name for each in encoder.features]
            and all(self.columns[each.name].fits(each.reading_codes) for each in encoder.features)
            and self.answers.fits(answer_codes(head))
            and all(len(own) == widths.get(name) for name, own in self.positions.items())
            and all(each.fits(0) for each in positions)
            and all(
                len(each.by_group) in (0, len(self.groups)) for each in (*self.columns.values(), *positions)
            )
        )

    def answers_with_boundary(self, head: OutputHead) -> ColumnProfile:
        """`answers`, with an edge at the head's threshold, so that each bin holds one class's answers."""
        edges, counts, boundary = self.answers.edges, self.answers.counts, class_boundary(head)
        if not (head.decision and head.curves) or boundary in edges or len(counts) == BINS:
            return self.answers
        curve, place = head.curves[head.decision.positive], bisect(edges, boundary)
        reaching = curve.sums[::-1, 0].sum(axis=1)
        share = np.interp(head.decision.threshold, curve.thresholds[::-1], reaching) / reaching[0]
        below = round(sum(counts) * float(1 - share if head.decision.positive else share))
        lower = min(max(below - sum(counts[:place]), 0), counts[place])
        return ColumnProfile(
            (*counts[:place], lower, counts[place] - lower, *counts[place + 1 :]),
            edges=(*edges[:place], boundary, *edges[place:]),
        )


def class_boundary(head: OutputHead) -> float:
    """The least of the `answer_readings` for which a head of two classes picks the second."""
    if not head.decision:
        return EVEN
    threshold = head.decision.threshold
    return threshold if head.decision.positive else math.nextafter(1 - threshold, math.inf)


def answer_codes(head: OutputHead) -> int:
    """How many codes an answer's reading may be, or 0 if it is a quantity."""
    return len(head.classes) + 1 if len(head.classes) > 2 else 0


def answer_readings(head: OutputHead, outputs: Doubles) -> Doubles:
    """One number for each row's answer.

    That is the likeliest of many classes, counted from 1; the probability of the second of two;
    the expected number of yeses among several targets; or else the first output.
    """
    if answer_codes(head):
        return np.asarray(outputs.argmax(axis=1) + 1.0)
    if head.task is Task.MULTILABEL:
        return np.asarray(outputs.sum(axis=1))
    if head.classes:
        return (outputs[:, -1] + 1) / 2 if head.signed else outputs[:, -1]
    return outputs[:, 0]


def answer_profile(head: OutputHead, readings: Doubles) -> ColumnProfile:
    if size := answer_codes(head):
        totals = np.bincount(readings.astype(int), minlength=size)
        return ColumnProfile.of_codes(readings, totals + 3)  # no class is new, or too rare to be known
    if not head.classes:
        ends = (float(readings.min()), float(readings.max())) if len(readings) else (0.0, 0.0)
        return ColumnProfile.of_quantities(readings, *ends)
    counts = np.bincount(np.digitize(readings, _PROBABILITY_EDGES), minlength=len(_PROBABILITY_EDGES) + 1)
    return ColumnProfile(tuple(counts.tolist()), edges=_PROBABILITY_EDGES)
