"""Bounds TLS handshakes in time and number, since uvicorn hears of a connection only afterwards."""

import asyncio
import math
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

# The loop's own methods give no access to the transport beneath this, or may lose its first bytes.
from uvloop.loop import SSLProtocol  # type: ignore[attr-defined]

from neurond_server.common.connections import CONNECTIONS
from neurond_server.web import connection
from neurond_server.web.connection import Connection


class Handshakes:
    """A factory of uvicorn's protocols, for plain sockets. `protocol` gets each one once it is encrypted."""

    def __init__(self, tls: ssl.SSLContext, protocol: type[Connection]) -> None:
        self._tls, self._protocol = tls, protocol
        self._unfinished: dict[asyncio.Future[None], asyncio.Transport] = {}  # the oldest first

    def __call__(self, **arguments: Any) -> asyncio.Protocol:
        return _Handover(partial(self._begin, self._protocol(**arguments)))

    def _begin(self, caller: Connection, transport: asyncio.Transport) -> None:
        most = CONNECTIONS.http
        room = max(most - len(caller.connections), most // 20 + 1)
        while len(self._unfinished) >= room:
            self._unfinished.pop(next(iter(self._unfinished))).abort()
        caller.beneath_tls, handshake = transport, caller.loop.create_future()
        self._unfinished[handshake] = transport
        handshake.add_done_callback(self._end)
        encryption = SSLProtocol(
            caller.loop,
            caller,
            self._tls,
            handshake,
            server_side=True,
            ssl_handshake_timeout=connection.HEAD_SECONDS,
            ssl_shutdown_timeout=math.inf,  # it would cut off a slow reader; `tick` drops one that stalls
        )
        transport.set_protocol(encryption)
        encryption.connection_made(transport)

    def _end(self, handshake: asyncio.Future[None]) -> None:
        handshake.exception()  # or it would be logged, and any stranger could fill the log
        self._unfinished.pop(handshake, None)


class _Handover(asyncio.Protocol):
    """Passes on a new connection's transport, before anything is read."""

    def __init__(self, take: Callable[[asyncio.Transport], None]) -> None:
        self._take = take

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._take(transport)
