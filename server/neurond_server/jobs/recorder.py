"""Writes a running job's events and checkpoints to the store, and watches for its cancellation."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

import safetensors.numpy

from neurond.v1.resources_pb2 import JobEvent
from neurond_server.common.errors import DamagedError, GoneError, Reason, ServiceError, as_failure, log
from neurond_server.common.logs import tolerating
from neurond_server.jobs.watchdog import Watchdog
from neurond_server.models.messages import plane_message, progress_message
from neurond_server.store import Lease, LeaseLostError, Store
from nn_core.networks.architecture import ROW_OVERHEAD
from nn_core.training.progress import Monitor, Outline, Progress, Snapshot

_POLL_SECONDS = 0.1
_BATCH_SECONDS = 0.02  # reports that come faster than this share a transaction
_SHARED_SECONDS = 0.2  # for both, where the jobs of many machines take turns at one database
_LAST_CHECKPOINT_SECONDS = 5.0
_RETRY_SECONDS = 2.0
_CANCELLED_TRIES = 5  # at publishing, after which a cancelled job does without
_SLOWEST = 1e8  # parameters times rows in a CPU second: hundreds of times below the usual

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Method: TypeAlias = Callable[Concatenate["Recorder", Arguments], Returned]


def _awaits_store(method: Method[Arguments, Returned]) -> Method[Arguments, Returned]:
    """Mark a method that waits for the store, so that the watchdog does not take the wait for a hang."""

    @wraps(method)
    def waiting(recorder: "Recorder", /, *args: Arguments.args, **named: Arguments.kwargs) -> Returned:
        with recorder.watchdog.waiting():
            return method(recorder, *args, **named)

    return waiting


class Recorder(Monitor):
    """Events go to the store from a thread of its own, so training waits only for its checkpoints."""

    def __init__(
        self, store: Store, lease: Lease, checkpoint_seconds: float, on_events: Callable[[], None]
    ) -> None:
        super().__init__(self._record_progress)
        self.wants_planes = True
        self.on_begin: Callable[[Outline], None] = lambda _: None
        self.on_reserve: Callable[[int], bool] = lambda _: True
        self._store, self.lease, self._on_events = store, lease, on_events
        self.watchdog = Watchdog()
        self._events: deque[JobEvent] = deque()
        self._wake, self._closed, self._begun = threading.Event(), threading.Event(), False
        self._interval, self._started = checkpoint_seconds, time.monotonic()
        self._saved_at: dict[int, float] = {}
        self._unsaved: set[int] = set()
        with store.read() as catalogue:
            self._checkpoints = catalogue.jobs.checkpoints(lease)
        self._thread = threading.Thread(target=self._sync_with_store, daemon=True)
        self._thread.start()

    def record(self, event: JobEvent) -> None:
        self._events.append(event)
        self._wake.set()

    def _record_progress(self, progress: Progress) -> None:
        plane = plane_message(progress.plane) if progress.plane else None
        self.record(JobEvent(progress=progress_message(progress), plane=plane))

    @_awaits_store
    def close(self) -> None:
        """Return once every event so far is in the store."""
        self._closed.set()
        self._wake.set()
        self._thread.join()
        self._flush()

    @_awaits_store
    def conclude(self, publish: Callable[[], None]) -> None:
        """Close the recorder and publish the model. While the store is unreachable or full, keep trying."""
        tries = 0
        while True:
            try:
                self.close()
                return publish()
            except (ServiceError, OSError) as error:
                if (failure := as_failure(error)).reason not in (Reason.UNAVAILABLE, Reason.DISK_FULL):
                    raise
            if (tries := tries + 1) == 1:
                log.warning("waiting for the store", extra={"fields": {"error": failure.message}})
                self.record(JobEvent(remark=f"Trained, and waiting to save the model: {failure.message}."))
            with _ignoring_outages("could not record a job's progress"):
                self._flush()
                with self._store.write() as catalogue:
                    if catalogue.jobs.cancelling(self.lease) and tries >= _CANCELLED_TRIES:
                        return catalogue.jobs.finish(self.lease, None, cancelled=True)
            time.sleep(_RETRY_SECONDS)

    @contextmanager
    def awaiting_memory(self, remark: str) -> Iterator[None]:
        self.record(JobEvent(remark=remark))
        with self.watchdog.waiting():
            yield

    def begin(self, outline: Outline) -> None:
        self.on_begin(outline)
        self._begun = True
        # No step is longer than an epoch of every member, or than scoring their outputs.
        row = sum(each.work + ROW_OVERHEAD + 100 * each.outputs for each in outline.members)
        self.watchdog.limit_steps(outline.rows * row / _SLOWEST)

    def reserve(self, extra_bytes: int) -> bool:
        return self.on_reserve(extra_bytes)

    @_awaits_store
    def checkpoint(self, attempt: int) -> Snapshot | None:
        try:
            blob = self._checkpoints.get(attempt)
            return safetensors.numpy.load_file(self._store.blobs.path(blob)) if blob else None
        except DamagedError:
            self.record(JobEvent(remark="A checkpoint is damaged, so the work that it held is done again."))
            return None
        except GoneError:  # a later one has replaced it
            return None

    @_awaits_store
    def offer_checkpoint(self, attempt: int, take: Callable[[], Snapshot], *, last: bool) -> None:
        since = self._started if last else self._saved_at.get(attempt, self._started)
        if time.monotonic() - since < self._interval:
            (self._unsaved.discard if last else self._unsaved.add)(attempt)
            return
        with _ignoring_outages("could not save a checkpoint"):
            blob = self._store.blobs.put([safetensors.numpy.save(take())], "checkpoint")
            with self._store.write(adopting=blob) as catalogue:
                catalogue.jobs.keep_checkpoint(self.lease, attempt, blob)
        self._saved_at[attempt] = time.monotonic()
        self._unsaved.discard(attempt)

    def checkpoint_now(self) -> None:
        """Have every member save its state at its next pause, and wait for them."""
        self._interval, deadline = 0.0, time.monotonic() + _LAST_CHECKPOINT_SECONDS
        while self._unsaved and not self._closed.is_set() and time.monotonic() < deadline:
            time.sleep(_BATCH_SECONDS)

    def _sync_with_store(self) -> None:
        poll, batch = (_SHARED_SECONDS,) * 2 if self._store.shared else (_POLL_SECONDS, _BATCH_SECONDS)
        while not self._closed.is_set():
            with _ignoring_outages("could not record a job's progress"):
                self._check_cancelled()
                self._flush()
            if self._wake.wait(poll):
                self._closed.wait(batch)
            self._wake.clear()
            self.watchdog.discount_thread()

    def _flush(self) -> None:
        if events := list(self._events.copy()):
            with self._store.write() as catalogue:
                catalogue.jobs.record(self.lease, events)
            for _ in events:
                self._events.popleft()
            self._on_events()

    def _check_cancelled(self) -> None:
        with self._store.read() as catalogue:
            if not catalogue.jobs.cancelling(self.lease):
                return
        self.cancel()
        # A job that has trained goes on to publish its best weights, even if it must wait for memory first.
        if not (self._begun or self._checkpoints):
            with self._store.write() as catalogue:
                catalogue.jobs.finish(self.lease, None, cancelled=True)
            raise LeaseLostError


@contextmanager
def _ignoring_outages(event: str) -> Iterator[None]:
    """Log errors and keep training, as on a full disk. If the job's lease is lost, end the process."""
    with tolerating(event):
        try:
            yield
        except LeaseLostError:
            os._exit(0)  # nothing that this process does can count any more
