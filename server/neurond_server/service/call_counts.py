"""Counts of calls, rows and durations: since the start, for metrics; and lately, for a network's health."""

import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from neurond.v1.monitoring_pb2 import RecentCalls
from neurond_server.common.errors import CODE_NAMES
from neurond_server.service.permissions import PREDICTIONS, UNARY_PREDICTIONS
from neurond_server.store import Store

BUCKET_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 10, 100)
OTHER = "other"  # stands for the networks beyond the limit, and for names that are no network's
_RECENT_MINUTES = 15

ROWS, SECONDS = "rows", "seconds"
# Counts by a status's name, by the index of a duration's bucket, and under ROWS and SECONDS.
Tally: TypeAlias = defaultdict[str | int, float]


class Totals(NamedTuple):
    """The tallies at one moment."""

    by_method: dict[str, Counter[str | int]]
    by_network: dict[str, Counter[str | int]]  # of predictions alone; a stream's duration is left out


class CallCounts:
    """One process's counts. The main process gathers the others' totals.

    Only a network that exists gets totals of its own: the first `most_networks` to be asked.
    """

    def __init__(self, most_networks: int) -> None:
        self._most_networks, self._lock = most_networks, threading.RLock()
        self._by_method: defaultdict[str, Tally] = defaultdict(_tally)
        self._by_network, self._existing = {OTHER: _tally()}, set[str]()
        self._by_minute: dict[str, deque[tuple[int, Tally]]] = {}  # of each network, the latest last

    def add_call(self, method: str, code: str, seconds: float, network: str | None) -> None:
        bucket = bisect_left(BUCKET_SECONDS, seconds)
        with self._lock:
            tally = self._by_method[method]
            tally[code] += 1
            tally[bucket] += 1
            tally[SECONDS] += seconds
            if network and method in PREDICTIONS:
                exists = network in self._existing or network in self._by_network
                total = self._tally_of(network, exists)
                for tally in (total, self._this_minute(network)) if exists else (total,):
                    tally[code] += 1
                    if method in UNARY_PREDICTIONS:
                        tally[bucket] += 1
                        tally[SECONDS] += seconds

    def add_rows(self, network: str, rows: int) -> None:
        """Count rows that a network has answered."""
        with self._lock:
            self._tally_of(network, exists=True)[ROWS] += rows

    def follow(self, store: Store) -> None:
        """Learn which networks exist, and drop the tallies of deleted ones."""
        with self._lock:  # first, or one made meanwhile would seem deleted
            counted = {*self._by_network, *self._by_minute} - {OTHER}
        with store.read() as catalogue:
            existing = catalogue.networks.names()
        with self._lock:
            self._existing = existing
            for network in counted - existing:
                self._by_network.pop(network, None)
                self._by_minute.pop(network, None)

    def recent(self) -> dict[str, Counter[str | int]]:
        """Each network's predictions of the last few minutes."""
        first, found = _minute() - _RECENT_MINUTES + 1, defaultdict[str, Counter[str | int]](Counter)
        with self._lock:
            for network, minutes in self._by_minute.items():
                for minute, tally in minutes:
                    if minute >= first:
                        found[network].update(tally)
        return dict(found)

    def totals(self) -> Totals:
        with self._lock:
            kinds = self._by_method, self._by_network
            return Totals(*({label: Counter(tally) for label, tally in each.items()} for each in kinds))

    def take(self) -> Totals:
        """The totals, which begin again from zero."""
        with self._lock:
            totals = self.totals()
            self._by_method.clear()
            self._by_network = {OTHER: _tally()}
        return totals

    def add(self, totals: Totals) -> None:
        """Add what was taken from another process."""
        with self._lock:
            pairs = [(self._by_method[method], added) for method, added in totals.by_method.items()]
            for network, added in totals.by_network.items():
                pairs.append((self._tally_of(network, exists=True), added))
            for tally, added in pairs:
                for key, count in added.items():
                    tally[key] += count

    def _tally_of(self, network: str, exists: bool) -> Tally:
        if (tally := self._by_network.get(network)) is not None:
            return tally
        if exists and len(self._by_network) <= self._most_networks:
            return self._by_network.setdefault(network, _tally())
        return self._by_network[OTHER]

    def _this_minute(self, network: str) -> Tally:
        if (minutes := self._by_minute.get(network)) is None:
            minutes = self._by_minute[network] = deque(maxlen=_RECENT_MINUTES)
        if not minutes or minutes[-1][0] != _minute():
            minutes.append((_minute(), _tally()))
        return minutes[-1][1]


def recent_calls(tally: Counter[str | int]) -> RecentCalls:
    calls = sum(tally[code] for code in CODE_NAMES)
    message = RecentCalls(calls=int(calls), failed=int(calls - tally["OK"] - tally["CANCELLED"]))
    within = list(accumulate(tally[bucket] for bucket in range(len(BUCKET_SECONDS) + 1)))
    if within[-1]:
        bucket = bisect_left(within, 0.99 * within[-1])
        message.p99_seconds = BUCKET_SECONDS[min(bucket, len(BUCKET_SECONDS) - 1)]
    return message


def _minute() -> int:
    return int(time.monotonic() // 60)


def _tally() -> Tally:
    return defaultdict(float)
