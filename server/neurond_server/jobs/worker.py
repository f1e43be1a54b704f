"""A worker: the process in which jobs run, whether a server started it or Ray did."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from neurond.protocol.addresses import store_folder
from neurond.protocol.collecting import settle
from neurond.v1.resources_pb2 import JobEvent
from neurond_server.common import logs
from neurond_server.common.errors import Reason, ServiceError, as_failure, log
from neurond_server.common.limits import LIMITS
from neurond_server.common.memory import release_unused
from neurond_server.jobs.recorder import Recorder
from neurond_server.jobs.runner import DONE, NEW_EVENTS, ServerPipe, Setup
from neurond_server.jobs.training import run_job
from neurond_server.store import Lease, LeaseLostError, Store
from nn_core.api import warm_up
from nn_core.kernels.jit import is_cached


class Worker:
    def __init__(self, setup: Setup, home: Path, on_events: Callable[[], None]) -> None:
        logs.configure("warning")
        LIMITS.configure(setup.limits)
        if setup.options.threads:  # Arrow reads the second
            os.environ["NEUROND_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(setup.options.threads)
        self._store = Store.from_options(replace(setup.options, home=home))
        self._checkpoint_seconds, self._on_events = setup.options.checkpoint_seconds, on_events
        self._recorder: Recorder | None = None

    def run(self, lease: Lease) -> int:
        """Returns the job's estimated MiB, or 0 if it failed. Raises if another worker should resume it."""
        estimate = 0
        with self._sending_heartbeats(lease):
            self._await_store()  # connections may have broken while this was idle
            self._recorder = recorder = Recorder(
                self._store, lease, self._checkpoint_seconds, self._on_events
            )
            try:
                if not is_cached():
                    remark = "Compiling for this CPU. This happens once, and takes about 15 s."
                    recorder.record(JobEvent(remark=remark))
                    with recorder.watchdog.waiting():
                        warm_up()
                estimate = run_job(self._store, lease, recorder)
            except LeaseLostError:
                raise
            except Exception as error:
                failure = as_failure(error)
                if failure.reason == Reason.UNAVAILABLE:  # the store's fault, and not the job's
                    with recorder.watchdog.waiting():
                        self._await_store()
                    raise
                recorder.close()
                with recorder.watchdog.waiting(), self._store.write() as catalogue:
                    catalogue.jobs.fail(lease, failure)
        self._recorder = None
        if not estimate:  # the failure's traceback held the job's memory until now
            release_unused()
        return estimate

    def hand_back(self, lease: Lease | None) -> NoReturn:
        """Checkpoint the job and release it, so that another worker can resume it, and then exit."""
        try:
            if recorder := self._recorder:
                recorder.checkpoint_now()
            if lease:
                with self._store.write() as catalogue:
                    catalogue.jobs.release(lease)
        finally:
            os._exit(0)

    @contextlib.contextmanager
    def _sending_heartbeats(self, lease: Lease) -> Iterator[None]:
        """Record regularly that this worker is alive, or its server would stop renewing the lease."""
        over = threading.Event()

        def beat() -> None:
            while not over.is_set():
                if (recorder := self._recorder) and recorder.watchdog.hangs(self._store.lease_seconds):
                    self._abandon(lease)
                with (
                    logs.tolerating("could not show that a worker lives"),
                    contextlib.suppress(LeaseLostError),
                    self._store.write() as catalogue,
                ):
                    catalogue.jobs.note_life(lease)
                over.wait(self._store.lease_seconds)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _abandon(self, lease: Lease) -> NoReturn:
        """Record that the job hangs, and exit, which is the only way to end deadlocked threads."""
        try:
            log.warning("job hangs", extra={"fields": {"job": lease.job_id}})
            with self._store.write() as catalogue:
                catalogue.jobs.note_death(lease, "by hanging")
        finally:
            os._exit(1)

    def _await_store(self) -> None:
        """Wait until the store answers, so that a long outage does not use up a job's retries."""
        while True:
            try:
                return self._store.check()
            except ServiceError as error:
                log.warning("waiting for the store", extra={"fields": {"error": str(error)}})
                time.sleep(1)


def run_as_task(setup: Setup, lease: Lease) -> str:
    """Run one job in Ray's process, and return why it is not over, if it is not.

    It stays on the main thread, since only there can it set a signal's handler.
    """
    try:
        worker = Worker(setup, store_folder(), on_events=lambda: None)

        def leave(*_: object) -> None:
            threading.Thread(target=worker.hand_back, args=(lease,), daemon=True).start()

        signal.signal(signal.SIGINT, leave)  # Ray's way of cancelling a task
        worker.run(lease)
    except LeaseLostError:
        pass
    except Exception as error:
        return as_failure(error).message
    return ""


def _serve(pipe: ServerPipe) -> NoReturn:
    os.nice(pipe.setup.niceness)
    with contextlib.suppress(OSError):  # when memory runs out, Linux should end this and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    worker = Worker(pipe.setup, pipe.setup.options.home, lambda: pipe.tell(NEW_EVENTS))
    leases: queue.SimpleQueue[Lease] = queue.SimpleQueue()

    def listen() -> None:
        lease = None
        try:
            for lease in map(Lease._make, pipe.leases()):
                leases.put(lease)
        finally:
            worker.hand_back(lease)

    threading.Thread(target=listen, daemon=True).start()
    if is_cached():
        warm_up()
    settle()  # so that collecting a job's garbage does not go through the libraries' objects
    while True:
        pipe.tell(DONE, str(worker.run(leases.get()) or ""))


if __name__ == "__main__":
    try:
        _serve(ServerPipe())
    except LeaseLostError:
        os._exit(0)
    except Exception as error:
        log.error("worker crashed", exc_info=error)
        os._exit(1)  # an orderly exit would abort, over the thread that is reading stdin
