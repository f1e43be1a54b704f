"""Hands queued jobs to worker processes, keeps their leases alive, and replaces those that die."""

import contextlib
import json
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict

from neurond_server.errors import log
from neurond_server.limits import LIMITS
from neurond_server.logs import tolerating
from neurond_server.store import Lease, LeaseLostError, Store

_POLL_SECONDS = 0.5  # for jobs that other processes queue
_STOP_SECONDS = 8.0

# What a worker says: that it has recorded events, or that it is free again.
NUDGE, DONE = b"nudge\n", b"done\n"


class Supervisor:
    """`local_owner` is empty for a server, which runs any job that is not some local command's."""

    def __init__(
        self,
        store: Store,
        workers: int,
        checkpoint_seconds: float,
        local_owner: str,
        on_news: Callable[[], None],
    ) -> None:
        self._store, self.local_owner = store, local_owner
        self._on_news = tolerating("could not read a job's progress")(on_news)
        setup = {"home": str(store.home), "limits": asdict(LIMITS), "checkpoint_seconds": checkpoint_seconds}
        setup["niceness"] = 0 if local_owner else 7  # on a server, predictions come first
        # -P keeps the working folder, which may hold anything, off the import path.
        self._command = [sys.executable, "-P", "-m", "neurond_server.jobs.worker", json.dumps(setup)]
        self._changed = threading.Condition()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: dict[Lease, tuple[subprocess.Popen[bytes], threading.Thread]] = {}
        self._most, self._stopping = workers, False
        self._thread = threading.Thread(target=self._dispatch, name="dispatcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def warm(self) -> None:
        """Have a worker ready before a job asks for one."""
        with self._changed:
            if not (self._idle or self._busy or self._stopping):
                self._idle.append(self._spawn())

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def keep_leases(self) -> None:
        """Renew this process's leases, then release those that other processes have let lapse."""
        with self._store.read() as catalogue:
            if not catalogue.jobs.any_active():
                return
        with self._store.write() as catalogue:
            catalogue.jobs.renew(list(self._busy), self.local_owner)
            catalogue.jobs.release_expired()

    def stop(self) -> None:
        """Running jobs save a checkpoint and are released. No process is left."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
            idle, busy = list(self._idle), list(self._busy.values())
        for process in idle:
            process.kill()
            process.communicate()
        for process, _ in busy:
            _hang_up(process)
        for process, thread in busy:
            thread.join(_STOP_SECONDS)
            process.kill()
            thread.join()
        self._thread.join()
        if self.local_owner:
            with tolerating("could not end this command's jobs"), self._store.write() as catalogue:
                catalogue.jobs.release_local(self.local_owner)

    def _dispatch(self) -> None:
        with self._changed:
            while not self._stopping:
                with tolerating("could not start a job"):
                    self._reap()
                    if len(self._busy) < self._most and self._start_next():
                        continue
                self._changed.wait(_POLL_SECONDS)

    def _reap(self) -> None:
        for process in [each for each in self._idle if each.poll() is not None]:
            self._idle.remove(process)
            process.communicate()

    def _start_next(self) -> bool:
        with self._store.read() as catalogue:
            if catalogue.jobs.claimable(self.local_owner) is None:
                return False
        self._idle = self._idle or [self._spawn()]
        with self._store.write() as catalogue:
            lease = catalogue.jobs.claim(self.local_owner)
        if lease:
            process = self._idle.pop()
            thread = threading.Thread(target=self._attend, args=(lease, process), name="job", daemon=True)
            self._busy[lease] = process, thread
            thread.start()
        return True

    def _spawn(self) -> subprocess.Popen[bytes]:
        # In a group of its own, a worker is spared the Ctrl-C that is meant to cancel its job.
        # A new session would do that too, but Linux would then ignore the worker's niceness.
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)

    def _attend(self, lease: Lease, process: subprocess.Popen[bytes]) -> None:
        log.info("job started", extra={"fields": {"job": lease.job_id, "worker": process.pid}})
        done = self._follow(lease, process)
        with self._changed:
            if reusable := done and not self._stopping:
                self._idle.append(process)
        if not reusable:
            with tolerating("could not release a job"):  # its lease will lapse instead
                self._bury(lease, process)
        with self._changed:
            del self._busy[lease]
            self._changed.notify()
        self._on_news()

    def _follow(self, lease: Lease, process: subprocess.Popen[bytes]) -> bool:
        """Pass on the worker's nudges, and return whether it lived to finish the job."""
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError, ValueError):  # it died, or was told to stop
            process.stdin.write(json.dumps(lease).encode() + b"\n")
            process.stdin.flush()
        for line in process.stdout:
            if line == DONE:
                return True
            self._on_news()
        return False

    def _bury(self, lease: Lease, process: subprocess.Popen[bytes]) -> None:
        _hang_up(process)
        with process:
            code = process.wait()
        with contextlib.suppress(LeaseLostError), self._store.write() as catalogue:
            if self._stopping:
                catalogue.jobs.release(lease)
            else:
                how = f"of {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"
                catalogue.jobs.note_death(lease, how)
                log.warning("worker died", extra={"fields": {"job": lease.job_id, "how": how}})


def _hang_up(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        process.stdin.close()
