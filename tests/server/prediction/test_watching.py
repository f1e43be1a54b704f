"""Counts in replies, summaries of traffic and the monitor, through real servers."""

import re
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

import nn_core
from neurond import Client
from neurond.errors import NeurondError
from neurond.v1.service_pb2 import PredictStreamRequest
from neurond_server.common.times import DAY, HOUR
from neurond_server.models.cache import VersionCache
from neurond_server.prediction.watching import watcher as watching
from neurond_server.prediction.watching.findings import Findings
from neurond_server.store import Store
from neurond_server.store.traffic import Summary
from support.replicas import replica
from support.samples import QUICK
from support.servers import wait_for


def rows(count, seed, **changed):
    rng = np.random.default_rng(seed)
    table = {
        "age": rng.normal(40, 10, count),
        "noise": rng.normal(0, 1, count),
        "children": rng.integers(2, size=count).astype(float),
        "plan": rng.choice(["basic", "plus", "pro"], count).astype(object),
        "day": np.datetime64("2024-01-01") + 400 * seed + rng.integers(300, size=count),
        "ticket": 7000.0 + 10_000 * seed + np.arange(count),
    }
    return table | {name: change(table[name]) for name, change in changed.items()}


def every_fifth(value):
    return lambda column: np.where(np.arange(len(column)) % 5, column, value)


@pytest.fixture(scope="module")
def model_file(local, tmp_path_factory):
    table = rows(1500, 0)
    local.train("to-watch", table | {"old": table["age"] > 50}, target="old", **QUICK)
    local.save("to-watch", path := tmp_path_factory.mktemp("watched") / "model")
    return path


@pytest.fixture
def watched(remote, name, model_file):
    remote.load(name, model_file)
    return name


@pytest.fixture
def own_store(tmp_path, model_file):
    with Client(home=tmp_path) as client:
        client.load("n", model_file)
    with closing(Store(tmp_path)) as store:
        yield store, VersionCache(store).get("n")


def measured(version, table):
    x, _, bags = version.model.encoder.encode(
        {name: np.asarray(column, str) if name == "plan" else column for name, column in table.items()}
    )
    return version.watched.meter.read(x, bags)[0], version.model.answer(x)


def saved_rows(store, version):
    with store.read() as catalogue:
        return [(each.hours, each.rows) for each in catalogue.traffic.periods(version.watched.key)]


def test_replies_count_far_and_newly_missing_values(remote, watched):
    table = rows(10, 0, age=every_fifth(400), noise=every_fifth(np.nan), plan=every_fifth(None))
    table["day"] += 5000
    for answer in (remote.classify(watched, table), remote.predictions(watched, table, keep=["age"])):
        assert (answer.out_of_range, answer.missing, answer.unknown) == (
            {"age": 2},
            {"noise": 2, "plan": 2},
            {},
        )
    answer = remote.classify(watched, rows(500, 0))
    assert answer.out_of_range == answer.missing == {}


def test_a_lone_row_and_each_message_of_a_stream_get_their_own_counts(remote, stub, name):

    table = rows(200, 0)
    remote.train(name, {key: table[key] for key in ("age", "plan", "noise")}, target="noise", **QUICK)
    cells = [{"age": 40, "plan": "pro"}, {"age": None, "plan": None}, {"age": -500, "plan": "pro"}] * 5
    expected = [({}, {}), ({}, {"age": 1, "plan": 1}), ({"age": 1}, {})] * 5
    lone = [remote.predictions(name, [row]) for row in cells]
    assert [(each.out_of_range, each.missing) for each in lone] == expected
    requests = [PredictStreamRequest(network=name) for _ in cells]
    for request, row in zip(requests, cells, strict=True):
        request.inputs.rows.add().struct_value.update(row)
    replies = [each.predictions for each in stub.PredictStream(iter(requests))]
    assert [(dict(each.out_of_range), dict(each.missing)) for each in replies] == expected
    assert remote.monitor(name).rows == 30


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("age", lambda ages: ages + 5, "of values are above"),
        ("children", lambda counts: counts + 0.25, "0% of values are below"),
        ("plan", every_fifth("gold"), "20% of values are new or very rare, up from 0%"),
        ("noise", every_fifth(np.nan), "20% of values are missing, up from 0%"),
    ],
)
def test_a_change_is_named_and_dates_and_counters_move_on(remote, watched, column, change, words):
    remote.classify(watched, rows(2000, 1, **{column: change}))
    found = remote.monitor(watched)
    assert (found.rows, found.drifted) == (2000, [column])
    assert words in found.columns[0].change
    assert sum(each.live for each in found.columns[0].bins) == pytest.approx(1)
    listed = next(each for each in remote.list_traffic() if each.network == watched)
    assert (listed.rows, listed.verdict.drifted) == (2000, [column])


def test_drift_is_ranked_by_what_it_does_to_the_answers(remote, watched):
    remote.predict(watched, rows(2000, 1, age=lambda ages: ages + 8, noise=lambda noise: noise + 2))
    found = remote.monitor(watched)
    assert found.drifted == ["age", "noise"] and found.answers.drifted


@pytest.mark.parametrize("positive", [True, False])
def test_the_share_of_positive_answers_is_what_callers_got(remote, watched, positive):
    expected = remote.threshold(watched, recall=0.6, positive=positive).decision.expected.positive_share
    share = remote.classify(watched, rows(1000, 1)).labels.count(positive) / 1000
    now, before = map(float, re.findall(r"([\d.]+)%", remote.monitor(watched).answers.change)[:2])
    assert (now, before) == pytest.approx((100 * share, 100 * expected), abs=0.06)


@pytest.mark.parametrize("column", ["reading", ""])
def test_a_short_vector_is_watched_by_position(remote, name, column):
    def table(vectors):
        return {column: vectors} if column else vectors

    trained, live = np.random.default_rng(0).normal(size=(2, 2000, 12))
    remote.train(name, table(trained), trained[:, 0], **QUICK)
    remote.predict(name, table(live))
    assert remote.monitor(name).drifted == []
    live[:, 7] += 1
    live[:3, 2] = 9
    assert remote.predictions(name, table(live)).out_of_range == {column: 3}
    (found,) = remote.monitor(name).columns
    assert found.drifted and found.importance == 1 and "of values at index 7 are above" in found.change


def test_only_predictions_count(remote, watched):
    table = rows(100, 0)
    remote.evaluate(watched, table, table["age"] > 50)
    remote.compare(watched, watched, table, table["age"] > 50)
    remote.classify(watched, table, unwatched=True)
    list(remote.predict_stream(watched, table, unwatched=True))
    assert remote.monitor(watched).rows == 0
    with pytest.raises(NeurondError, match="window_hours: must be above 0"):
        remote.monitor(watched, window_hours=-1)


def test_local_commands_add_up_and_go_with_their_network(tmp_path, model_file):
    with Client(home=tmp_path) as one, Client(home=tmp_path) as other:
        one.load("n", model_file)
        one.predict("n", rows(30, 0)), other.predict("n", rows(1, 0))
    with Client(home=tmp_path) as client:
        assert client.monitor("n").rows == 31
        client.predict("n", rows(5, 0))
        client.delete_network("n")
        client.load("n", model_file)
        assert client.monitor("n").rows == 0


@pytest.mark.slow
def test_replicas_add_up_on_a_shared_store(new_shared, tmp_path, model_file):
    shared = new_shared()
    with (
        replica(tmp_path / "a", shared, "--workers", "0") as first,
        replica(tmp_path / "b", shared, "--workers", "0") as second,
        Client(first.address) as one,
        Client(second.address) as other,
    ):
        one.load("n", model_file)
        one.predict("n", rows(1000, 1))
        other.predict("n", rows(1000, 2, noise=lambda noise: noise + 3))
        wait_for(lambda: one.monitor("n").rows == 2000)
        wait_for(lambda: one.list_traffic()[0].verdict.drifted == ["noise"])
        assert one.list_traffic()[0].rows == 2000
        one.delete_network("n")


def test_a_version_without_a_profile_shows_missing_values_and_says_what_to_do(
    remote, name, model_file, tmp_path
):
    nn_core.save(replace(nn_core.load(model_file), profile=None), tmp_path / "old")
    remote.load(name, tmp_path / "old")
    table = rows(500, 1, age=every_fifth(np.nan), plan=every_fifth("gold"), noise=lambda noise: noise + 1)
    assert remote.predictions(name, table).missing == {"age": 100}
    found = remote.monitor(name)
    assert sorted(found.drifted) == ["age", "plan"] and "train it again" in found.remarks[0]


@pytest.mark.parametrize("commits", [False, True])
def test_counts_outlast_a_failing_store_and_are_added_once(own_store, monkeypatch, commits):
    store, version = own_store
    watcher, write, one = watching.Watcher(store), store.write, measured(version, rows(1, 0))

    @contextmanager
    def failing():
        with write() as catalogue:
            yield catalogue
            if not commits:
                raise OSError("the disk is full")
        raise OSError("the connection broke before the commit was acknowledged")

    with store.read() as catalogue:
        changes = catalogue.networks.change_count()
    monkeypatch.setattr(store, "write", failing)
    for _ in range(3):
        for _ in range(1500):
            watcher.add(version.watched, *one)
        watcher.try_saving()
    monkeypatch.undo()
    watcher.save()
    assert sum(count for _, count in saved_rows(store, version)) == 4500
    with store.read() as catalogue:
        assert catalogue.networks.change_count() == changes


def test_a_long_outage_takes_bounded_memory_and_loses_no_count(own_store, monkeypatch):
    store, version = own_store
    watcher, some, now = watching.Watcher(store), measured(version, rows(100, 0)), time.time()
    monkeypatch.setattr(watching, "_MOST_UNSAVED_BYTES", 30 * version.watched.meter.count(*some).nbytes)
    for hours in range(-50, 0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda hours=hours: now + hours * HOUR)
            watcher.add(version.watched, *some)
    watcher.save()
    assert saved_rows(store, version) == [(1, 100)] * 30 + [(1, 2000)]


def test_old_hours_become_days_and_then_go(own_store):
    store, version = own_store
    counts, today = (
        version.watched.meter.count(*measured(version, rows(10, 0))),
        int(time.time()) // DAY * DAY,
    )
    starts = [today - 100 * DAY, today - 10 * DAY, today - 10 * DAY + HOUR, today]
    with store.write() as catalogue:
        catalogue.traffic.add("writer", 1, {(version.watched.key, start): counts for start in starts})
    store.tidy(None)
    assert saved_rows(store, version) == [(24, 20), (1, 10)]


def test_a_recent_break_stands_out_unless_it_happens_every_day(own_store):
    _, version = own_store
    meter = version.watched.meter
    steady = meter.count(*measured(version, rows(20_000, 1)))
    broken = meter.count(*measured(version, rows(2000, 2, noise=lambda noise: noise + 0.5)))

    def drifted(*broken_hours):
        week = [Summary(hour * HOUR, HOUR, broken if hour in broken_hours else steady) for hour in range(168)]
        return Findings(meter, week, []).verdict().drifted

    assert drifted() == drifted(167, 143) == []
    assert drifted(167) == drifted(*range(140, 168)) == ["noise"]


@pytest.mark.slow
def test_a_reports_grid_of_probes_does_not_count(remote, name):
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    remote.create_network(name, "2,1:sigmoid")
    remote.train(name, corners, [0, 1, 1, 1], epochs=1)
    remote.report(name, corners, [0, 1, 1, 1])
    assert remote.monitor(name).rows == 0
