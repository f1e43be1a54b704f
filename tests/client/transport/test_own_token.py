"""A server is closed by default, and its owner's clients find its token in the store's folder."""

import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from neurond import AccessError, Client, UnavailableError
from neurond.protocol.server_records import recorded
from support.operations import neurond
from support.servers import Daemon

ADMIN, PREDICT = "a" * 16, "p" * 16


@contextmanager
def listener(address):
    """Stands for whoever holds a port. Yields that port, and each call's authorization header."""
    heard = []

    def answer(_, context):
        heard.append(dict(context.invocation_metadata()).get("authorization"))
        return b""

    methods = {"ListNetworks": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("neurond.v1.NetworkService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield port, heard
    finally:
        server.stop(0).wait()


def ask(address, **options):
    with Client(address, **options) as client:
        return client.list_networks()


def test_only_the_owner_gets_in(closed_server, tmp_path):
    address, home = closed_server.address, closed_server.home
    assert neurond("ls", "--server", address, NEUROND_HOME=home).returncode == 0
    assert neurond("health", "--server", address, NEUROND_HOME=tmp_path).stdout == "serving\n"
    with pytest.raises(AccessError, match="needs a token"):
        ask(address, home=tmp_path)
    with pytest.raises(AccessError, match="is wrong"):
        ask(address, home=home, token="one that is given wins")
    (record,) = (home / "servers").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (record.parent, record)] == [0o700, 0o600]


@pytest.mark.parametrize(
    ("listening", "asked", "sent"),
    [
        ("127.0.0.1:{port}", "127.0.0.1", True),
        ("127.0.0.1:{port}", "localhost", True),
        ("127.0.0.1:{port}", "dns:///localhost", True),
        ("localhost:{port}", "127.0.0.1", True),
        ("0.0.0.0:{port}", "localhost", True),
        ("[::]:{port}", "[::1]", True),
        ("127.0.0.2:{port}", "127.0.0.1", False),
        ("127.0.0.2:{port}", "localhost", False),
        ("[::1]:{port}", "127.0.0.1", False),
        ("127.0.0.1:1", "127.0.0.1", False),
    ],
)
def test_the_token_goes_only_to_the_recorded_address(tmp_path, listening, asked, sent):
    with (
        listener("127.0.0.1:0") as (port, heard),
        recorded(tmp_path, listening.format(port=port), {"admin": ADMIN}),
    ):
        ask(f"{asked}:{port}", home=tmp_path)
    assert heard == [f"Bearer {ADMIN}" if sent else None]


def test_localhosts_other_address_hears_nothing(closed_server):
    port = closed_server.address.rpartition(":")[2]
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    with listener(f"[::1]:{port}") as (_, heard):
        ask(f"localhost:{port}", home=closed_server.home)
    assert heard == []


def test_a_list_of_servers_is_followed_as_they_come_and_go(tmp_path):
    with ExitStack() as stack:
        (one, first), (other, second) = (stack.enter_context(listener("127.0.0.1:0")) for _ in range(2))
        client = stack.enter_context(Client(f"ipv4:127.0.0.1:{one},127.0.0.1:{other}", home=tmp_path))
        stack.enter_context(recorded(tmp_path, f"127.0.0.1:{one}", {"admin": ADMIN}))
        with recorded(tmp_path, f"127.0.0.1:{other}", {"admin": ADMIN}):
            assert any(client.list_networks() or (first and second) for _ in range(5000))
        assert {*first, *second} == {f"Bearer {ADMIN}"}
        second.clear()
        for _ in range(10):
            client.list_networks()
        assert second == []


@pytest.mark.slow
def test_a_client_follows_its_server_from_before_its_start_to_after_its_death(tmp_path):
    home = tmp_path / "store"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    with Client(address, home=home) as client:
        with pytest.raises(UnavailableError):
            client.list_networks()
        with Daemon(home, listen=f"localhost:{port}", closed=True) as first:
            assert client.list_networks() == []
            first.stop(signal.SIGKILL)

        with listener(address) as (_, heard), pytest.MonkeyPatch.context() as patch:
            patch.setattr(client._connection, "retry_seconds", 0.3)
            with pytest.raises(UnavailableError, match="has stopped"):
                client.list_networks()
            ask(address, home=home)
        assert heard == [None]

        with Daemon(home, "--admin-token", ADMIN, listen=address):
            assert client.list_networks() == []
            assert neurond("token", NEUROND_HOME=home, NEUROND_ADMIN_TOKEN="another").stdout == f"{ADMIN}\n"
    assert not any((home / "servers").iterdir())


def test_neurond_token_asks_which_server_if_they_differ(tmp_path):
    with (
        recorded(tmp_path, "127.0.0.1:1", {"admin": ADMIN, "predict": PREDICT}),
        recorded(tmp_path, "0.0.0.0:2", {"admin": "other", "predict": PREDICT}),
    ):
        assert "name one of 0.0.0.0:2, 127.0.0.1:1" in neurond("token", "--home", tmp_path).stderr
        assert neurond("token", "--home", tmp_path, "--server", "localhost:2").stdout == "other\n"
        assert neurond("token", "--home", tmp_path, "--predict").stdout == f"{PREDICT}\n"
