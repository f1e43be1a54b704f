"""Counts the rows that a server answers, and saves the counts in the background."""

import secrets
import threading
import time
from collections import defaultdict, deque
from itertools import islice
from typing import TypeAlias

import numpy as np

from neurond_server.common.limits import MIB
from neurond_server.common.logs import tolerating
from neurond_server.common.times import HOUR
from neurond_server.models.loaded import Watched
from neurond_server.prediction.watching.findings import Findings
from neurond_server.store import Store
from neurond_server.store.traffic import VersionKey
from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Indices

_MOST_WAITING, _LARGEST_WAITING = 1024, 512  # calls that wait to be counted together; and values in one
_MOST_UNSAVED_BYTES = 32 * MIB
_SAVED_AT_ONCE = 25  # hours in one transaction, so that other writers never wait long
_PAUSE_SECONDS = 0.005  # between transactions, for those writers to take their turn
_JUDGED_AT_ONCE = 10

_Hours: TypeAlias = dict[tuple[VersionKey, int], Indices]


class Watcher:
    """`add` never waits for the store. Nothing but `save` touches it."""

    def __init__(self, store: Store) -> None:
        self._store, self._writer = store, secrets.token_hex(16)
        self._waiting: deque[tuple[Watched, Doubles, Doubles]] = deque()
        self._counting = threading.Lock()  # for `_unsaved`
        self._unsaved: dict[VersionKey, tuple[Watched, dict[int, Indices]]] = {}
        self._unsaved_bytes = 0
        self._saving = threading.Lock()  # for the rest
        # A failed commit may yet have happened, so it is repeated unchanged, under the same number.
        self._sending: _Hours = {}
        self._sequence = 0
        self._unjudged: dict[VersionKey, Watched] = {}

    def add(self, version: Watched, readings: Doubles, outputs: Doubles) -> None:
        """Count answered rows. The arrays must not be changed afterwards."""
        if readings.size + outputs.size > _LARGEST_WAITING:
            with self._counting:
                self._count(version, [(readings, outputs)])
        elif len(outputs):
            self._waiting.append((version, readings, outputs))
            if len(self._waiting) >= _MOST_WAITING:
                self._count_waiting()

    def save(self) -> None:
        """Add all that has been counted to the store, and bring some verdicts up to date."""
        self._count_waiting()
        with self._saving:
            self._send()
            for turn in range(
                0, sum(len(hours) for _, hours in self._unsaved.copy().values()), _SAVED_AT_ONCE
            ):
                time.sleep(_PAUSE_SECONDS if turn else 0)
                self._sending, self._sequence = self._take_unsaved(), self._sequence + 1
                self._send()
            for key in list(islice(self._unjudged, _JUDGED_AT_ONCE)):
                self._judge(self._unjudged[key])
                del self._unjudged[key]

    def try_saving(self) -> None:
        with tolerating("could not save the summaries of traffic"):
            self.save()

    def _count_waiting(self) -> None:
        by_version = defaultdict[Watched, list[tuple[Doubles, Doubles]]](list)
        with self._counting:
            for _ in range(len(self._waiting)):
                version, readings, outputs = self._waiting.popleft()
                by_version[version].append((readings, outputs))
            for version, parts in by_version.items():
                self._count(version, parts)

    def _count(self, version: Watched, parts: list[tuple[Doubles, Doubles]]) -> None:
        with tolerating("could not count some answered rows"):  # which must not fail their call
            readings, outputs = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
            counts, start = version.meter.count(readings, outputs), int(time.time()) // HOUR * HOUR
            _, hours = self._unsaved.setdefault(version.key, (version, {}))
            if (
                hours and self._unsaved_bytes > _MOST_UNSAVED_BYTES
            ):  # in a long outage, give up telling hours apart
                start = max(hours)
            if start in hours:
                hours[start] += counts
            else:
                hours[start] = counts
                self._unsaved_bytes += counts.nbytes

    def _take_unsaved(self) -> _Hours:
        taken: _Hours = {}
        with self._counting:
            while self._unsaved and len(taken) < _SAVED_AT_ONCE:
                key, (version, hours) = next(iter(self._unsaved.items()))
                start, counts = hours.popitem()
                taken[key, start], self._unjudged[key] = counts, version
                self._unsaved_bytes -= counts.nbytes
                if not hours:
                    del self._unsaved[key]
        return taken

    def _send(self) -> None:
        if self._sending:
            with self._store.write() as catalogue:
                catalogue.traffic.add(self._writer, self._sequence, self._sending)
            self._sending = {}

    def _judge(self, version: Watched) -> None:
        with self._store.read() as catalogue:
            stored, summaries = (
                catalogue.traffic.verdict(version.key),
                catalogue.traffic.window(version.key, None),
            )
        if (verdict := Findings(version.meter, *summaries).verdict()) != stored:
            with self._store.write() as catalogue:
                catalogue.traffic.set_verdict(version.key, verdict)
