"""The RPCs behind the console: previews, inputs, drift over time, frames of a plane, and signing in."""

import time
from contextlib import ExitStack
from unittest.mock import Mock

import grpc
import numpy as np
import pytest

from neurond import AccessError, Client, InvalidInputError, PreconditionError
from neurond.protocol import wire
from neurond.protocol.addresses import console_link
from neurond.protocol.server_options import ServerOptions
from neurond.v1 import service_pb2 as pb
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond_server.app.server import Server
from neurond_server.common.errors import ServiceError
from neurond_server.service import signing_in
from neurond_server.service.access import OwnTokens
from support.operations import plain_channel
from support.samples import BITS, TINY, XOR, as_csv, constant, customers
from support.servers import wait_for

ORDERS = as_csv(
    [
        {"id": f"A{n:05}", "zip": 90210 + n % 7, "day": f"2024-01-{1 + n % 28:02}", "flat": 1, "sum": n * 1.5}
        for n in range(200)
    ]
)


def described(columns):
    return [(each.name, each.kind, each.role) for each in columns]


def test_a_preview_reads_columns_as_training_then_does(remote, name):
    asked = {"target": "sum", "columns": {"zip": "category"}}
    preview = remote.preview(ORDERS, **asked)
    assert described(preview.columns) == described(
        remote.train(name, ORDERS, **asked, **TINY).details.columns
    )
    assert (preview.rows, preview.partial, preview.task) == (200, False, "regression")
    assert preview.columns[0].examples == ["A00000", "A00001", "A00002", "A00003"]
    assert [each.role for each in preview.columns] == ["unused", "input", "input", "unused", "target"]
    assert [remote.preview(ORDERS, network=each).columns[1].kind for each in (name, "new")] == [
        "category",
        "number",
    ]
    with pytest.raises(InvalidInputError, match="id"):
        remote.preview(ORDERS, columns={"id": "number"})

    zip_code, day = remote.describe_inputs(name)
    assert sorted(zip_code.levels) == [str(90210 + n) for n in range(7)]
    assert day.bounds[0] <= "2024-01-01" < day.typical < "2024-01-28" <= day.bounds[1]
    assert remote.predict(name, [{"zip": zip_code.typical, "day": day.typical}]).shape == (1, 1)


@pytest.mark.slow
def test_a_preview_reads_only_the_start_of_a_long_table(remote):
    preview = remote.preview(b"a,b,c,d\n" + b"1000000.1,2000000.2,3000000.3,4000000.4\n" * 400_000)
    assert preview.partial and 50_000 <= preview.rows < 400_000


def test_drift_is_listed_by_period(remote, name):
    remote.train(name, customers(600), target="churned", **TINY)
    assert not remote.list_drift(name)
    remote.classify(name, [row | {"age": row["age"] + 40} for row in customers(2000, seed=1)])
    (period,) = remote.list_drift(name)
    (drifted,) = [each for each in remote.monitor(name).columns if each.drifted]
    assert (period.rows, period.hours, period.columns) == (2000, 1, {"age": drifted.size})


def test_frames_show_what_the_network_answers_and_are_sent_only_if_asked_for(remote, stub, name):
    remote.create_network(name, "2,4:tanh,1:sigmoid")
    job_id = remote.train(name, BITS, XOR, epochs=400, learning_rate=0.05, report_epochs=1).job_id

    def events(**asked):
        return [each.event for each in stub.WatchJob(pb.WatchJobRequest(job_id=job_id, **asked))]

    assert not any(each.HasField("plane") for each in events())
    frames = [each.plane for each in events(planes=True, so_far=True) if each.HasField("plane")]
    assert 20 < len(frames) < 100 and (frames[0].epoch, frames[-1].epoch) == (1, 400)
    assert sorted(wire.unpack(frames[0].points).tolist()) == [[*x, y] for x, y in zip(BITS, XOR, strict=True)]
    last = wire.unpack(frames[-1].classes)
    xs, ys = np.linspace(*wire.unpack(frames[-1].corners), len(last)).T
    grid = np.array([[x, y] for y in ys for x in xs])
    assert remote.classify(name, grid).indices.tolist() == last.ravel().tolist()
    assert wire.unpack(frames[-1].neurons).tolist() == np.column_stack(remote.get_weights(name)[0]).tolist()


def test_links():
    assert console_link("http://0.0.0.0:80", "c", "db.example") == "http://db.example:80/#code=c"
    assert console_link("https://[::]:1", "c", "[::]") == "https://127.0.0.1:1/#code=c"
    assert console_link("https://example.com/models/", "") == "https://example.com/models/"


def test_local_mode_has_no_console(local):
    with pytest.raises(PreconditionError, match="--http"):
        local.console_link()


class Replica:
    def __init__(self, stack, home, admin="a" * 16, **urls):
        self.server = Server(ServerOptions(home=home, workers=0, **urls), tokens=OwnTokens(admin, "p" * 16))
        self.address, self._stack = f"127.0.0.1:{self.server.grpc.listen('127.0.0.1:0')}", stack
        self.server.start()
        stack.callback(self.server.stop)
        self.service, self.admin = self.server.service, self.client(admin)

    def client(self, secret):
        return self._stack.enter_context(Client(self.address, token=secret))


def code_for(client):
    return client.console_link("http://127.0.0.1:1").partition("#code=")[2]


def is_refused(client):
    try:
        client.list_networks()
    except AccessError:
        return True
    return False


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.slow
def test_a_session_works_on_any_replica_and_is_no_wider_than_its_token(stack, tmp_path):
    one, two = Replica(stack, tmp_path), Replica(stack, tmp_path)
    constant(one.admin, "a-net", 1), constant(one.admin, "b-net", 1)
    job = one.admin.start_training("a-net", [[1]], [1])
    code = code_for(one.client(one.admin.create_token("team", role="read", networks="a-*").secret))
    assert is_refused(two.client(code))
    secret = two.service.open_session(code)
    with pytest.raises(ServiceError, match="has been used"):
        one.service.open_session(code)
    with pytest.raises(ServiceError, match="has been used"):
        one.service.open_session(secret)
    session = one.client(secret)
    assert [each.name for each in session.list_networks()] == ["a-net"]
    with pytest.raises(AccessError, match="role read"):
        session.promote("a-net@1")
    with pytest.raises(AccessError, match="cannot make links"):
        code_for(session)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("catalogue*"))
    assert b"team" in stored and secret.encode() not in stored and code.encode() not in stored

    stub = NetworkServiceStub(stack.enter_context(plain_channel(one.address)))
    watching = stub.WatchJob(
        pb.WatchJobRequest(job_id=job.id), metadata=[("authorization", f"Bearer {secret}")]
    )
    wait_for(lambda: len(one.server.policy.streams) >= 2)  # with that of the training
    two.admin.revoke_token("team")
    with pytest.raises(grpc.RpcError):
        list(watching)
    assert is_refused(session)


@pytest.mark.slow
def test_the_admins_session_cannot_administer_and_ends_in_three_ways(
    stack, tmp_path, monkeypatch, new_shared
):
    shared = new_shared()
    urls = {"database": shared.database, "blobs": shared.blobs}
    one, rotated = Replica(stack, tmp_path / "1", **urls), Replica(stack, tmp_path / "2", "b" * 16, **urls)
    secret, other = (one.service.open_session(code_for(one.admin)) for _ in range(2))
    constant(one.client(secret), "net", 1)
    with pytest.raises(AccessError, match="needs the role admin"):
        one.client(secret).create_token("lasting", role="read", networks="*")
    assert is_refused(rotated.client(secret))
    one.service.close_session(secret)
    assert is_refused(one.client(secret)) and not is_refused(one.client(other))

    later = time.time() + signing_in.SESSION_SECONDS + 1
    with monkeypatch.context() as patch:
        patch.setattr("neurond_server.service.access.time", Mock(wraps=time, time=lambda: later))
        assert is_refused(one.client(other))
    monkeypatch.setattr(signing_in, "CODE_SECONDS", -1)
    with pytest.raises(ServiceError, match="has expired"):
        one.service.open_session(code_for(one.admin))
