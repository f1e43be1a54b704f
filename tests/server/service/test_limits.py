"""Each limit of the `tight` server refuses clearly, and before memory is spent."""

import gzip
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import pytest

import nn_core
from neurond import LimitError
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from support.operations import X, Y, constant, endless_job, metrics, status_of, workers
from support.servers import wait_for


@contextmanager
def frugal(*processes):
    """No process's peak memory rises by 100 MiB, where carrying the request out would take far more."""

    def peak(process):
        return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10

    before = {each: peak(each) for each in processes if Path("/proc/self/status").exists()}
    yield
    assert all(peak(process) < mib + 100 for process, mib in before.items())


def refused(limit):
    return pytest.raises(LimitError, match=f"{limit}=")


@pytest.mark.parametrize(("layers", "limit"), [("9000,9000,1", "parameters"), ("1,1,1,1,1,1", "layers")])
def test_a_network_too_large_to_create(tight, caller, layers, limit):
    with frugal(tight.process), refused(limit):
        caller.create_network("net", layers)


def test_a_network_too_large_to_load(caller, tmp_path):
    nn_core.save(nn_core.create("300,300,1"), tmp_path / "model")
    with refused("parameters"):
        caller.load("net", tmp_path / "model")


@pytest.mark.parametrize(
    ("limit", "inputs", "targets", "settings"),
    [
        ("classes", X, [f"class {row % 6}" for row in range(len(X))], {"hidden": [2], "members": 1}),
        ("columns", {f"c{number}": X[:, 0] + number for number in range(21)}, Y, {}),
        ("parameters", X, Y, {"hidden": [7000, 7000], "members": 1}),
        ("job_memory_mib", X, Y, {"hidden": [7000], "members": 1, "embeddings": False, "batch_size": 256}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_training_too_large(tight, caller, limit, inputs, targets, settings):
    caller.train("warm", X, Y, hidden=[2], members=1, epochs=1)
    with frugal(tight.process, *workers(tight.home)), refused(limit):
        caller.train("net", inputs, targets, **settings)


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_message_too_large(tight, caller, wire, compression):
    stub, table = NetworkServiceStub(wire), Table(file=bytes(150 << 20))
    pieces = [pb.UploadDatasetRequest(table=each) for each in (Table(file=b"a,b\n1,2\n"), table)]
    datasets = caller.list_datasets()
    with frugal(tight.process):
        for call, request in (
            (stub.Predict, pb.PredictRequest(inputs=table)),
            (stub.UploadDataset, iter(pieces)),
        ):
            assert status_of(partial(call, request, compression=compression)) == "RESOURCE_EXHAUSTED"
    assert caller.list_datasets() == datasets


def test_an_upload_too_large(wire):
    pieces = [pb.UploadDatasetRequest(table=Table(file=bytes(1 << 19)))] * 1000
    with pytest.raises(grpc.RpcError, match="upload_mib=4"):
        NetworkServiceStub(wire).UploadDataset(iter(pieces))


def test_an_upload_too_large_after_decompression(tight, caller, tmp_path):
    (bomb := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"1,2,3,4\n" * 2**17) * 400)
    constant(caller, "net")
    (small := tmp_path / "row.csv").write_text("1,2,3,4\n")
    caller.predict("net", small)  # loads the libraries that read files
    with frugal(tight.process), refused("upload_mib"):
        caller.predict("net", bomb)


def test_many_trains_meet_a_bounded_queue_and_predict_goes_on(tight, caller):
    constant(caller, "served", 3)
    next(iter(running := endless_job(caller)))
    waiting = [endless_job(caller, name) for name in "ab"]
    with refused("queued_jobs"):
        endless_job(caller, "c")
    assert caller.predict("served", X[:1]) == 3
    assert (metrics(tight)["neurond_jobs_queued"], metrics(tight)["neurond_jobs_running"]) == (2, 1)
    waiting[0].cancel()
    assert endless_job(caller, "d").id != running.id


def test_open_streams_are_bounded_and_single_calls_go_on(tight, caller, wire):
    constant(caller, "served", 3)
    job = endless_job(caller)
    wait_for(lambda: metrics(tight)["neurond_open_streams"] == 1)
    watch = partial(NetworkServiceStub(wire).WatchJob, pb.WatchJobRequest(job_id=job.id))
    streams = [watch() for _ in range(7)]
    wait_for(lambda: metrics(tight)["neurond_open_streams"] == 8)
    with pytest.raises(grpc.RpcError, match="streams=8"):
        next(watch())
    assert caller.predict("served", X[:1]) == 3
    for stream in streams:
        stream.cancel()
    wait_for(lambda: metrics(tight)["neurond_open_streams"] == 1)


@pytest.mark.parametrize("method", ["neurond.v1.NetworkService/Predict", "grpc.health.v1.Health/Check"])
def test_calls_that_send_nothing_cannot_take_every_thread(caller, wire, method):
    constant(caller, "served", 3)
    released = threading.Event()
    stalled = [wire.stream_unary(f"/{method}").future(iter(released.wait, True)) for _ in range(44)]
    try:
        wait_for(lambda: sum(call.done() for call in stalled) >= 16, 20)  # 8 streams and 32 spare threads
        assert caller.predict("served", X[:1]) == 3 and caller.list_networks()
        assert sum(not call.done() for call in stalled) >= 24, "those that there is room for may wait"
    finally:
        released.set()


def test_a_small_file_of_empty_vectors_cannot_ask_for_much(caller, wire):
    caller.train("net", {"e": np.tile(X, 30)}, Y, hidden=[2], members=1, epochs=1, embeddings=False)
    nulls = Table(file=b'{"e":null}\n' * 10_000)
    with pytest.raises(grpc.RpcError, match="too many values"):
        NetworkServiceStub(wire).Predict(pb.PredictRequest(network="net", inputs=nulls))


def test_the_cache_of_models_is_bounded(tight, caller):
    for number in range(20):
        constant(caller, f"n{number}", number)
    loads = metrics(tight)["neurond_cache_loads"]
    for number in [*range(20), 0]:
        assert np.all(caller.predict(f"n{number}", X[:1]) == number)
    assert 0 < metrics(tight)["neurond_cache_bytes"] <= 2**20
    assert metrics(tight)["neurond_cache_loads"] == loads + 21  # the first was dropped, and came back
