"""What the predict-only token cannot do: read stored rows, or take the admin's room."""

import threading

import grpc
import pytest

from neurond import AccessError, Client
from neurond.protocol.server_options import ServerOptions
from neurond.v1 import service_pb2 as pb
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond_server.app.server import Server
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import OwnTokens
from support.operations import X, constant, plain_channel, status_of
from support.servers import wait_for

TOKENS = OwnTokens(admin="a" * 16, predict="p" * 16)
PREDICT_ONLY = [("authorization", f"Bearer {TOKENS.predict}")]
STREAMS = 40  # more than the threads that are spare


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "streams", STREAMS)
    server = Server(ServerOptions(home=tmp_path / "store", workers=0), tokens=TOKENS)
    server.address = f"127.0.0.1:{server.grpc.listen('127.0.0.1:0')}"
    server.start()
    yield server
    server.stop()


@pytest.fixture
def admin(server):
    with Client(server.address, token=TOKENS.admin) as client:
        constant(client, "net", 7)
        yield client


@pytest.fixture
def stub(server):
    with plain_channel(server.address) as channel:
        yield NetworkServiceStub(channel)


def test_no_call_reads_a_stored_dataset(server, admin, stub):
    dataset = admin.upload(X)
    assert (admin.predict("net", dataset) == 7).all()
    with Client(server.address, token=TOKENS.predict) as client:
        assert (client.predict("net", X) == 7).all()
        with pytest.raises(AccessError, match="stored datasets"):
            client.predict("net", dataset)

    def stream(*requests):
        return lambda: list(stub.PredictStream(iter(requests), metadata=PREDICT_ONLY))

    stored = {"network": "net", "inputs": {"dataset": dataset.id}}
    for call in (
        lambda: stub.Predict(pb.PredictRequest(**stored), metadata=PREDICT_ONLY),
        lambda: stub.Classify(pb.ClassifyRequest(**stored), metadata=PREDICT_ONLY),
        stream(pb.PredictStreamRequest(**stored, keep=["a"])),
        stream(pb.PredictStreamRequest(network="net", keep=["a"]), pb.PredictStreamRequest(**stored)),
    ):
        assert status_of(call) == "PERMISSION_DENIED"


def test_idle_streams_leave_the_admin_as_many_again(server, admin, stub, tmp_path):
    released = threading.Event()
    try:
        idle = [stub.PredictStream(iter(released.wait, True), metadata=PREDICT_ONLY) for _ in range(STREAMS)]
        wait_for(lambda: len(server.policy.streams) == STREAMS)
        with pytest.raises(grpc.RpcError, match=f"streams={STREAMS}"):
            next(stub.PredictStream(iter([]), metadata=PREDICT_ONLY))

        as_admin = [("authorization", f"Bearer {TOKENS.admin}")]
        idle += [stub.PredictStream(iter(released.wait, True), metadata=as_admin) for _ in range(STREAMS - 4)]
        wait_for(lambda: len(server.policy.streams) == len(idle))
        assert admin.upload(X).id
        admin.save("net", tmp_path / "model")
        assert (tmp_path / "model").stat().st_size and not any(call.done() for call in idle)
    finally:
        released.set()
