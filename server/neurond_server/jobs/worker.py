"""A worker process. It reads a lease per line, runs that job, and lives only as long as its input."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from neurond.v1.resources_pb2 import JobEvent
from neurond_server import logs
from neurond_server.errors import Reason, as_failure, log
from neurond_server.jobs.recorder import Recorder
from neurond_server.jobs.supervisor import DONE, NUDGE
from neurond_server.jobs.training import run_job
from neurond_server.limits import LIMITS
from neurond_server.store import Lease, LeaseLostError, Store
from nn_core.kernels.jit import is_cached
from nn_core.training import warm_up


class Worker:
    def __init__(self, store: Store, checkpoint_seconds: float) -> None:
        self._store, self._checkpoint_seconds = store, checkpoint_seconds
        self._leases: queue.SimpleQueue[Lease] = queue.SimpleQueue()
        self._recorder: Recorder | None = None

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        if is_cached():
            warm_up()
        while True:
            self._run(self._leases.get())
            self._recorder = None
            _tell(DONE)

    def _run(self, lease: Lease) -> None:
        self._recorder = recorder = Recorder(
            self._store, lease, self._checkpoint_seconds, lambda: _tell(NUDGE)
        )
        try:
            if not is_cached():
                recorder.record(
                    JobEvent(remark="Compiling for this CPU. This happens once, and takes about 15 s.")
                )
                warm_up()
            run_job(self._store, lease, recorder)
        except LeaseLostError:
            raise
        except Exception as error:
            failure = as_failure(error)
            if failure.reason == Reason.UNAVAILABLE:  # the store's fault, so another worker should resume
                raise
            recorder.close()
            with self._store.write() as catalogue:
                catalogue.jobs.fail(lease, failure)

    def _listen(self) -> None:
        """The input closes when the server stops or dies. Then save the job for whoever comes next."""
        try:
            lease = None
            for line in sys.stdin:
                self._leases.put(lease := Lease(*json.loads(line)))
            if recorder := self._recorder:
                recorder.checkpoint_now()
            if lease:  # begun or not
                with self._store.write() as catalogue:
                    catalogue.jobs.release(lease)
        finally:
            os._exit(0)


def _tell(line: bytes) -> None:
    with contextlib.suppress(BrokenPipeError):  # the listener deals with a server that has gone
        os.write(sys.stdout.fileno(), line)


def main(setup: dict[str, Any]) -> None:
    # A service manager signals every process at once, but it is the server that stops its workers.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(setup["niceness"])
    with contextlib.suppress(OSError):  # when memory runs out, Linux should end this and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    logs.configure("warning")
    LIMITS.configure(setup["limits"])
    try:
        Worker(Store(Path(setup["home"])), setup["checkpoint_seconds"]).serve()
    except LeaseLostError:
        os._exit(0)
    except Exception as error:
        log.error("worker crashed", exc_info=error)
        os._exit(1)  # an orderly exit would abort, over the thread that is reading stdin


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
