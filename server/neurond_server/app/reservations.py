"""Keeps other programs off the ports that a server's processes share.

Linux lets any program of the same account join a port that is shared by SO_REUSEPORT, and gRPC servers try
to by default. So the main process also binds a socket that never listens. It has that option only while one
of the server's own processes binds, and at all other times it makes a `bind` fail.

Linux skips that check, however, for any address covered by the last one that needed it (`fastreuseport`, in
net/ipv4/inet_connection_sock.c). So brief binds then leave it remembering an address that nobody uses.
"""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

_WILDCARDS = {"0.0.0.0", "::"}
_UNUSED_IP = "127.255.255.254"


class Reservations:
    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()

    def add(self, ips: Sequence[str], port: int) -> int:
        """Reserve a port, or a free one for 0, and return it. Raises OSError if it is in use."""
        if _WILDCARDS.intersection(ips) and socket.has_dualstack_ipv6():
            ips = ["::"]  # as gRPC takes either
        sockets = []
        with ExitStack() as undo:
            for ip in ips:
                sockets.append(reserved := undo.enter_context(bound_socket(ip, port, shared=True)))
                port = reserved.getsockname()[1]
                with socket.socket(socket.AF_UNIX) as lock:  # or two servers could both find it free
                    lock.bind(f"\0neurond {port}")
                    bound_socket(ip, port).close()  # the first would have joined another program's silently
                    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
            undo.pop_all()
        self._sockets += sockets
        return port

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Let the ports be bound meanwhile."""
        with self._lock:
            for reserved in self._sockets:
                _lift(reserved)
            try:
                yield
            finally:
                for reserved in self._sockets:
                    _enforce(reserved)

    def close(self) -> None:
        sockets, self._sockets = self._sockets, []
        for reserved in sockets:
            reserved.close()


def bound_socket(ip: str, port: int, *, shared: bool = False, ipv6_only: bool = False) -> socket.socket:
    with ExitStack() as undo:
        bound = undo.enter_context(socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET))
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)  # in spite of closing connections
        if shared:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        if ":" in ip:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, ipv6_only)
        bound.bind((ip, port))
        undo.pop_all()
    return bound


def _lift(reserved: socket.socket) -> None:
    ip, port = reserved.getsockname()[:2]
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    if ip in _WILDCARDS:
        # This covers "::", which itself covers everything and could not be replaced.
        _remember("0.0.0.0", port)


def _enforce(reserved: socket.socket) -> None:
    ip, port = reserved.getsockname()[:2]
    if ip in _WILDCARDS:
        _remember("::", port)  # for IPv6 only, which "0.0.0.0" does not cover
    _remember(_UNUSED_IP, port)
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, False)


def _remember(ip: str, port: int) -> None:
    with suppress(OSError):
        bound_socket(ip, port, shared=True, ipv6_only=True).close()
