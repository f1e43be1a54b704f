"""Prometheus metrics."""

from collections.abc import Callable, Mapping

import prometheus_client as prometheus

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

    def serve(self, host: str, port: int, gauges: Mapping[str, tuple[str, Callable[[], float]]]) -> int:
        """Answer scrapes from a thread, and return the port."""
        for name, (meaning, read) in gauges.items():
            prometheus.Gauge(f"neurond_{name}", meaning, registry=self._registry).set_function(read)
        return prometheus.start_http_server(port, host, registry=self._registry)[0].server_port
