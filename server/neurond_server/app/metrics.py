"""Prometheus metrics."""

import math
from collections.abc import Callable
from contextlib import suppress

import prometheus_client as prometheus

from neurond.protocol.addresses import split_address
from neurond_server.app.server import Server
from neurond_server.common.errors import ServiceError
from neurond_server.store.jobs import Jobs
from neurond_server.transports.grpc.status import CODE_NAMES

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 10, 100)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._calls = prometheus.Counter(
            "neurond_calls", "Calls ended.", ["method", "code"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "neurond_call_seconds", "How long calls took.", ["method"], buckets=_SECONDS, registry=registry
        )

    def observe(self, method: str, code: str, seconds: float) -> None:
        self._calls.labels(method, code).inc()
        self._seconds.labels(method).observe(seconds)

    def serve(self, address: str, server: Server) -> int:
        """Answer scrapes from a thread, and return the port."""
        for method in sorted(server.grpc.methods):  # an alert on a rise would miss a series' first event
            self._seconds.labels(method)
            for code in sorted(CODE_NAMES):
                self._calls.labels(method, code)
        for name, (meaning, read) in _gauges(server).items():
            prometheus.Gauge(f"neurond_{name}", meaning, registry=self._registry).set_function(read)
        host, port = split_address(address)
        return prometheus.start_http_server(port, host.strip("[]"), registry=self._registry)[0].server_port


def _gauges(server: Server) -> dict[str, tuple[str, Callable[[], float]]]:
    def jobs(count: Callable[[Jobs], int]) -> Callable[[], float]:
        def read() -> float:
            with suppress(ServiceError), server.store.read() as catalogue:
                return count(catalogue.jobs)
            return math.nan  # the other metrics matter most when the store is away

        return read

    return {
        "jobs_queued": ("Jobs waiting in the store.", jobs(Jobs.queued)),
        "jobs_running": ("Jobs that workers are running.", jobs(Jobs.running)),
        "jobs_failed": ("Failed jobs on record.", jobs(Jobs.failed)),
        "open_streams": ("Streaming calls under way.", lambda: server.policy.open_streams),
        "cache_bytes": ("The size of the loaded models.", lambda: server.cache.size),
        "cache_loads": ("Models loaded from the store since the start.", lambda: server.cache.loads),
    }
