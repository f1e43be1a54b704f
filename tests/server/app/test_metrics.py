"""Metrics by network, as Prometheus' own parser reads them."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import prometheus_client as prometheus
import pytest
from prometheus_client.parser import text_string_to_metric_families

from neurond import Client, NeurondError
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.metrics import _ServerCollector
from neurond_server.app.server import Server
from neurond_server.common.limits import LIMITS
from neurond_server.service import call_counts
from neurond_server.service.call_counts import BUCKET_SECONDS
from support.operations import ROOT, X, constant
from support.servers import wait_for


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "metric_networks", 2)
    server = Server(ServerOptions(home=tmp_path, workers=0, metrics="127.0.0.1:0"))
    server.address = f"127.0.0.1:{server.grpc.listen('127.0.0.1:0')}"
    server.start()
    yield server
    server.stop()


def samples(collector):
    text = prometheus.generate_latest(collector).decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def by_network(server, name, **labels):
    found = [each for each in samples(_ServerCollector(server)) if each.name == f"neurond_{name}"]
    return {each.labels["network"]: each.value for each in found if labels.items() <= each.labels.items()}


def test_only_networks_that_exist_get_labels_and_only_so_many(server):
    with Client(server.address) as client:
        constant(client, "busy"), constant(client, "late"), client.create_network("untrained")
        server.counts.follow(server.store)
        for name in ("absent", "untrained", 'bad"name'):
            with suppress(NeurondError):
                client.predict(name, X[:1])
        client.predict("busy@1", X[:3]), list(client.predict_stream("busy", X)), client.predict("late", X[:5])
        client.evaluate("busy", X, X[:, 0])
        assert by_network(server, "predicted_rows_total") == {"busy": 3 + len(X), "untrained": 0, "other": 5}
        assert by_network(server, "prediction_seconds_count") == {"busy": 1, "untrained": 1, "other": 3}
        for code, counts in {
            "OK": {"busy": 2, "other": 1},
            "FAILED_PRECONDITION": {"untrained": 1},
            "NOT_FOUND": {"other": 1},
        }.items():
            found = by_network(server, "prediction_calls_total", code=code)
            assert found == {"busy": 0, "untrained": 0, "other": 0} | counts

        client.delete_network("untrained")
        wait_for(lambda: "untrained" not in by_network(server, "predicted_rows_total"))
        client.predict("late", X[:1])
        assert by_network(server, "predicted_rows_total")["late"] == 1


def test_recent_calls_give_their_slowest_hundredth_and_are_forgotten_in_time(monkeypatch):
    def add(minute, count, code, seconds, method="Predict", network="n"):
        monkeypatch.setattr(call_counts, "_minute", lambda: minute)
        for _ in range(count):
            counts.add_call(method, code, seconds, network)
        found = {name: call_counts.recent_calls(tally) for name, tally in counts.recent().items()}
        return {name: (each.calls, each.failed, each.p99_seconds) for name, each in found.items()}

    (counts := call_counts.CallCounts(1)).add_rows("n", 1)
    assert add(0, 1, "CANCELLED", 500, "PredictStream") == {"n": (1, 0, 0)}
    assert add(1, 199, "OK", 0.002) == {"n": (200, 0, 0.0025)}
    assert add(2, 2, "INTERNAL", 0.2) == {"n": (202, 2, 0.0025)}
    assert add(2, 1, "OK", 0.2) == add(14, 1, "NOT_FOUND", 9, network="absent") == {"n": (203, 2, 0.25)}
    assert add(16, 1, "OK", 500) == {"n": (4, 2, 100)}
    assert add(31, 0, "OK", 0) == {}


def test_durations_from_many_threads_fill_the_buckets_as_the_librarys_histogram_does(server):
    registry = prometheus.CollectorRegistry()
    oracle = prometheus.Histogram("neurond_call_seconds", "", buckets=BUCKET_SECONDS, registry=registry)
    durations = [0, *BUCKET_SECONDS, *(1.5 * each for each in BUCKET_SECONDS)] * 40

    def observe(seconds):
        oracle.observe(seconds), server.counts.add_call("Predict", "OK", seconds, None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(observe, durations))
    ours = [each for each in samples(_ServerCollector(server)) if each.labels.get("method") == "Predict"]
    found = {(each.name, each.labels.get("le")): each.value for each in ours}
    for each in samples(registry):
        if not each.name.endswith("_created"):
            assert found[each.name, each.labels.get("le")] == pytest.approx(each.value)


@pytest.mark.slow
def test_drift_is_gauged_for_live_versions_under_the_same_labels(server):
    ramp = [[step / 100] for step in range(100)]
    with Client(home=server.store.home) as trainer, Client(server.address) as client:
        for name, rows in (("steady", ramp), ("broken", [[9.0]] * 100), ("unlabelled", [[9.0]] * 100)):
            trainer.create_network(name, "1,1")
            trainer.train(name, ramp, ramp, epochs=1)
            client.predict(name, rows)
        client.monitor("steady")  # which saves the counts at once
    for gauge in ("drifted_columns", "drifted_importance", "answers_drifted"):
        assert by_network(server, gauge) == {"steady": 0, "broken": 1, "other": 1}


@pytest.mark.parametrize("page", ["deployment.md", "monitoring.md"])
def test_the_manuals_alerts_use_metrics_that_exist(server, page):
    rules = re.search(r"```yaml\ngroups:(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]
    served = {family.name for family in _ServerCollector(server).collect()}
    used = {re.sub("_(total|bucket)$", "", name) for name in re.findall(r"neurond_\w+", rules)}
    assert used and used <= served
