"""How the log is buffered, written, shared, expired and deleted."""

import time

import numpy as np
import pytest

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond.v1.monitoring_pb2 import MonitorRequest
from neurond_server.app.server import Server
from neurond_server.prediction import log_buffer
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.rows.labelled_log import LabelledLog
from neurond_server.rows.segments import Packed
from support.logs import answer, cases, exported, log_files, logging
from support.replicas import replica
from support.samples import as_csv
from support.servers import wait_for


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
