"""Writes that are repeated, abandoned, or meet a full disk."""

import queue

import numpy as np
import pytest

from faults import damage
from neurond import Client, InvalidInputError, LimitError
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from support.operations import LAYERS, X, Y, constant, endless_job
from support.servers import Daemon, wait_for


def blobs(daemon):
    return set((daemon.home / "blobs").iterdir())


def test_a_repeated_request_acts_once_and_gets_the_same_reply(caller, wire, tmp_path):
    stub = NetworkServiceStub(wire)

    def twice(call, request):
        assert call(request) == call(request)

    twice(stub.CreateNetwork, pb.CreateNetworkRequest(name="net", layers="4,1", request_id="1"))
    twice(stub.ResetNetwork, pb.ResetNetworkRequest(network="net", request_id="2"))
    caller.save("net", file := tmp_path / "model")
    load = pb.LoadRequest(network="net", chunk=file.read_bytes(), request_id="3")
    twice(lambda request: stub.Load(iter([request])), load)
    first, again = (caller.train("net", X, Y, epochs=1, request_id="4") for _ in range(2))
    assert first == again and first.version == 3
    twice(stub.RollbackAlias, pb.RollbackAliasRequest(network="net", request_id="5"))
    network = caller.get_network("net")
    assert (network.version_count, network.aliases) == (3, {"live": 2})

    caller.create_network("other", "2,1", weights=[([[1, 1]], [0])])
    caller.save("other", file)
    assert not caller.load("net", file).live  # so there is a version to prune
    twice(stub.PruneVersions, pb.PruneVersionsRequest(network="net", keep=0, request_id="7"))
    twice(stub.DeleteJob, pb.DeleteJobRequest(job_id=caller.list_jobs("net")[0].id, request_id="8"))
    dataset = stub.UploadDataset(iter([pb.UploadDatasetRequest(table=Table(file=b"a\n1"))])).dataset
    twice(stub.DeleteDataset, pb.DeleteDatasetRequest(id=dataset.id, request_id="9"))

    stub.DeleteNetwork(delete := pb.DeleteNetworkRequest(network="net", request_id="6"))
    constant(caller, "net")
    stub.DeleteNetwork(delete)
    assert caller.get_network("net"), "a late retry deleted a namesake"


def test_an_abandoned_upload_leaves_nothing(tight, caller, wire):
    before, datasets = blobs(tight), caller.list_datasets()
    for number in range(20):  # gRPC reports a broken stream in more than one way
        requests = queue.SimpleQueue()
        requests.put(pb.UploadDatasetRequest(table=Table(file=b"%d\n" % number * 10_000)))
        call = NetworkServiceStub(wire).UploadDataset.future(iter(requests.get, None))
        wait_for(lambda: any(path.stat().st_size for path in blobs(tight) - before))
        call.cancel()
        requests.put(None)
        wait_for(lambda: blobs(tight) <= before)
    assert caller.list_datasets() == datasets


def test_pruning_and_deleting_free_the_disk(tight, caller):
    before = blobs(tight)
    constant(caller, "net")
    caller.save("net", file := tight.home.parent / "four")
    caller.create_network("other", "2,1", weights=[([[1, 1]], [0])])
    assert not any(caller.load("other", file).live for _ in range(4))
    assert caller.prune("other", keep=1) == [2, 3, 4]
    assert len(blobs(tight) - before) == 3
    caller.delete_network("net"), caller.delete_network("other")
    assert blobs(tight) <= before


@pytest.fixture
def small_disk(tmp_path):
    with damage.small_disk(tmp_path / "disk") as disk:
        yield disk or pytest.skip("cannot mount a small disk")


def test_a_full_disk_is_an_error_that_harms_nothing(small_disk, tmp_path):
    (home := tmp_path / "store").symlink_to(small_disk)  # the log stays off it
    with Daemon(home, "--checkpoint-seconds", 0.05) as daemon, Client(daemon.address) as client:
        client.create_network("net", LAYERS)
        client.reset("net")
        client.save("net", file := small_disk / "model")
        whole, answers, job = file.read_bytes(), client.predict("net", X), endless_job(client)
        next(iter(job))

        with damage.filled(small_disk):
            for write in (lambda: client.upload(np.ones((10**5, 4))), lambda: client.load("net", file)):
                with pytest.raises(LimitError, match="disk is full"):
                    write()
            with pytest.raises(InvalidInputError, match="No space"):
                client.save("net", file)
            wait_for(lambda: daemon.events("could not save a checkpoint"))
            assert file.read_bytes() == whole and np.array_equal(client.predict("net", X), answers)
        assert client.load("net", file).version == 2
        job.cancel()
        assert job.result().version == 1
        assert len(daemon.events("job started")) == 1, "the job did not ride it out"
