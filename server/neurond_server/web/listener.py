"""Serves an ASGI app with uvicorn, on a thread of its own."""

import asyncio
import logging
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import cast

import uvicorn
import uvloop

from neurond_server.web.connection import Connection
from neurond_server.web.exchange import App
from neurond_server.web.guard import RESPONSE_HEADERS
from neurond_server.web.handshakes import Handshakes
from neurond_server.web.shortcuts import ShortcutConnection

_TICK_SECONDS = 1
_IDLE_SECONDS = 75  # longer than the 60 for which proxies usually keep a connection, so that they close first


class Listener:
    def __init__(self, app: App, sockets: Sequence[socket.socket], tls: ssl.SSLContext | None) -> None:
        """`sockets` are bound already. It closes them when it drains."""
        config = uvicorn.Config(
            app,
            http=Handshakes(tls, ShortcutConnection) if tls else ShortcutConnection,  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            interface="asgi3",
            workers=1,
            log_config=None,
            log_level=logging.ERROR,  # any stranger could fill the log with its warnings
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=RESPONSE_HEADERS,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        config.load()
        self._server, self._sockets, self._deadline = uvicorn.Server(config), list(sockets), math.inf
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve()), name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def drain(self, grace: float) -> Callable[[], object]:
        """Refuse new calls and give the others `grace` seconds. Returns a function that waits for them."""
        self._deadline = time.monotonic() + grace
        self._server.should_exit = True
        return self._thread.join

    async def _serve(self) -> None:
        serving = asyncio.create_task(self._server.serve(self._sockets))
        while not (await asyncio.wait([serving], timeout=_TICK_SECONDS))[0]:
            for connection in cast(list[Connection], list(self._server.server_state.connections)):
                connection.abort() if time.monotonic() > self._deadline else connection.tick()
        serving.result()
