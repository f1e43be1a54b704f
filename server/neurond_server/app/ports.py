"""Binding a server's ports. With several processes, the main one gives its `Reservations`."""

import socket
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace

from neurond.protocol.addresses import DEFAULT_ADDRESS, DEFAULT_HTTP_PORT, split_address
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.reservations import Reservations, bound_socket
from neurond_server.app.server import Server
from neurond_server.app.tls import Tls
from nn_core import InputError

OFF = "off"


def listen_for_grpc(
    server: Server, options: ServerOptions, tls: Tls | None, reservations: Reservations | None = None
) -> ServerOptions:
    """Returns the options with the port that was bound."""

    def listen_at(ip: str, port: int) -> int:
        return server.grpc.listen(
            f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}", tls.grpc if tls else None
        )

    def listen(address: str) -> int:
        return _listen_at_each(address, listen_at, reservations)

    return replace(options, listen=bind("listen", options.listen, listen))


def listen_for_http(
    server: Server, options: ServerOptions, tls: Tls | None, reservations: Reservations | None = None
) -> ServerOptions:
    """Returns the options with the port that was bound.

    With no address, it takes gRPC's host: on the usual port if gRPC has its own, and otherwise on any.
    """

    def listen(address: str) -> int:
        def listen_at(ip: str, port: int) -> int:
            sockets.append(undo.enter_context(bound_socket(ip, port, shared=server.shares_ports)))
            sockets[-1].listen()
            return int(sockets[-1].getsockname()[1])

        sockets: list[socket.socket] = []
        with ExitStack() as undo:
            port = _listen_at_each(address, listen_at, reservations)
            undo.pop_all()
        server.listen_for_http(sockets, tls.http if tls else None)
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
    host, port = split_address(address)
    try:
        return f"{host}:{listen(address)}"
    except (RuntimeError, OSError):
        cause = "it is in use or not this machine's"
        if _is_privileged(port):
            cause = "this account may not use so low a port; choose one from 1024 up"
        raise InputError(f"cannot listen on {address}: {cause}", option) from None


def _is_privileged(port: int) -> bool:
    """gRPC does not say why it could not bind, so this asks the system."""
    try:
        bound_socket("127.0.0.1", port).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _listen_at_each(
    address: str, listen_at: Callable[[str, int], int], reservations: Reservations | None
) -> int:
    """Take one port at every IP address of a host, since a caller may try any and must reach this server."""
    host, port = split_address(address)
    names = ["127.0.0.1", "::1"] if host.lower() == "localhost" else [host.strip("[]")]
    found = [*dict.fromkeys(str(each[4][0]) for name in names for each in socket.getaddrinfo(name, port))]
    ips = [*filter(_is_own, found)] or found
    if reservations:
        port = reservations.add(ips, port)
    with reservations.lifted() if reservations else nullcontext():
        for ip in ips:
            port = listen_at(ip, port)
    return port


def _is_own(ip: str) -> bool:
    with suppress(OSError), bound_socket(ip, 0):
        return True
    return False
