"""A server's own processes can share its ports, and no other program can."""

import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from neurond.protocol.server_options import ServerOptions
from neurond_server.app import ports
from neurond_server.app.reservations import Reservations
from nn_core import InputError
from support.servers import can_join, grpc_sharing

EVERY = ["127.0.0.1", "[::1]", "0.0.0.0", "[::]"]


def listening(stack, option, address, reservations=None):
    """Bind an address as a server's process does, and return it with its port."""
    server = SimpleNamespace(shares_ports=True, service=SimpleNamespace())
    server.grpc = SimpleNamespace(listen=lambda address, _: stack.enter_context(grpc_sharing(address)))
    server.listen_for_http = lambda sockets, _: [*map(stack.enter_context, sockets)]
    listen = ports.listen_for_http if option == "http" else ports.listen_for_grpc
    return getattr(listen(server, ServerOptions(**{option: address}), None, reservations), option)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("option", ["listen", "http"])
@pytest.mark.parametrize(
    ("host", "others"),
    [("127.0.0.1", ["127.0.0.1", "0.0.0.0"]), ("localhost", EVERY), ("0.0.0.0", EVERY), ("[::]", EVERY)],
)
def test_only_its_own_processes_can_join_a_port(stack, option, host, others):
    if others is EVERY and not ports._is_own("::1"):
        pytest.skip("needs IPv6")
    reservations = stack.enter_context(closing(Reservations()))
    address = listening(stack, option, f"{host}:0", reservations)
    port = int(address.rpartition(":")[2])
    for _ in range(3):
        assert [each for each in others if can_join(f"{each}:{port}")] == []
        stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        with reservations.lifted():
            assert listening(stack, option, address) == address


@pytest.mark.parametrize("option", ["listen", "http"])
def test_a_port_that_another_program_would_share_is_refused(stack, option):
    port = stack.enter_context(grpc_sharing("127.0.0.1:0"))
    for host in ("127.0.0.1", "localhost", "0.0.0.0"):
        with pytest.raises(InputError, match="it is in use"):
            listening(stack, option, f"{host}:{port}", Reservations())


def test_a_port_that_needs_privileges_is_not_said_to_be_in_use():
    if int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) <= 1:
        pytest.skip("every account may bind every port")
    program = """
import os
from neurond_server.app.ports import bind, bound_socket
os.getuid() or os.setuid(65534)
bind("http", "127.0.0.1:1", lambda _: bound_socket("127.0.0.1", 1))
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "this account may not" in said.splitlines()[-1]
