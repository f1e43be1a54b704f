"""Logging predictions, recording their outcomes, and using the two as labelled rows."""

import csv
import io
import time
from contextlib import closing
from datetime import UTC, datetime

import grpc
import numpy as np
import pytest
from sklearn import metrics

from neurond import AccessError, Client, Files, InvalidInputError, PreconditionError
from neurond.protocol.server_options import ServerOptions
from neurond.v1.monitoring_pb2 import MonitorRequest
from neurond.v1.service_pb2 import ClassifyRequest
from neurond_server.app.server import Server
from neurond_server.models.cache import VersionCache
from neurond_server.prediction import accuracy_cache, log_buffer
from neurond_server.prediction.accuracy import live_accuracy
from neurond_server.prediction.log_buffer import CallLog, LogBuffer
from neurond_server.rows.labelled_log import LabelledLog
from neurond_server.rows.segments import Packed
from neurond_server.rows.texts import as_ids
from neurond_server.service import monitoring
from neurond_server.store import Store
from support.interop import Protocol, tensors
from support.replicas import replica
from support.samples import TINY, as_csv, columns_of, customers, roles, unique_name
from support.servers import wait_for


@pytest.fixture(scope="module")
def model(remote, tmp_path_factory):
    path = tmp_path_factory.mktemp("outcomes") / "model"
    remote.save(remote.train(unique_name(), customers(), target="churned", **TINY).network, path)
    return path


def logging(client, model, days=1):
    client.load(name := unique_name(), model)
    client.set_log(name, id_column="id", days=days)
    return name


@pytest.fixture
def logged(remote, model):
    return logging(remote, model)


def cases(count, seed=1):
    """Rows to send, and their outcomes."""
    rows = [{"id": number, **row} for number, row in enumerate(customers(count, seed))]
    return rows, [{"id": str(row["id"]), "churned": row.pop("churned")} for row in rows]


def exported(client, name, everything=True):
    client.export_log(name, file := io.BytesIO(), everything=everything)
    return list(csv.DictReader(io.StringIO(file.getvalue().decode())))


def log_files(home):
    return [path for path in (home / "blobs").iterdir() if path.name.startswith(("predictions", "outcomes"))]


def test_every_kind_of_call_is_logged_with_its_row_and_answer(remote, logged):
    rows = [row | {"note": f'a "{row["id"]}",\nb'} for row in cases(40)[0]]
    labels = [*remote.classify(logged, rows[:1]).labels, *remote.classify(logged, rows[1:10]).labels]
    labels += remote.classify(logged, as_csv(rows[10:30])).labels
    labels += remote.classify(logged, columns_of(rows[30:]), keep=["id"]).labels
    remote.classify(logged, [{"plan": "pro", "age": 3}])
    remote.classify(logged, [{"plan": "pro", "age": 3, "id": None}, {"plan": "pro", "age": 3, "id": " "}])
    remote.evaluate(logged, [row | {"churned": "no"} for row in rows])

    entries = sorted(exported(remote, logged), key=lambda entry: int(entry["id"]))
    assert [{key: entry[key] for key in rows[0]} for entry in entries] == [
        {key: str(cell) for key, cell in row.items()} for row in rows
    ]
    assert [entry["logged_label"] for entry in entries] == labels
    log = remote.get_network(logged).log
    assert (log.predictions, log.without_id, log.dropped) == (40, 3, 0)
    outputs = [list(map(float, entry["logged_outputs"].split())) for entry in entries]
    assert np.allclose(outputs, remote.predict(logged, rows))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("predictions", {"quantiles": [0.5]}),
        ("predictions", {"interval": 0.9}),
        ("classify", {"positive": "maybe"}),
        ("classify", {"threshold": 50}),
        ("classify", {"top_k": -1}),
    ],
)
def test_a_call_refused_for_its_options_is_neither_logged_nor_watched(remote, logged, method, options):
    rows = cases(100)[0]
    remote.classify(logged, rows[:1])
    for sent in rows[1:2], rows[2:], as_csv(rows[2:]):  # in a batch, alone, and as a stream
        with pytest.raises(InvalidInputError):
            getattr(remote, method)(logged, sent, **options)
    assert len(exported(remote, logged)) == 1 and remote.monitor(logged).rows == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([17, 17.0, "17", " 17 ", "17.0"], ["17"] * 5),
        (["007", "a-B", 2**70, str(2**70)], ["007", "a-B", str(2**70), str(2**70)]),
        (np.array([2**63 - 1, -5]), [str(2**63 - 1), "-5"]),
        (
            np.array([123456789012345.0, 1.5, np.nan, 2.0**53, 1e20]),
            ["123456789012345", "1.5", None, None, None],
        ),
        ([None, "", "NaN", 2.0**60, "1.23457E+17", "12e345"], [None] * 5 + ["12e345"]),
    ],
)
def test_ids_have_one_spelling_and_are_never_rounded(cells, expected):
    assert as_ids(cells).to_pylist() == expected


def test_monitor_reads_a_log_again_only_when_that_is_due(local, model, monkeypatch):
    name, (rows, truth), readings = logging(local, model), cases(40), []
    monkeypatch.setattr(monitoring, "LabelledLog", lambda *given: readings.append(1) or LabelledLog(*given))
    monkeypatch.setattr(accuracy_cache, "_LARGE_LOG", 20)

    def shown():
        (version,) = local.monitor(name).accuracy.versions
        return version.predictions, version.scores and version.scores.rows, len(readings)

    local.classify(name, rows[:10])
    assert shown() == shown() == (10, None, 1)
    local.classify(name, rows[10:20])
    assert shown() == (20, None, 2)
    local.classify(name, rows[20:30])
    assert shown() == (20, None, 2)
    monkeypatch.setattr(accuracy_cache, "_STALE_SECONDS", 0)
    local.record_outcomes(name, truth)
    assert shown() == shown() == (30, 30, 3)
    local.classify(name, rows[30:])
    assert shown() == (40, 40, 4)


def test_outcomes_are_counted_and_safe_to_repeat(remote, logged):
    rows, truth = cases(10)
    remote.classify(logged, rows[:8])

    def record(outcomes):
        found = remote.record_outcomes(logged, outcomes)
        return found.matched, found.unknown, found.replaced, found.unchanged, found.skipped

    assert record(as_csv([*truth, {"id": "", "churned": "no"}, {"id": 3, "churned": ""}])) == (8, 2, 0, 0, 2)
    assert record([each | {"churned": each["churned"].upper()} for each in truth]) == (8, 2, 0, 10, 0)
    other = {"yes": "no", "no": "yes"}[truth[0]["churned"]]
    assert record([truth[0], {"id": "0.0", "churned": other}]) == (1, 0, 1, 0, 0)
    remote.classify(logged, rows[8:])  # as if another replica had been slow to write them
    labels = [entry["churned"] for entry in exported(remote, logged, everything=False)]
    assert labels == [other, *(each["churned"] for each in truth[1:])]


def test_an_outcome_belongs_to_the_last_prediction_before_it(remote, logged):
    for age in (20, 21):
        remote.classify(logged, [{"id": 1, "plan": "pro", "age": age}])
    remote.record_outcomes(logged, [{"id": 1, "churned": "no"}])
    remote.classify(logged, [{"id": 1, "plan": "pro", "age": 22, "churned": "yes"}])
    assert exported(remote, logged, everything=False) == [
        {"id": "1", "plan": "pro", "age": "21", "churned": "no"}
    ]


def test_bad_outcomes_and_settings_are_refused_clearly(remote, logged, model):
    with pytest.raises(InvalidInputError, match=r"row 2.*'maybe'.*classes are 'no'.*--new-classes"):
        remote.record_outcomes(logged, {"id": [1, 2], "churned": ["no", "maybe"]})
    with pytest.raises(InvalidInputError, match="no column 'id'"):
        remote.record_outcomes(logged, {"key": [1], "churned": ["no"]})
    with pytest.raises(InvalidInputError, match="no column 'churned'"):
        remote.record_outcomes(logged, {"id": [1], "label": ["no"]})
    with pytest.raises(PreconditionError, match="has an outcome"):
        remote.evaluate(logged, logged=True)
    assert remote.record_outcomes(logged, {"id": [1], "churned": ["maybe"]}, new_classes=True).unchanged == 0
    for settings in ({"days": 0}, {"days": float("nan")}, {"id_column": "Churned"}):
        with pytest.raises(InvalidInputError):
            remote.set_log(logged, **settings)
    remote.delete_log(logged)
    with pytest.raises(InvalidInputError, match="days"):
        remote.set_log(logged, id_column="id")
    with pytest.raises(PreconditionError, match="does not log"):
        remote.record_outcomes(logged, {"id": [1], "churned": ["no"]})


def test_the_labelled_log_trains_and_judges_a_candidate_that_reads_other_columns(remote, logged):
    rows, truth = cases(200)
    rows = [
        row | {"calls": 5 * (each["churned"] == "yes") + row["id"] % 7}
        for row, each in zip(rows, truth, strict=True)
    ]
    remote.classify(logged, rows)
    remote.record_outcomes(logged, truth)
    result = remote.train(
        logged, as_csv(customers(100, 2)), logged=True, promote=False, columns={"id": "number"}
    )
    assert result.rows == 300
    assert roles(result.details) == {
        "id": "unused",
        "plan": "input",
        "age": "input",
        "calls": "input",
        "churned": "target",
    }
    table = [row | {"churned": each["churned"]} for row, each in zip(rows, truth, strict=True)]
    versions = f"{logged}@1", f"{logged}@2"
    assert remote.compare(*versions, logged=True) == remote.compare(*versions, table)
    assert remote.evaluate(logged, logged=True) == remote.evaluate(logged, table)
    remote.delete_log(logged)
    assert not [each for each in remote.list_datasets() if "-log" in each.id]


def test_a_log_outlives_a_change_in_what_the_target_holds(remote, name):
    table = {"id": np.arange(60), "x": np.arange(60) % 7, "y": np.arange(60) % 2}
    remote.train(name, table, target="y", **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.classify(name, table)
    table["y"] = np.where(table["y"], "odd", "even")
    remote.train(name, table, target="y", forget=True, promote=True, **TINY)
    remote.record_outcomes(name, table)
    assert remote.monitor(name).accuracy.versions[0].scores is None


def test_rows_mean_the_same_in_the_log_however_they_were_written(remote, name):
    days = [f"2024-03-{day:02}" for day in range(1, 29)] * 2
    table = {"day": days, "price": np.arange(56) * 1.5, "units": np.arange(56) % 9 * 2.5}
    remote.train(name, table, target="units", **TINY)
    remote.set_log(name, id_column="ref", days=1)
    remote.predict(name, Files(io.BytesIO(b"REF;Price;day\n1;1.234,5;02/03/2024\n"), date_order="dmy"))
    remote.predict(name, [{"ref": 2, "price": 1234.5, "day": "2024-03-02"}])
    remote.record_outcomes(name, b"ref;units\n1;2,5\n2;2,5\n")
    assert exported(remote, name, everything=False) == [
        {"ref": ref, "day": "2024-03-02", "price": "1234.5", "units": "2.5"} for ref in "12"
    ]


def test_an_export_holds_no_formulas(remote, logged):
    remote.classify(logged, [{"id": "=1+1", "plan": "@x", "age": -3, "+key": 1}])
    (entry,) = exported(remote, logged)
    assert (entry["id"], entry["plan"], entry["age"], entry["'+key"]) == ("'=1+1", "'@x", "-3", "1")


def test_an_export_reads_back_as_it_was_sent(remote, name):
    ids = [f"+44 {number}" for number in range(80)]
    table = {"ref": ids, "place": ["@home", "@work"] * 40, "test": ["-ve", "+ve"] * 40}
    remote.train(name, table, target="test", columns={"ref": "ignored"}, **TINY)
    remote.set_log(name, id_column="ref", days=1)
    remote.classify(name, table)
    remote.record_outcomes(name, table)
    remote.export_log(name, file := io.BytesIO())
    assert b"'-ve" in (export := file.getvalue())
    assert remote.evaluate(name, export) == remote.evaluate(name, table)
    assert remote.record_outcomes(name, export).matched == 80
    assert remote.train(name, export, promote=True).details.classes == ["+ve", "-ve"]
    assert not remote.classify(name, table).unknown


def test_the_ids_can_be_renamed_but_not_become_another_logged_column(remote, logged):
    remote.classify(logged, cases(3)[0])
    with pytest.raises(InvalidInputError, match="hold 'Age' beside their ids"):
        remote.set_log(logged, id_column="Age")
    remote.set_log(logged, id_column="ref")
    assert [entry["ref"] for entry in exported(remote, logged)] == ["0", "1", "2"]


def test_a_predict_only_token_is_logged_but_cannot_read_the_log(closed_server, model):
    token = (closed_server.home / "predict.token").read_text()
    with (
        Client(closed_server.address, home=closed_server.home) as admin,
        Client(closed_server.address, token=token) as caller,
    ):
        caller.classify(name := logging(admin, model), cases(2)[0])
        assert len(exported(admin, name)) == 2
        for call in (exported, Client.delete_log, lambda client, name: client.evaluate(name, logged=True)):
            with pytest.raises(AccessError):
                call(caller, name)


@pytest.mark.slow
def test_a_local_log_is_written_on_closing_backed_up_and_really_deleted(model, tmp_path):
    rows, truth = cases(5)
    with Client(home=(home := tmp_path / "home")) as client:
        names = [logging(client, model) for _ in range(3)]
        for name in names:
            client.classify(name, rows)
    with Client(home=home) as client, Client(home=tmp_path / "copy") as copy:
        assert client.record_outcomes(names[0], truth).matched == 5
        client.backup(tmp_path / "backup")
        copy.restore(tmp_path / "backup")
        assert exported(copy, names[0]) == exported(client, names[0])
        assert len(log_files(home)) == 4
        client.delete_log(names[0])
        client.delete_network(names[1])
        (last,) = log_files(home)
        last.write_bytes(b"damaged")
        assert client.check().damaged[0].subject == f"the log of {names[2]}"
        client.set_log(names[2], days=1e-9)
        assert log_files(home) == []


@pytest.fixture
def store(model, tmp_path):
    with Client(home=tmp_path) as client:
        client.load("churn", model)
        client.set_log("churn", id_column="id", days=90)
    with closing(Store(tmp_path)) as store:
        yield store


def answer(store, buffer, ids):
    version = VersionCache(store).get("churn")
    call = CallLog(buffer, version.log, version)
    call.add_rows({"id": list(ids), "plan": ["pro"] * len(ids), "age": [40] * len(ids)}, False)
    call.add_outputs(np.full((len(ids), 2), 0.5))


def test_while_the_store_is_away_rows_wait_and_the_overflow_is_counted(store):
    buffer, catalogue = LogBuffer(store, room=20_000), store.home / "catalogue.sqlite"
    for start in range(0, 200, 10):
        answer(store, buffer, range(start, start + 10))
    catalogue.rename(store.home / "away")
    buffer.flush()
    (store.home / "away").rename(catalogue)
    assert log_files(store.home) == []
    answer(store, buffer, [200])
    buffer.flush()
    with store.read() as found:
        log = found.networks.describe(found.networks.get("churn")).log
    assert log.dropped > 0 and log.predictions + log.dropped == 201
    assert LabelledLog(store, "churn").ids.to_pylist() == [*map(str, range(log.predictions - 1)), "200"]


def test_nothing_is_kept_in_memory_for_a_deleted_log(store):
    server = Server(ServerOptions(home=store.home, workers=0))
    service, request = server.service, MonitorRequest(network="churn")
    server.start()
    answer(store, service.log_buffer, range(10))
    assert service.Monitor(request, None).accuracy.log.predictions == 10
    answer(store, service.log_buffer, range(10))
    with store.write() as catalogue:
        catalogue.logs.delete(catalogue.networks.get("churn").id, [])
    service.Monitor(request, None)
    server.stop()
    assert not service._accuracies._by_log and not service.log_buffer._waiting
    assert service.log_buffer._room == log_buffer.ROOM_BYTES


def test_rows_that_are_packed_during_a_flush_are_logged(store, monkeypatch):
    def flush_and_group(calls):
        if calls:
            buffer.flush()
        return grouped(calls)

    buffer, grouped = LogBuffer(store), log_buffer._grouped
    monkeypatch.setattr(log_buffer, "_grouped", flush_and_group)
    monkeypatch.setattr(log_buffer, "_SEGMENT_BYTES", 1)
    answer(store, buffer, range(300))
    buffer.flush()
    assert len(LabelledLog(store, "churn").ids) == 300


def test_rows_whose_commit_went_unacknowledged_are_logged_once(store, monkeypatch):
    def store_and_fail(*arguments):
        store_packed(*arguments)
        raise OSError("the connection broke")

    buffer, store_packed = LogBuffer(store), Packed.store
    answer(store, buffer, range(10))
    with monkeypatch.context() as patch:
        patch.setattr(Packed, "store", store_and_fail)
        buffer.flush()
    buffer.flush()
    with store.read() as found:
        assert found.networks.describe(found.networks.get("churn")).log.predictions == 10


def test_small_files_are_merged_and_expire(store, monkeypatch):
    buffer, start = LogBuffer(store), time.time()
    monkeypatch.setattr(time, "time", lambda: start)
    for number in range(17):
        answer(store, buffer, [number])
        buffer.flush()
    assert len(log_files(store.home)) == 2
    monkeypatch.setattr(time, "time", lambda: start + 89 * 86400)
    answer(store, buffer, [17])
    buffer.flush()
    assert sorted(map(int, LabelledLog(store, "churn").ids.to_pylist())) == list(range(18))
    monkeypatch.setattr(time, "time", lambda: start + 91 * 86400)
    store.tidy(None)
    assert len(log_files(store.home)) == 1 and LabelledLog(store, "churn").ids.to_pylist() == ["17"]


def test_real_accuracy_is_by_version_and_agrees_with_scikit_learn(remote, logged, model):
    rows, truth = cases(120)
    assert not remote.monitor(logged).accuracy.versions
    remote.load(logged, model)
    answers = [remote.classify(f"{logged}@1", rows), remote.classify(f"{logged}@2", rows[:50])]
    remote.classify(f"{logged}@1", rows[:10])  # a retry counts once
    remote.record_outcomes(logged, truth[:100])
    found = remote.monitor(logged).accuracy.versions
    assert [(each.version, each.predictions, each.scores.rows) for each in found] == [
        (1, 130, 100),
        (2, 50, 50),
    ]
    for version, answer in zip(found, answers, strict=True):
        count = version.scores.rows
        labels = [each["churned"] for each in truth[:count]]
        assert version.scores.accuracy == metrics.accuracy_score(labels, answer.labels[:count])
        assert version.scores.log_loss == pytest.approx(
            metrics.log_loss(labels, answer.probabilities[:count]), 1e-5
        )
        assert version.promised.log_loss == remote.get_version(logged).training.scores.log_loss
    remote.delete_version(logged, 1)
    assert [each.version for each in remote.monitor(logged).accuracy.versions] == [2]


@pytest.mark.parametrize(
    ("days", "expected"),
    [([0, 0, 2], [("01-07", 2), ("01-09", 1)]), ([0, 5, 6, 40], [("01-06", 2), ("01-13", 1), ("02-10", 1)])],
)
def test_periods_are_days_or_else_weeks_from_monday(store, monkeypatch, days, expected):
    buffer, tuesday = LogBuffer(store), datetime(2025, 1, 7, 23, tzinfo=UTC).timestamp()
    for number, day in enumerate(days):
        monkeypatch.setattr(time, "time", lambda day=day: tuesday + day * 86400)
        answer(store, buffer, [number])
    buffer.flush()
    (version,) = live_accuracy(
        LabelledLog(store, "churn"), [1], lambda _: VersionCache(store).get("churn")
    ).versions
    assert [
        (f"{each.start_time.ToDatetime():%m-%d}", each.predictions) for each in version.periods
    ] == expected


def test_open_inference_is_logged_and_unwatched_calls_are_not(remote, stub, channel, logged):
    table = columns_of(cases(12)[0]) | {"id": [2**62 + number for number in range(12)]}
    Protocol(channel).infer(logged, tensors(table))
    with pytest.raises(grpc.RpcError, match="must be a probability"):
        Protocol(channel).infer(logged, tensors(table), parameters={"threshold": {"int64_param": 50}})
    request = ClassifyRequest(network=logged, options={"unwatched": True})
    request.inputs.rows.add().struct_value.update({"id": 1, "plan": "pro", "age": 40})
    stub.Classify(request)
    assert [int(entry["id"]) for entry in exported(remote, logged)] == table["id"]


def test_a_model_of_a_bare_matrix_keeps_its_inputs_through_a_logged_training(remote, name):
    matrix = np.random.default_rng(0).normal(size=(100, 3))
    remote.train(name, matrix, {"y": matrix[:, 0]}, **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.predict(name, {"": matrix, "id": np.arange(100)})
    remote.record_outcomes(name, {"id": np.arange(100), "y": matrix[:, 0]})
    result = remote.train(name, logged=True)
    assert result.live and roles(result.details) == {"": "input", "y": "target", "id": "unused"}
    assert remote.predict(name, matrix).shape == (100, 1)


def test_vectors_and_several_targets_go_round_the_loop(remote, name):
    vectors = np.random.default_rng(0).normal(size=(80, 3))
    targets = {"red": vectors[:, 0] > 0, "big": np.where(vectors[:, 1] > 0, "yes", "no")}
    remote.train(name, {"v": vectors, **targets}, target=list(targets), **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.predict(name, {"id": np.arange(80), "v": vectors})
    assert remote.record_outcomes(name, {"id": np.arange(80), **targets}).matched == 80
    expected = remote.evaluate(name, {"v": vectors, **targets})
    assert remote.evaluate(name, logged=True) == expected
    assert remote.monitor(name).accuracy.versions[0].scores.log_loss == pytest.approx(expected.log_loss)


@pytest.mark.slow
def test_a_long_file_is_logged_whole_and_replicas_share_the_log(new_shared, model, tmp_path):
    shared, (rows, truth) = new_shared(), cases(60_000)
    with replica(tmp_path / "a", shared) as first, Client(first.address) as client:
        name = logging(client, model)
        assert client.record_outcomes(name, truth).unknown == 60_000
        with replica(tmp_path / "b", shared) as second, Client(second.address) as other:
            outputs = other.predict(name, as_csv([row | {"note": "x" * 300} for row in rows]))
            wait_for(lambda: client.get_network(name).log.predictions == 60_000)
        entries = exported(client, name)
        assert [(entry["id"], entry["churned"]) for entry in entries] == [
            tuple(each.values()) for each in truth
        ]
        assert np.allclose([float(entry["logged_outputs"].split()[0]) for entry in entries], outputs[:, 0])
        client.delete_network(name)
