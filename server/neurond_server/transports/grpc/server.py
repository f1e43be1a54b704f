"""The gRPC transport as a whole: its ports, threads, services and health."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import grpc
from grpc_health.v1 import health, health_pb2

from neurond.v1 import service_pb2
from neurond_server.common.connections import CONNECTIONS
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.service.catalogue_service import CatalogueService
from neurond_server.service.permissions import UNARY_PREDICTIONS
from neurond_server.service.policy import CallPolicy
from neurond_server.service.streams import SPARE_THREADS, threads_needed
from neurond_server.transports.grpc.handlers import Handlers
from neurond_server.transports.grpc.health import HEALTH, add_health
from neurond_server.transports.grpc.pending import PendingRequests
from neurond_server.transports.grpc.polling import Listener
from neurond_server.transports.grpc.prediction_pool import OVERDUE_SECONDS, PredictionPool

if TYPE_CHECKING:
    from neurond_server.service.network_service import NetworkService

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["NetworkService"]
_HANDSHAKE_MS, _IDLE_MS = 10_000, 300_000


class _Routes(grpc.GenericRpcHandler):
    """Each method's handler by its path. Unlike gRPC's own table, it may grow once the server has started."""

    def __init__(self) -> None:
        self.by_path: dict[str, Any] = {}

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self.by_path.get(handler_call_details.method)


class GrpcTransport:
    """Serves the catalogue's RPCs at first, and the rest after `extend`."""

    def __init__(self, service: CatalogueService, policy: CallPolicy, shares_port: bool) -> None:
        self._policy, self._pending = policy, PendingRequests()
        self._pool = ThreadPoolExecutor(threads_needed(), "call")
        self._probe_pool = ThreadPoolExecutor(LIMITS.streams + SPARE_THREADS, "probe")
        self._prediction_pool = PredictionPool(self._pool)
        self._handlers = Handlers(policy, self._pending)
        self._routes, self._listeners = _Routes(), dict[str, Listener]()
        self._server = grpc.server(
            self._pool, options=_options(LIMITS.message_mib, CONNECTIONS.grpc, shares_port)
        )
        self._server.add_generic_rpc_handlers([self._routes])
        self._probes: grpc.Server | None = None
        self._health = health.HealthServicer()
        self._services: list[Any] = []
        self.add_service(_SERVICE, service)
        add_health(self._server, self._health, self._pending)
        self.report_ready(False)

    def extend(self, service: "NetworkService") -> None:
        from neurond_server.transports.grpc.predictions import UnaryPredictions  # slow to import

        self._predictions = UnaryPredictions(service, self._policy, self._pending, self._prediction_pool)
        self._register(_SERVICE.full_name, _SERVICE, service)

    def add_service(self, descriptor: Any, service: object) -> None:
        """Serve the methods of `service` that a protobuf service's descriptor names."""
        self._services.append(descriptor)
        self._register(descriptor.full_name, descriptor, service)

    def add_reflection(self) -> None:
        """Describe the services that have been added to clients such as grpcurl."""
        from neurond_server.transports.grpc.reflection import REFLECTION, REFLECTION_NAMES, reflecting

        reflection = reflecting(*self._services, HEALTH)
        for name in REFLECTION_NAMES:
            self._register(name, REFLECTION, reflection)

    def listen(self, address: str, credentials: grpc.ServerCredentials | None = None) -> int:
        """Bind an address, and return its port. Port 0 picks a free one."""
        if credentials:
            return self._server.add_secure_port(address, credentials)
        return self._server.add_insecure_port(address)

    def listen_for_probes(self, address: str) -> int:
        """Bind an address that answers only health checks. It has no TLS, which few probes can use."""
        self._probes = grpc.server(
            self._probe_pool, options=_options(message_mib=1, connections=CONNECTIONS.probes)
        )
        add_health(self._probes, self._health, self._pending)
        return self._probes.add_insecure_port(address)

    def start(self, every: Callable[[float, Callable[[], None]], None]) -> None:
        """Begin to take calls. `every` schedules a task to repeat at an interval in seconds."""
        self._server.start()
        for listener in self._listeners.values():
            listener.start()
        if self._probes:
            self._probes.start()
        every(OVERDUE_SECONDS, self._prediction_pool.move_overdue)
        every(0.2, self._cancel_stalled)

    def report_ready(self, is_ready: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", _SERVICE.full_name):
            self._health.set(service, statuses.SERVING if is_ready else statuses.NOT_SERVING)

    def drain(self, grace: float) -> Callable[[], object]:
        """Refuse new calls and give the others `grace` seconds. Returns a function that waits for them."""
        self._health.enter_graceful_shutdown()
        return self._server.stop(grace).wait

    def close(self) -> None:
        """Stop answering probes and end the threads, once the calls have drained."""
        if self._probes:
            self._probes.stop(0).wait()
        for pool in (self._prediction_pool, self._pool, self._probe_pool):
            pool.shutdown()

    def _register(self, name: str, descriptor: Any, service: Any) -> None:
        for method in descriptor.methods:
            path, handle = f"/{name}/{method.name}", getattr(service, method.name, None)
            if method.name in UNARY_PREDICTIONS and path not in self._listeners:
                self._listeners[path] = Listener(self._server, path)
            if handle and method.name in UNARY_PREDICTIONS:
                self._listeners[path].on_call = self._predictions.wrap(method, handle, service.join_batch)
            elif handle:
                self._routes.by_path[path] = self._handlers.wrap(method, handle)

    def _cancel_stalled(self) -> None:
        """Stalled calls may hold the threads that one token's streams leave free, and half the spare ones."""
        room = max(LIMITS.streams - len(self._policy.streams), 0) + SPARE_THREADS // 2
        self._pending.cancel_stalled(room)


def _options(message_mib: int, connections: int, shares_port: bool = False) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", int(shares_port)),  # by default, a second server would silently share it
        ("grpc.max_receive_message_length", message_mib * MIB),
        ("grpc.max_allowed_incoming_connections", connections),
        ("grpc.server_handshake_timeout_ms", _HANDSHAKE_MS),
        ("grpc.max_connection_idle_ms", _IDLE_MS),  # with no call open; a client reconnects unnoticed
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
        # Find callers that have vanished, whose streams would otherwise stay open for hours.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
