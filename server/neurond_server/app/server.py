"""The server as an object: the store, the jobs, the service and its transports, put together."""

import os
import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from neurond.protocol.server_options import ServerOptions
from neurond_server.common.limits import LIMITS
from neurond_server.common.logs import tolerating
from neurond_server.common.processes import Processes, ProcessTask
from neurond_server.jobs.feed import Feed
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.service.access import Keyring, OwnTokens
from neurond_server.service.call_counts import CallCounts, Totals
from neurond_server.service.catalogue_service import CatalogueService
from neurond_server.service.policy import CallPolicy
from neurond_server.service.streams import OpenStreams
from neurond_server.store import Store
from neurond_server.transports.grpc.server import GrpcTransport

if TYPE_CHECKING:
    from neurond_server.app.http import HttpServer
    from neurond_server.service.network_service import NetworkService

SAVING_SECONDS = 3.0  # for the summaries and logs of predictions

_BEFORE_A_JOB = ("UploadDataset", "Train")
_RETRY_SECONDS = 1.0  # or an outage would flood the log
_MOST_COUNTED = 10_000  # networks, in a follower between two scrapes


class Usage(NamedTuple):
    """One process's part of the metrics."""

    process_id: int
    calls: Totals
    open_streams: int
    cache_bytes: int
    cache_loads: int


class Server:
    """A `local` one belongs to a single command: it runs that command's jobs and no others.

    One that `follows` is a further process of another server, which does the store's upkeep for both.
    Its owner binds addresses, as with `server.grpc.listen`, and then calls `start`.
    """

    def __init__(
        self,
        options: ServerOptions,
        *,
        local: bool = False,
        follows: bool = False,
        tokens: OwnTokens | None = None,
    ) -> None:
        self._follows, self.shares_ports = follows, (options.processes or 1) > 1
        self.processes = processes = Processes()
        self.store = store = Store.from_options(options)
        store.check()
        self._feed = Feed(store)
        on_news = partial(processes.notify, ProcessTask.DELIVER_EVENTS)
        self.supervisor = Supervisor(store, secrets.token_hex(8) if local else "", on_news, options)
        self._dataset_hours = None if local else options.dataset_hours  # a command follows the store's
        self._ready, self._stopping = False, threading.Event()
        self._tasks: list[threading.Thread] = []

        self._keyring, self._is_local = Keyring(store, tokens), local
        # Only the main process's counts become labels.
        self.counts = CallCounts(_MOST_COUNTED if follows else LIMITS.metric_networks)
        self.policy = CallPolicy(store, self._keyring, self.counts, OpenStreams(processes))
        self._catalogue = CatalogueService(
            store, self.supervisor, self._feed, self._keyring, self.counts, processes
        )
        self._service: NetworkService | None = None
        processes.tasks = {
            ProcessTask.REFRESH_TOKENS: self._keyring.refresh,
            ProcessTask.START_JOBS: self.supervisor.wake,
            ProcessTask.DELIVER_EVENTS: self._feed.poll,
            ProcessTask.COUNT_STREAMS: self.policy.streams.counts,
            ProcessTask.COUNT_RECENT_CALLS: self.counts.recent,
            ProcessTask.REPORT_METRICS: self.report_usage,
        }
        self.grpc = GrpcTransport(self._catalogue, self.policy, self.shares_ports)
        self._http: HttpServer | None = None
        if not local:  # only neurond's own client can reach a local one
            from neurond_server.transports.open_inference import SERVICE, InferenceService

            service = self.service
            self._inference = InferenceService(store, service.cache, service.observers, lambda: self._ready)
            self.grpc.add_service(SERVICE, self._inference)
            self.grpc.add_reflection()

    @property
    def service(self) -> "NetworkService":
        """The whole service. Its models and table reader are slow to import, so they wait for a first use."""
        if not self._service:
            from neurond_server.service.network_service import NetworkService

            self._service = service = NetworkService.extending(self._catalogue)
            self.processes.tasks = {
                **self.processes.tasks,
                ProcessTask.REFRESH_VERSIONS: service.cache.refresh,
                ProcessTask.SAVE_SUMMARIES: service.watcher.try_saving,
                ProcessTask.SAVE_LOGS: service.log_buffer.flush,
            }
            self.grpc.extend(service)
        return self._service

    def prepare_for(self, rpc: str) -> None:
        """A local server must be told of each RPC, one at a time, before its first call."""
        if rpc in _BEFORE_A_JOB:
            self.supervisor.warm()  # so that the worker loads while this process does
        if not (self._service or hasattr(self._catalogue, rpc)):
            self._tend_models(self.service)

    def listen_for_http(self, sockets: Sequence[socket.socket], tls: ssl.SSLContext | None = None) -> None:
        """Also serve HTTP, on sockets that are bound already."""
        from neurond_server.app.http import HttpServer  # which local mode never loads

        self._http = HttpServer(self.service, self._inference, self.policy, sockets, tls)

    def start(self) -> None:
        self.grpc.start(self._every)
        if self._http:
            self._http.start()
        self.supervisor.start()
        self._every(0.2, self._feed.poll)
        self._every(0.2, self._keyring.refresh)
        if not self._is_local:
            self._every(1.0, lambda: self.counts.follow(self.store))
        if self._service:
            self._tend_models(self._service)
        if not self._follows:
            self._every(self.store.lease_seconds / 10, self.supervisor.keep_leases)
            self._every(600.0, lambda: self.store.tidy(self._dataset_hours))

    def report_usage(self) -> Usage:
        """A follower hands over its counts, so that the server's never fall, even if it dies."""
        calls = self.counts.take() if self._follows else Totals({}, {})
        cache = self.service.cache
        return Usage(os.getpid(), calls, len(self.policy.streams), cache.size, cache.loads)

    def report_ready(self, is_ready: bool = True) -> None:
        self._ready = is_ready
        self.grpc.report_ready(is_ready)

    def stop(self, grace: float = 0.0) -> None:
        """Report not serving, give calls `grace` seconds to end, and have running jobs checkpoint."""
        self._ready = False
        draining = [transport.drain(grace) for transport in (self.grpc, self._http) if transport]
        self._feed.close()
        self.supervisor.stop()
        for wait_for_calls in draining:
            wait_for_calls()
        self.processes.tasks = {}  # it answers no more calls, but may still pass on the others' requests
        self._stopping.set()
        for task in self._tasks:
            task.join()
        self.grpc.close()
        if self._service:
            self._service.watcher.try_saving()
            self._service.log_buffer.flush()
        self.store.close()

    def _tend_models(self, service: "NetworkService") -> None:
        self._every(0.2, service.cache.refresh)
        self._every(SAVING_SECONDS, service.watcher.try_saving)
        self._every(SAVING_SECONDS, service.log_buffer.flush)  # apart, since it may wait for a slow bucket

    def _every(self, seconds: float, task: Callable[[], None]) -> None:
        """Repeat a task on a thread of its own until the server stops."""

        def repeat() -> None:
            while not self._stopping.is_set():
                pause = max(seconds, _RETRY_SECONDS)
                with tolerating("a background task failed"):
                    task()
                    pause = seconds
                self._stopping.wait(pause)

        self._tasks.append(threading.Thread(target=repeat, name="background", daemon=True))
        self._tasks[-1].start()
