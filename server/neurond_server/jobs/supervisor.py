"""Hands queued jobs to runners, keeps their leases alive, and replaces those that die."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace

from neurond.protocol.server_options import ServerOptions
from neurond_server.common.errors import ServiceError, log
from neurond_server.common.limits import LIMITS, Limits
from neurond_server.common.logs import tolerating
from neurond_server.jobs.runner import Runner, Setup
from neurond_server.models.lineage import log_publication
from neurond_server.store import Lease, LeaseLostError, Store

_POLL_SECONDS = 0.5  # for jobs that other processes queue
_STOP_SECONDS = 8.0


class Supervisor:
    """Runs one process's jobs.

    `local_owner` identifies a local command, which runs only its own jobs. It is empty for a server, which
    runs all the others.
    """

    def __init__(
        self,
        store: Store,
        local_owner: str,
        on_news: Callable[[], None],
        options: ServerOptions,
    ) -> None:
        self._store, self.local_owner = store, local_owner
        self._on_news = tolerating("could not read a job's progress")(on_news)
        self._setup = Setup(
            options=replace(options, home=store.home),
            limits=dict(asdict(LIMITS).items() - asdict(Limits()).items()),  # defaults depend on the machine
            niceness=0 if local_owner else 7,  # on a server, predictions come first
        )
        self._lock = threading.Lock()  # never held while waiting for the store
        self._wanted = threading.Event()
        self._idle: list[Runner] = []
        self._busy: dict[Lease, tuple[Runner, threading.Thread]] = {}
        self._lost: set[Lease] = set()
        self._most, self._stopping = options.workers, False
        self._last_round, self._lenient_until = time.time(), 0.0  # the monotonic clock stops in a suspension
        self._thread = threading.Thread(target=self._dispatch, name="dispatcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def warm(self) -> None:
        """Have a runner ready before a job asks for one."""
        with self._lock:
            if self._most and not (self._idle or self._busy or self._stopping):
                self._idle.append(Runner(self._setup))

    def wake(self) -> None:
        self._wanted.set()

    def keep_leases(self) -> None:
        """Renew this process's leases, then release those that have lapsed, whoever held them."""
        mine = set(self._busy.copy())
        with self._store.read() as catalogue:
            lost, any_active = mine - catalogue.jobs.held(mine), catalogue.jobs.any_active()
        with self._lock:
            for lease in lost & self._lost & self._busy.keys():  # it has had time to end by itself
                self._busy[lease][0].process.kill()
        self._lost = lost
        now, lease_seconds = time.time(), self._store.lease_seconds
        if any_active:
            with self._store.write() as catalogue:
                # An outage or a suspension that held this round up has silenced everyone else too.
                if (now := time.time()) - self._last_round > lease_seconds / 2:
                    self._lenient_until = now + lease_seconds
                catalogue.jobs.renew(mine, self.local_owner, forgiving=now < self._lenient_until)
                if now >= self._lenient_until:
                    catalogue.jobs.release_expired()
        self._last_round = now

    def stop(self) -> None:
        """Running jobs save a checkpoint and are released. No process is left."""
        with self._lock:
            self._stopping = True
        self.wake()
        self._thread.join()
        with self._lock:
            idle, busy = list(self._idle), list(self._busy.values())
        for runner in idle:
            runner.process.kill()
            runner.wait_for_exit()
        for runner, _ in busy:
            runner.close_input()
        for runner, thread in busy:
            thread.join(_STOP_SECONDS)
            runner.process.kill()
            thread.join()
        if self.local_owner:
            with tolerating("could not end this command's jobs"), self._store.write() as catalogue:
                catalogue.jobs.release_local(self.local_owner)

    def _dispatch(self) -> None:
        while not self._stopping:
            with tolerating("could not start a job"):
                self._reap()
                if len(self._busy) < self._most and self._start_next():
                    continue
            self._wanted.wait(_POLL_SECONDS)
            self._wanted.clear()

    def _reap(self) -> None:
        with self._lock:
            for runner in [each for each in self._idle if each.process.poll() is not None]:
                self._idle.remove(runner)
                runner.wait_for_exit()

    def _start_next(self) -> bool:
        with self._store.read() as catalogue:
            if catalogue.jobs.claimable(self.local_owner) is None:
                return False
        with self._lock:
            self._idle = self._idle or [Runner(self._setup)]
        with self._store.write() as catalogue:
            lease = catalogue.jobs.claim(self.local_owner, placed=not self._setup.options.ray)
        if lease:
            with self._lock:
                runner = self._idle.pop()
                thread = threading.Thread(
                    target=self._supervise, args=(lease, runner), name="job", daemon=True
                )
                self._busy[lease] = runner, thread
                thread.start()
        return True

    def _supervise(self, lease: Lease, runner: Runner) -> None:
        fields: dict[str, object] = {"job": lease.job_id, "worker": runner.process.pid}
        log.info("job started", extra={"fields": fields})
        done = runner.run(lease, self._on_news, lambda text: log.warning(text, extra={"fields": fields}))
        if done:
            self._log_end(lease.job_id, fields | {"estimated_mib": runner.estimated_mib})
        with self._lock:
            if reusable := done and not self._stopping:
                self._idle.append(runner)
                del self._busy[lease]
        if not reusable:
            with tolerating("could not release a job"):  # its lease will lapse instead
                self._give_up(lease, runner.wait_for_exit())
            with self._lock:
                del self._busy[lease]
        self.wake()
        self._on_news()

    def _log_end(self, job_id: str, fields: dict[str, object]) -> None:
        """The server logs a job's version, since a worker's own log may be on another machine."""
        with contextlib.suppress(ServiceError), self._store.read() as catalogue:  # deleted, or out of reach
            job = catalogue.jobs.get(job_id)
            fields |= {"network": job.network, "token": job.token_name}
            if job.HasField("publication"):
                log_publication(job.publication)
        log.info("job ended", extra={"fields": fields})

    def _give_up(self, lease: Lease, how: str) -> None:
        with contextlib.suppress(LeaseLostError), self._store.write() as catalogue:
            if self._stopping:
                catalogue.jobs.release(lease)
            else:
                catalogue.jobs.note_death(lease, how)
                log.warning("worker died", extra={"fields": {"job": lease.job_id, "how": how}})
