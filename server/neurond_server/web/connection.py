"""One HTTP connection: uvicorn's, with bounds on callers that stall or never finish a request's head."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from neurond_server.common.connections import CONNECTIONS

HEAD_BYTES = 64 << 10
HEAD_SECONDS = 10  # also for the rest of a body that has been refused
STALL_SECONDS = 60
PIPELINED_REQUESTS = 1024

_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
)


class Connection(HttpToolsProtocol):
    """Each of its requests finds it in `scope["state"]["connection"]`."""

    beneath_tls: asyncio.Transport | None = None  # its buffer is not counted in `transport`'s

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": self}
        self.is_open = True
        self.on_close: set[Callable[[], None]] = set()
        self._answering: RequestResponseCycle | None = None  # `cycle` may be a later, pipelined request
        self._received = self._head_bytes = 0
        self._progress, self._stalled_seconds, self._unserved_seconds = (0, 0), 0, 0
        self._opened_at = self.loop.time()
        if len(self.connections) > CONNECTIONS.http:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()  # after a reset uvicorn leaves the timer, which holds the buffers
        self._disconnect()
        while self.on_close:
            self.on_close.pop()()

    def data_received(self, data: bytes | memoryview) -> None:
        self._received += len(data)
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data and self.is_open:
            data = self._parse(data)
        if self._head_bytes > HEAD_BYTES:  # the parser would hold a header of any length
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        elif len(self.pipeline) > PIPELINED_REQUESTS:
            self.abort()  # uvicorn reads on after each response, however far behind

    def on_headers_complete(self) -> None:
        self._head_bytes = self._unserved_seconds = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:  # a large body pauses reading, and only reading shows that a caller has left
            self.flow.resume_reading()

    def abort(self) -> None:
        """Close at once, so that the caller cannot take part of a response for all of it."""
        self._disconnect()
        self.transport.abort()

    def tick(self) -> None:
        """Close it if its caller has kept the server waiting too long. Call this once a second."""
        is_serving, unsent = self._is_serving(), self._unsent()
        awaits_body = is_serving and self.cycle.more_body and not self.flow.read_paused
        progress = (0 if unsent else self._received, unsent)
        is_stalled = (unsent or awaits_body) and progress == self._progress
        self._progress, self._stalled_seconds = progress, self._stalled_seconds + 1 if is_stalled else 0
        if not (is_serving or unsent or self.timeout_keep_alive_task):
            self._unserved_seconds += 1
        # TLS waits for the caller to close too, which one in a pool does only when it is next used.
        is_over = self.transport.is_closing() and not unsent
        if is_over or self._stalled_seconds > STALL_SECONDS or self._unserved_seconds > HEAD_SECONDS:
            self.abort()

    def _unsent(self) -> int:
        return sum(each.get_write_buffer_size() for each in (self.transport, self.beneath_tls) if each)

    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _make_room(self) -> None:
        """Close some idle connections, first those that never made a request. If none is idle, close this."""
        others = [each for each in cast(set[Connection], self.connections) - {self} if each.is_open]
        if len(others) < CONNECTIONS.http:
            return
        idle = [each for each in others if not (each._is_serving() or each._unsent())]
        idle.sort(key=lambda each: (each.cycle is not None, each._opened_at))
        for each in idle[: CONNECTIONS.http // 20 + 1] or [self]:  # several, so that this search is rare
            each.abort()

    def _parse(self, data: bytes | memoryview) -> bytes:
        """Returns what has to be parsed again.

        Java's client and `curl --http2` offer an upgrade with every request, and the parser then skips the
        body. So such a request is read anew, without the offer.
        """
        try:
            self.parser.feed_data(data)
            return b""
        except httptools.HttpParserUpgrade as upgrade:
            lines = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            if len(lines) < len(self.headers):  # otherwise it is a CONNECT
                self.parser = httptools.HttpRequestParser(self)
                first = self.scope["method"].encode(), self.url, self.scope["http_version"].encode()
                return b"".join([b"%s %s HTTP/%s\r\n" % first, *lines, b"\r\n", data[upgrade.args[0] :]])
        except httptools.HttpParserError:
            pass
        self.send_400_response("This is not a valid HTTP/1.1 request.")
        return b""

    def _should_upgrade(self) -> bool:
        """Has uvicorn leave every request that offers an upgrade to `_parse`."""
        return True

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _disconnect(self) -> None:
        self.is_open = False
        if self._answering:
            self._answering.disconnected = True
