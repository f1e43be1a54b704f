"""Which columns have drifted in a window of traffic, or in its latest part."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from neurond.v1.console_pb2 import DriftPeriod
from neurond.v1.monitoring_pb2 import DriftVerdict
from neurond_server.common.times import DAY, HOUR, timestamp
from neurond_server.store.traffic import Summary
from nn_core.evaluation.drift import Change, DriftTest
from nn_core.model.meter import Meter

FEW_ROWS = 500  # below which a moderate change may well go unnoticed
_ENOUGH_ROWS = 1000  # to show a moderate change
_MOST_PERIODS = 48


class Finding(NamedTuple):
    change: Change
    stretch: Summary  # in which it was seen


class Findings:
    """A window is tested whole, and so are its latest stretches, in which a recent break stands out."""

    def __init__(self, meter: Meter, window: Sequence[Summary], day_before: Sequence[Summary]) -> None:
        self.meter, self.test = meter, DriftTest(meter)
        self.whole = _joined(window) if window else Summary(0, 0, np.zeros_like(self.test.training))
        self.found: dict[int, Finding] = {}  # by the place of a reading in the meter
        stretches = [_joined(window[-count:]) for count in _stretch_lengths(window)]
        for stretch in stretches:
            changes = self.test.changes(stretch.counts, len(stretches))
            if changes and stretch.seconds < min(DAY, self.whole.seconds):
                # Nights differ from days. A change that has lasted for a day shows in a longer stretch.
                like = [s for s in (*day_before, *window) if stretch.start <= s.start + DAY < stretch.end]
                daily = self.test.changes(_joined(like).counts) if like else {}
                changes = {
                    place: change
                    for place, change in changes.items()
                    if place not in daily or change.size > 2 * daily[place].size
                }
            for place, change in changes.items():
                # A shorter stretch takes over only if it differs clearly more, and not just by its noise.
                if place not in self.found or change.size > 1.25 * self.found[place].change.size:
                    self.found[place] = Finding(change, stretch)

    def places(self) -> dict[str, int]:
        """For each column, the place of its reading. Of a vector's several, that of the one most changed."""
        sizes = defaultdict(float, {place: each.change.size for place, each in self.found.items()})
        places: dict[str, int] = {}
        for place, (feature, _) in enumerate(self.meter.subjects):
            if sizes[place] > sizes[places.setdefault(feature.name, place)]:
                places[feature.name] = place
        return places

    def verdict(self) -> DriftVerdict:
        importances = self.meter.importances
        drifted = [name for name, place in self.places().items() if place in self.found]
        return DriftVerdict(
            drifted=sorted(drifted, key=lambda name: -importances[name]),
            importance=min(1.0, sum(importances[name] for name in drifted)),
            answers_drifted=len(self.meter.subjects) in self.found,
            few_rows=self.whole.rows < FEW_ROWS,
        )


def drift_by_period(meter: Meter, summaries: Sequence[Summary]) -> list[DriftPeriod]:
    """Each hour's changes, or each day's. With so many looks, each must be stronger to count."""
    if not summaries:
        return []
    hourly = all(each.seconds == HOUR for each in summaries)
    length = HOUR if hourly and summaries[-1].end - summaries[0].start <= _MOST_PERIODS * HOUR else DAY
    groups = [(at, list(group)) for at, group in groupby(summaries, lambda each: each.start // length)]
    test, latest, periods = DriftTest(meter), groups[-_MOST_PERIODS:], []
    for at, group in latest:
        whole = _joined(group)
        sizes = {place: change.size for place, change in test.changes(whole.counts, len(latest)).items()}
        answers = sizes.pop(len(meter.subjects), 0)
        rising = sorted(sizes, key=sizes.__getitem__)  # so that a vector gets the largest of its changes
        periods.append(
            DriftPeriod(
                start_time=timestamp(at * length),
                hours=length // HOUR,
                rows=whole.rows,
                columns={meter.subjects[place].feature.name: sizes[place] for place in rising},
                answers=answers,
            )
        )
    return periods


def _stretch_lengths(window: Sequence[Summary]) -> list[int]:
    """How many of the latest summaries make the window, its last day, enough rows, and one; longest first."""
    if not window:
        return []
    enough = int(np.cumsum([each.rows for each in reversed(window)]).searchsorted(_ENOUGH_ROWS)) + 1
    day = sum(each.end > window[-1].end - DAY for each in window)
    return sorted({len(window), day, min(enough, len(window)), 1}, reverse=True)


def _joined(summaries: Sequence[Summary]) -> Summary:
    start = summaries[0].start
    return Summary(start, summaries[-1].end - start, np.sum([each.counts for each in summaries], axis=0))
