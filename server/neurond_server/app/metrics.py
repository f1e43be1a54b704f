"""Prometheus metrics. Calls keep plain counts, which become metrics only when they are scraped."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import TypeAlias

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from neurond.protocol.addresses import split_address
from neurond.v1.monitoring_pb2 import DriftVerdict
from neurond_server.app.server import Server, Usage
from neurond_server.common.errors import CODE_NAMES, ServiceError
from neurond_server.common.processes import ProcessTask
from neurond_server.service.call_counts import BUCKET_SECONDS, OTHER, ROWS, SECONDS, Totals
from neurond_server.service.permissions import RULES
from neurond_server.store.jobs import Jobs

_Tallies: TypeAlias = Mapping[str, Counter[str | int]]

_BOUNDS = [floatToGoString(bound) for bound in (*BUCKET_SECONDS, math.inf)]  # type: ignore[no-untyped-call]


def serve_metrics(address: str, server: Server) -> int:
    """Answer scrapes from a thread, and return the port."""
    registry = prometheus.CollectorRegistry()
    registry.register(_ServerCollector(server))
    host, port = split_address(address)
    return prometheus.start_http_server(port, host.strip("[]"), registry=registry)[0].server_port


class _ServerCollector(Collector):
    def __init__(self, server: Server) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        usages: list[Usage] = self._server.processes.run(ProcessTask.REPORT_METRICS)
        for usage in usages:
            self._server.counts.add(usage.calls)
        yield from _process_metrics(usages)
        yield from _call_metrics(totals := self._server.counts.totals())
        yield from _drift_gauges(self._server, totals.by_network)
        yield from _gauges(self._server, usages)


def _process_metrics(usages: list[Usage]) -> Iterator[Metric]:
    """Prometheus's usual ones, summed, except for the main process's start."""
    collectors = (
        prometheus.ProcessCollector(pid=partial(int, each.process_id), registry=None) for each in usages
    )
    for first, *others in zip(*filter(None, (each.collect() for each in collectors)), strict=False):
        if first.name != "process_start_time_seconds":
            total = sum(each.samples[0].value for each in (first, *others))
            first.samples = [first.samples[0]._replace(value=total)]
        yield first


def _call_metrics(totals: Totals) -> Iterator[Metric]:
    methods, networks = (
        {method: Counter[str | int]() for method in RULES} | totals.by_method,
        totals.by_network,
    )
    yield _statuses("neurond_calls", "Calls ended.", "method", methods)
    yield _durations("neurond_call_seconds", "How long calls took.", "method", methods)
    yield _statuses("neurond_prediction_calls", "Prediction calls ended.", "network", networks)
    yield _durations("neurond_prediction_seconds", "How long unary predictions took.", "network", networks)
    rows = CounterMetricFamily("neurond_predicted_rows", "Rows answered.", labels=["network"])
    for network, tally in networks.items():
        rows.add_metric([network], tally[ROWS])
    yield rows


def _statuses(name: str, meaning: str, label: str, tallies: _Tallies) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label, "code"])
    for value, tally in tallies.items():
        for code in sorted(CODE_NAMES):  # zeros too, or an alert on a rise would miss a series' first event
            family.add_metric([value, code], tally[code])
    return family


def _durations(name: str, meaning: str, label: str, tallies: _Tallies) -> Metric:
    family = HistogramMetricFamily(name, meaning, labels=[label])
    for value, tally in tallies.items():
        counts = accumulate(tally[bucket] for bucket in range(len(_BOUNDS)))
        family.add_metric([value], list(zip(_BOUNDS, counts, strict=True)), tally[SECONDS])
    return family


def _drift_gauges(server: Server, labelled: Collection[str]) -> Iterator[Metric]:
    """They are absent while the store is away. Of the networks without a label, the worst counts."""
    verdicts = defaultdict[str, list[DriftVerdict]](list)
    with suppress(ServiceError), server.store.read() as catalogue:
        for network, (_, verdict) in catalogue.traffic.live_verdicts().items():
            if verdict is not None:
                verdicts[network if network in labelled else OTHER].append(verdict)
    gauges: dict[str, tuple[str, Callable[[DriftVerdict], float]]] = {
        "drifted_columns": ("Columns of the live version that have drifted.", lambda each: len(each.drifted)),
        "drifted_importance": ("Their share of what moves its answers.", lambda each: each.importance),
        "answers_drifted": ("1 if its answers have drifted.", lambda each: each.answers_drifted),
    }
    for name, (meaning, read) in gauges.items():
        family = GaugeMetricFamily(f"neurond_{name}", meaning, labels=["network"])
        for network, own in verdicts.items():
            family.add_metric([network], max(map(read, own)))
        yield family


def _gauges(server: Server, usages: list[Usage]) -> Iterator[Metric]:
    def jobs(count: Callable[[Jobs], int]) -> float:
        with suppress(ServiceError), server.store.read() as catalogue:
            return count(catalogue.jobs)
        return math.nan  # the other metrics matter most when the store is away

    gauges = {
        "jobs_queued": ("Jobs waiting in the store.", jobs(Jobs.queued)),
        "jobs_running": ("Jobs that workers are running.", jobs(Jobs.running)),
        "jobs_failed": ("Failed jobs on record.", jobs(Jobs.failed)),
        "open_streams": ("Streaming calls under way.", sum(each.open_streams for each in usages)),
        "cache_bytes": ("The size of the loaded models.", sum(each.cache_bytes for each in usages)),
        "cache_loads": (
            "Models loaded from the store since the start.",
            sum(each.cache_loads for each in usages),
        ),
        "processes": ("Processes that answer calls.", len(usages)),
    }
    for name, (meaning, value) in gauges.items():
        yield GaugeMetricFamily(f"neurond_{name}", meaning, value)
