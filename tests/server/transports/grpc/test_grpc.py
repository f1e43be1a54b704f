"""gRPC's known traps. The harness covers streams that hold threads, and test_resuming covers stopping."""

import re
import socket
import tomllib
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from neurond import InvalidInputError
from neurond._transport import connection as _connection
from neurond.protocol.addresses import split_address
from neurond.protocol.server_options import ServerOptions
from neurond.v1 import service_pb2 as pb
from neurond.v1 import service_pb2_grpc
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond_server.app.server import Server
from neurond_server.transports.grpc import server
from support import servers
from support.operations import ROOT, X, endless_job, neurond, plain_channel, workers
from support.servers import wait_for


def test_data_and_models_over_4_mib_cross_in_both_directions(remote, stub, name, tmp_path):
    remote.create_network(name, "1536,1000")
    remote.reset(name)
    assert remote.predict(name, np.ones((1000, 1536), np.float32)).shape == (1000, 1000)
    chunks = [
        reply.chunk for reply in stub.Save(pb.SaveRequest(network=name))
    ]  # within a default client's limit
    assert sum(map(len, chunks)) > 4 << 20
    assert stub.Load(iter([pb.LoadRequest(network=name, chunk=b"".join(chunks))])).publication.live


def test_a_second_server_cannot_share_the_port(tight, tmp_path):
    second = neurond("serve", "--listen", tight.address, "--home", tmp_path)
    assert second.returncode == 1 and "in use" in second.stderr


@pytest.mark.slow
def test_a_quiet_stream_has_heartbeats_and_its_client_may_ping(monkeypatch, tmp_path):
    options = dict(server._options(1, 100))
    shortest = options["grpc.http2.min_ping_interval_without_data_ms"]
    assert shortest < dict(_connection._OPTIONS)["grpc.keepalive_time_ms"]

    # The same, at ten times the speed. A server drops a client at its third early ping.
    options["grpc.http2.min_ping_interval_without_data_ms"] = shortest // 10
    monkeypatch.setattr(server, "_options", lambda *_: list(options.items()))
    idle = Server(ServerOptions(home=tmp_path, workers=0))
    address = f"127.0.0.1:{idle.grpc.listen('127.0.0.1:0')}"
    idle.start()
    pinging = ("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)
    with plain_channel(address, *pinging) as channel:
        replies = NetworkServiceStub(channel).Train(pb.TrainRequest(network="net", inputs={"file": b"a\n1"}))
        try:
            assert [reply.HasField("event") for reply in islice(replies, 2)] == [False, False]
        finally:
            idle.stop()


def is_greeted(caller):
    """Whether the server sends its settings, rather than hanging up."""
    with suppress(ConnectionResetError):
        return bool(caller.recv(1))
    return False


@pytest.fixture
def bounded(monkeypatch, tmp_path):
    """Starts a server with other bounds, and gives a function that connects to it."""

    def start(**bounds):
        for name, value in bounds.items():
            monkeypatch.setattr(server, name, value)
        started = Server(ServerOptions(home=tmp_path, workers=0))
        port = started.grpc.listen("127.0.0.1:0")
        started.start(), stack.callback(started.stop)
        return lambda: stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))

    with ExitStack() as stack:
        yield start


def test_connections_beyond_the_limit_are_refused_until_one_closes(bounded, monkeypatch):
    monkeypatch.setattr(server.CONNECTIONS, "grpc", 3)
    connect = bounded(_HANDSHAKE_MS=600_000)
    for _ in range(3):
        last = connect()
        assert is_greeted(last)
    assert not is_greeted(connect())
    last.close()
    wait_for(lambda: is_greeted(connect()))


@pytest.mark.slow
def test_a_low_soft_limit_on_files_turns_no_caller_away(tmp_path, monkeypatch):
    monkeypatch.setattr(
        servers, "NEUROND", ["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh", *servers.NEUROND]
    )
    with servers.Daemon(tmp_path / "home") as daemon, ExitStack() as stack:
        address = split_address(daemon.address)
        assert all(is_greeted(stack.enter_context(socket.create_connection(address, 60))) for _ in range(300))


@pytest.mark.parametrize("bound", ["_HANDSHAKE_MS", pytest.param("_IDLE_MS", marks=pytest.mark.slow)])
def test_a_connection_that_makes_no_call_is_closed(bounded, bound):
    caller = bounded(**{"_HANDSHAKE_MS": 600_000, bound: 100})()
    if bound == "_IDLE_MS":
        caller.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
        caller.sendall(bytes([0, 0, 0, 4, 1, 0, 0, 0, 0]))  # empty settings, and then an acknowledgement
    wait_for(lambda: not caller.recv(1000))


def test_workers_are_started_fresh_and_not_forked(tight, caller):
    job = endless_job(caller)
    next(iter(job))
    assert tight.events("job started")[-1]["worker"] in [each.pid for each in workers(tight.home)]


def test_a_long_error_reaches_a_default_client(remote, name):
    rows = {f"{'é' * 2000}{number}": X[:, 0] + number for number in range(30)}
    with pytest.raises(InvalidInputError, match="target") as caught:
        remote.train(name, rows, target="é" * 20_000)
    assert len(str(caught.value).encode()) < 2000


def test_a_proxy_does_not_capture_loopback(tight, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = dict.fromkeys(
            ["http_proxy", "https_proxy", "grpc_proxy"], f"http://127.0.0.1:{deaf.getsockname()[1]}"
        )
        for where in ({"NEUROND_SERVER": tight.address}, {"NEUROND_HOME": tmp_path}):
            assert neurond("ls", **where, **proxy, no_proxy="").returncode == 0


def test_the_declared_floors_are_those_of_the_stubs():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    protobuf = re.search(r"Protobuf Python Version: (\S+)", Path(pb.__file__).read_text())[1]
    assert {f"grpcio>={service_pb2_grpc.GRPC_GENERATED_VERSION}", f"protobuf>={protobuf}"} <= set(needs)
