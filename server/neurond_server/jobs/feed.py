"""Delivers jobs' events to the streams that watch them. Each event is fetched from the store once."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator

from neurond.v1.resources_pb2 import JobEvent
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.store import Store

_HEARTBEAT_SECONDS = 5.0


class Feed:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._news = threading.Condition()  # gRPC's own thread takes it, so it never waits for the store
        self._polling = threading.Lock()
        self._watchers: Counter[str] = Counter()
        self._last_events: dict[str, int] = {}
        self._fetching = threading.Lock()
        self._fetched: dict[str, tuple[int, list[JobEvent]]] = {}
        self._closed = False

    def poll(self) -> None:
        """Look for new events of the jobs being watched."""
        with self._polling:
            with self._news:
                watched = list(self._watchers)
            if not watched:
                return
            with self._store.read() as catalogue:
                last_events = catalogue.jobs.last_events(watched)
            if last_events != self._last_events:
                self._last_events = last_events
                self.wake_watchers()

    def wake_watchers(self) -> None:
        """Wake the watchers, so that one whose caller has left can see it."""
        with self._news:
            self._news.notify_all()

    def close(self) -> None:
        self._closed = True
        self.wake_watchers()

    def follow(self, job_id: str, after: int, wanted: Callable[[], bool]) -> Iterator[JobEvent | None]:
        """The events after number `after`, to the last; and None as a heartbeat when all is quiet."""
        with self._news:
            self._watchers[job_id] += 1
        try:
            self.poll()
            while wanted():
                if not self._wait(job_id, after, wanted):
                    yield None
                    continue
                if self._closed:
                    raise ServiceError(
                        Reason.UNAVAILABLE, f"the server is stopping; job {job_id} will resume"
                    )
                for event in self._fetch(job_id, after):
                    yield event
                    if event.HasField("finished"):
                        return
                    after = event.sequence
        finally:
            with self._news:
                self._watchers -= Counter([job_id])
                if job_id not in self._watchers:
                    self._fetched.pop(job_id, None)

    def _wait(self, job_id: str, after: int, wanted: Callable[[], bool]) -> bool:
        def has_news() -> bool:  # a job that has been deleted counts as news, so that fetching reports it
            return self._closed or not wanted() or self._last_events.get(job_id, after + 1) > after

        with self._news:
            return self._news.wait_for(has_news, _HEARTBEAT_SECONDS)

    def _fetch(self, job_id: str, after: int) -> list[JobEvent]:
        with self._fetching:
            start, events = self._fetched.get(job_id, (0, []))
            if not start <= after < start + len(events):
                with self._store.read() as catalogue:
                    catalogue.jobs.get(job_id)
                    start, events = self._fetched[job_id] = after, catalogue.jobs.events(job_id, after)
            return events[after - start :]
