"""Bounds TLS handshakes in time and number, since uvicorn hears of a connection only afterwards."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from neurond_server.common.connections import CONNECTIONS
from neurond_server.web import connection


class Handshakes:
    """A factory of uvicorn's protocols, for plain sockets. `protocol` gets each one once it is encrypted."""

    def __init__(self, tls: ssl.SSLContext, protocol: Callable[..., asyncio.Protocol]) -> None:
        self._tls, self._protocol = tls, protocol
        self._unfinished: dict[socket.socket, asyncio.Task[None]] = {}  # the oldest first

    def __call__(self, **arguments: Any) -> asyncio.Protocol:
        return _Handover(partial(self._begin, arguments))

    def _begin(self, arguments: dict[str, Any], caller: socket.socket) -> None:
        most = CONNECTIONS.http
        room = max(most - len(arguments["server_state"].connections), most // 20 + 1)
        while len(self._unfinished) >= room:
            self._unfinished.pop(next(iter(self._unfinished))).cancel()
        self._unfinished[caller] = asyncio.create_task(self._secure(caller, arguments))

    async def _secure(self, caller: socket.socket, arguments: dict[str, Any]) -> None:
        with suppress(OSError):  # any stranger could fill the log with these
            await asyncio.get_running_loop().connect_accepted_socket(
                partial(self._protocol, **arguments),
                caller,
                ssl=self._tls,
                ssl_handshake_timeout=connection.HEAD_SECONDS,
            )
        self._unfinished.pop(caller, None)


class _Handover(asyncio.Protocol):
    """Takes a new connection's socket away from its transport, before anything is read."""

    def __init__(self, take: Callable[[socket.socket], None]) -> None:
        self._take = take

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        with suppress(OSError):
            self._take(transport.get_extra_info("socket").dup())
        transport.abort()
