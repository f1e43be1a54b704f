"""Keeps each network's real accuracy between calls, since finding it reads the whole log."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from neurond.v1.outcomes_pb2 import LiveAccuracy
from neurond_server.store.prediction_logs import Entries, Segment

# Traffic adds to a log every few seconds, so a large one's new predictions alone wait for this long.
_LARGE_LOG, _STALE_SECONDS = 100_000, 120.0


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)  # so that callers share one reading
    scored: tuple[set[int], set[str]] | None = None  # the versions, and the blobs of outcomes
    predictions: dict[str, int] = field(default_factory=dict)  # how many each blob holds
    accuracy: LiveAccuracy = field(default_factory=LiveAccuracy)
    good_until: float = 0.0  # even if there are new predictions


class AccuracyCache:
    def __init__(self) -> None:
        self._by_log: dict[str, _Entry] = {}

    def keep_only(self, log_ids: Collection[str]) -> None:
        for log_id in self._by_log.copy().keys() - log_ids:
            self._by_log.pop(log_id, None)

    def get(
        self,
        log_id: str,
        segments: Sequence[Segment],
        versions: Collection[int],
        find: Callable[[], LiveAccuracy],
    ) -> LiveAccuracy:
        """What `find` gives for a log of these files and versions. It is shared, so do not change it."""
        scored = set(versions), {each.blob for each in segments if each.kind == Entries.OUTCOMES}
        predictions = {each.blob: each.entries for each in segments if each.kind == Entries.PREDICTIONS}
        entry = self._by_log.setdefault(log_id, _Entry())
        with entry.lock:
            is_recent = time.monotonic() < entry.good_until
            if entry.scored != scored or not (is_recent or entry.predictions == predictions):
                entry.accuracy, entry.scored, entry.predictions = find(), scored, predictions
                is_large = sum(predictions.values()) >= _LARGE_LOG
                entry.good_until = time.monotonic() + _STALE_SECONDS * is_large
            return entry.accuracy
