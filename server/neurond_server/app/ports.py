"""Binding a server's ports, which its own processes may share, and no other server."""

import errno
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import grpc

from neurond.protocol.addresses import DEFAULT_ADDRESS, DEFAULT_HTTP_PORT, split_address
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.server import Server
from neurond_server.app.tls import Tls
from nn_core import InputError

OFF = "off"


def listen_for_grpc(server: Server, options: ServerOptions, tls: Tls | None) -> ServerOptions:
    """Returns the options with the port that was bound."""

    def listen(address: str) -> int:
        with _claiming(server, address):
            return _bind_grpc(server, address, tls.grpc if tls else None)

    return replace(options, listen=bind("listen", options.listen, listen))


def listen_for_http(server: Server, options: ServerOptions, tls: Tls | None) -> ServerOptions:
    """Returns the options with the port that was bound.

    With no address, it takes gRPC's host: on the usual port if gRPC has its own, and otherwise on any.
    """

    def listen(address: str) -> int:
        with _claiming(server, address):
            sockets = _bind_sockets(address, shared=server.shares_ports)
        server.listen_for_http(sockets, tls.http if tls else None)
        port: int = sockets[0].getsockname()[1]
        server.service.http_url = f"{'https' if tls else 'http'}://{split_address(address)[0]}:{port}"
        return port

    if options.http == OFF:
        return options
    host, port = split_address(options.listen)
    if not options.http and port == split_address(DEFAULT_ADDRESS)[1]:
        with suppress(InputError):
            return replace(options, http=bind("http", f"{host}:{DEFAULT_HTTP_PORT}", listen))
    return replace(options, http=bind("http", options.http or f"{host}:0", listen))


def bind(option: str, address: str, listen: Callable[[str], int]) -> str:
    """Returns the address with the port that `listen` got, or blames the option."""
    host, _ = split_address(address)
    try:
        return f"{host}:{listen(address)}"
    except (RuntimeError, OSError):
        raise InputError(f"cannot listen on {address}: it is in use or not this machine's", option) from None


@contextmanager
def _claiming(server: Server, address: str) -> Iterator[None]:
    """Raise if the address is in use, since a socket made for sharing would silently join another's."""
    if server.follows or not (server.shares_ports and split_address(address)[1]):
        yield
        return
    with socket.socket(socket.AF_UNIX) as lock:
        lock.bind(f"\0neurond {address}")  # or two servers that start together could both find it free
        for each in _bind_sockets(address, shared=False):
            each.close()
        yield


def _bind_grpc(server: Server, address: str, credentials: grpc.ServerCredentials | None) -> int:
    host, port = split_address(address)
    if host.lower() != "localhost":
        return server.grpc.listen(address, credentials)
    # gRPC would settle for either of the name's addresses, and the owner's token goes to the first.
    port = server.grpc.listen(f"127.0.0.1:{port}", credentials)
    with suppress(RuntimeError):
        server.grpc.listen(f"[::1]:{port}", credentials)
    return port


def _bind_sockets(address: str, *, shared: bool) -> list[socket.socket]:
    """Listening sockets on one port, for each address of the host. Other processes may join `shared` ones."""
    host, port = split_address(address)
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    if host.lower() == "localhost":  # a caller may try either, and must not reach another program
        found = [*socket.getaddrinfo("127.0.0.1", port), *socket.getaddrinfo("::1", port)]
    sockets: list[socket.socket] = []
    for ip, family in {each[4][0]: each[0] for each in found}.items():
        try:
            both = ip == "::" and socket.has_dualstack_ipv6()  # as gRPC takes it
            sockets.append(
                socket.create_server((ip, port), family=family, reuse_port=shared, dualstack_ipv6=both)
            )
        except OSError as error:
            if not sockets or error.errno == errno.EADDRINUSE:  # otherwise the machine merely lacks IPv6
                for each in sockets:
                    each.close()
                raise
        port = sockets[0].getsockname()[1]
    return sockets
