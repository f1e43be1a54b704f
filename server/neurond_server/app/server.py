"""The server as an object: it listens, keeps up with the store, and stops cleanly."""

import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2

from neurond.v1 import service_pb2
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.logs import tolerating
from neurond_server.jobs.feed import Feed
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.models.cache import Registry
from neurond_server.service import NetworkService
from neurond_server.service.access import Tokens
from neurond_server.store import LEASE_SECONDS, Shared, Store
from neurond_server.transports.grpc.express import PATIENCE_SECONDS, ExpressPool
from neurond_server.transports.grpc.gate import Gate, Observer
from neurond_server.transports.grpc.health import HEALTH, add_health

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["NetworkService"]
_RETRY_SECONDS = 1.0  # or an outage would flood the log
_SPARE_THREADS = 32  # for single calls, when every stream allowed is open


class Server:
    """A `local` one belongs to a single command: it runs that command's jobs and no others."""

    def __init__(
        self,
        home: Path,
        *,
        shared: Shared | None = None,
        local: bool = False,
        workers: int = 2,
        threads: int | None = None,
        ray: str | None = None,
        checkpoint_seconds: float = 10.0,
        lease_seconds: float = LEASE_SECONDS,
        dataset_hours: float | None = None,
        tokens: Tokens | None = None,
        observe: Observer | None = None,
    ) -> None:
        self.store = store = Store(home, shared, lease_seconds)
        store.check()
        self.registry, self._feed = Registry(store), Feed(store)
        owner = secrets.token_hex(8) if local else ""
        self.supervisor = Supervisor(
            store,
            owner,
            self._feed.poll,
            workers=workers,
            checkpoint_seconds=checkpoint_seconds,
            threads=threads,
            ray=ray,
        )
        self._dataset_hours = dataset_hours
        self._stopping = threading.Event()
        self._chores: list[threading.Thread] = []

        self._pool = ThreadPoolExecutor(
            2 * LIMITS.streams + _SPARE_THREADS, "call"
        )  # streams, for each token
        self._probe_pool = ThreadPoolExecutor(LIMITS.streams + _SPARE_THREADS, "probe")
        self._grpc = grpc.server(self._pool, options=_options(LIMITS.message_mib))
        self._express = ExpressPool(self._pool)
        self.gate = Gate(tokens, observe, self._express)
        self.gate.register(
            self._grpc, _SERVICE, NetworkService(store, self.registry, self.supervisor, self._feed)
        )
        self._ready = False
        if not local:  # nobody else's client can reach a local one
            self._open_to_other_clients()
        self._health = health.HealthServicer()
        add_health(self._grpc, self._health, self.gate.lobby)
        self._probes: grpc.Server | None = None
        self._report(health_pb2.HealthCheckResponse.NOT_SERVING)

    def listen(self, address: str, credentials: grpc.ServerCredentials | None = None) -> int:
        """Bind an address, and return its port. Port 0 picks a free one."""
        if credentials:
            return self._grpc.add_secure_port(address, credentials)
        return self._grpc.add_insecure_port(address)

    def listen_for_probes(self, address: str) -> int:
        """Answer health checks, and nothing else, without TLS: few probes can speak it."""
        self._probes = grpc.server(self._probe_pool, options=_options(message_mib=1))
        add_health(self._probes, self._health, self.gate.lobby)
        return self._probes.add_insecure_port(address)

    def start(self) -> None:
        self._grpc.start()
        if self._probes:
            self._probes.start()
        self.supervisor.start()
        self._every(PATIENCE_SECONDS, self._express.relieve)
        self._every(0.2, self._thin_lobby)
        self._every(0.2, self.registry.refresh)
        self._every(0.2, self._feed.poll)
        self._every(self.store.lease_seconds / 10, self.supervisor.keep_leases)
        self._every(600.0, lambda: self.store.tidy(self._dataset_hours))

    def report_ready(self) -> None:
        self._ready = True
        self._report(health_pb2.HealthCheckResponse.SERVING)

    def stop(self, grace: float = 0.0) -> None:
        """Report not serving, give calls `grace` seconds to end, and have running jobs checkpoint."""
        self._ready = False
        self._health.enter_graceful_shutdown()
        drained = self._grpc.stop(grace)
        self._feed.close()
        self.supervisor.stop()
        drained.wait()
        if self._probes:
            self._probes.stop(0).wait()
        self._stopping.set()
        for chore in self._chores:
            chore.join()
        self._express.shutdown()
        self._pool.shutdown()
        self._probe_pool.shutdown()
        self.store.close()

    def _open_to_other_clients(self) -> None:
        from neurond_server.transports import open_inference as inference
        from neurond_server.transports.grpc.reflection import REFLECTION, REFLECTION_NAMES, reflecting

        servicer = inference.InferenceService(self.store, self.registry, lambda: self._ready)
        self.gate.register(self._grpc, inference.SERVICE, servicer)
        reflection = reflecting(_SERVICE, inference.SERVICE, HEALTH)
        for name in REFLECTION_NAMES:
            self.gate.register(self._grpc, REFLECTION, reflection, name)

    def _thin_lobby(self) -> None:
        """Stalled calls may have what streams leave of one token's threads, and half of the spare ones."""
        self.gate.lobby.thin(max(LIMITS.streams - self.gate.open_streams, 0) + _SPARE_THREADS // 2)

    def _report(self, status: Any) -> None:
        for service in ("", _SERVICE.full_name):
            self._health.set(service, status)

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        def repeat() -> None:
            while not self._stopping.is_set():
                pause = max(seconds, _RETRY_SECONDS)
                with tolerating("a chore failed"):
                    chore()
                    pause = seconds
                self._stopping.wait(pause)

        self._chores.append(threading.Thread(target=repeat, name="chore", daemon=True))
        self._chores[-1].start()


def _options(message_mib: int) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or a second server would silently share the port
        ("grpc.max_receive_message_length", message_mib * MIB),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
        # Find callers that have vanished, whose streams would otherwise stay open for hours.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
