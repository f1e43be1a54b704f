"""Tests whether live rows differ from training's, both beyond chance and by enough to matter.

Each column is tested on a set of events, such as "is missing" or "is below this edge". An event's shares in
the two samples are compared by a G-test, with Bonferroni's correction for all the tests of one report.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.kernels.bins import BINS, COUNTS, FAR, MISSING
from nn_core.kernels.layout import Indices
from nn_core.model.meter import Meter

# The events are, in order: each bin, missing, far out, and each bin together with all those below it.
BELOW = COUNTS
_EVENTS = BELOW + BINS

FALSE_ALARMS = 0.01  # of reports on steady traffic, at the most
_LEAST_CHANGE = 0.1  # of a share. A shift by half a deviation changes one by 0.14 or more
_LEAST_BREAKAGE = 0.05  # the same, for values that are missing, new or far out
_FACTOR, _LEAST_SHARE = 4, 0.04  # a small share has changed too if it has grown or shrunk by this factor
_MOVED_ON = 0.95  # of a counter's values, which are above training's median
_ASSUMED_ROWS, _FEW_CODES = 1000, 20


class Change(NamedTuple):
    """An event whose share of a column's values has changed."""

    event: int
    before: float
    now: float

    @property
    def size(self) -> float:
        return abs(self.now - self.before)


class DriftTest:
    """Compares counts from `Meter.count` with the model's profile."""

    def __init__(self, meter: Meter) -> None:
        self.meter, columns = meter, len(meter.profiles)
        self.training = np.zeros((columns, COUNTS), np.int64)
        self._tested = np.zeros((columns, _EVENTS), bool)
        self._least = np.full((columns, _EVENTS), _LEAST_CHANGE)
        self._least[:, [MISSING, FAR]] = _LEAST_BREAKAGE
        clocks = [*(each.feature.follows_clock for each in meter.subjects), False]
        for place, (own, codes, clock) in enumerate(
            zip(meter.profiles, meter.code_sizes, clocks, strict=True)
        ):
            bins, tested = len(own.counts), self._tested[place]
            self.training[place, :bins], self.training[place, MISSING] = own.counts, own.missing
            tested[MISSING], tested[FAR] = meter.has_profile or not own.missing, bool(own.bounds)
            if codes:  # with few levels, training left none out
                tested[:bins] = meter.has_profile or codes <= _FEW_CODES
                self._least[place, bins - 1] = _LEAST_BREAKAGE
            elif meter.has_profile and not clock:
                tested[:bins] = tested[BELOW : BELOW + bins - 1] = True
        if not meter.has_profile:
            self._tested[-1] = False
        self._counters = np.array(
            [own.moves_on and not each for own, each in zip(meter.profiles, clocks, strict=True)]
        )
        assumed = np.zeros_like(self.training)  # with no profile, that nothing was missing or new
        assumed[:, 0] = _ASSUMED_ROWS
        self._hits, self._trials = _events(self.training if meter.has_profile else assumed)

    def moved_on(self, counts: Indices) -> NDArray[np.bool_]:
        """Which columns are counters that have simply gone on counting."""
        upper = self._hits[:, BELOW:] > self._trials[:, BELOW:] / 2
        present = counts[:, :BINS]
        return np.asarray(self._counters & ((present * upper).sum(axis=1) > _MOVED_ON * present.sum(axis=1)))

    def changes(self, counts: Indices, looks: int = 1) -> dict[int, Change]:
        """The largest change in each column that has drifted, by its place.

        `looks` is how many sets of counts one report tests.
        """
        hits, trials = _events(counts)
        before, now = self._hits / np.maximum(self._trials, 1), hits / np.maximum(trials, 1)
        sizes = np.abs(now - before)
        large = (sizes >= self._least) | _multiplied(before, now) | _multiplied(1 - before, 1 - now)
        # Held-out answers are from fewer members, so their tails differ.
        large[-1] = sizes[-1] >= _LEAST_CHANGE

        pooled = (self._hits + hits) / np.maximum(self._trials + trials, 1)
        g = _deviance(self._hits, self._trials, pooled) + _deviance(hits, trials, pooled)
        chance = FALSE_ALARMS / max(looks * int(self._tested.sum()), 1)
        found = self._tested & large & (g > NormalDist().inv_cdf(chance / 2) ** 2)
        found[np.ix_(self.moved_on(counts), np.arange(_EVENTS) != MISSING)] = False
        best = (found * sizes / self._least).argmax(axis=1).tolist()
        return {
            place: Change(event, float(before[place, event]), float(now[place, event]))
            for place, event in enumerate(best)
            if found[place, event]
        }


def _events(counts: Indices) -> tuple[Doubles, Doubles]:
    """For each column and event, in how many rows it happened, and in how many it could have."""
    hits = np.hstack([counts, counts[:, :BINS].cumsum(axis=1)]).astype(np.float64)
    trials = np.repeat(hits[:, -1:], _EVENTS, axis=1)
    trials[:, MISSING] += counts[:, MISSING]
    return hits, trials


def _multiplied(one: Doubles, other: Doubles) -> NDArray[np.bool_]:
    return np.asarray(np.maximum(one, other) >= np.maximum(_FACTOR * np.minimum(one, other), _LEAST_SHARE))


def _deviance(hits: Doubles, trials: Doubles, share: Doubles) -> Doubles:
    """One sample's part of the G statistic."""
    tiny = math.ulp(1.0)
    sides = (hits, trials * share), (trials - hits, trials * (1 - share))
    return np.asarray(2 * sum(seen * np.log((seen + tiny) / (expected + tiny)) for seen, expected in sides))
