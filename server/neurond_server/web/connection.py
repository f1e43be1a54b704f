"""One HTTP connection: uvicorn's, with bounds on callers that stall or never finish a request's head."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES = 64 << 10
HEAD_SECONDS = 10  # also for the rest of a body that has been refused
STALL_SECONDS = 60

_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
)


class Connection(HttpToolsProtocol):
    """Each of its requests finds it in `scope["state"]["connection"]`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": self}
        self.is_open = True
        self.on_close: set[Callable[[], None]] = set()
        self._received = self._head_bytes = 0
        self._progress, self._stalled_seconds, self._unserved_seconds = (0, 0), 0, 0

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_open = False
        while self.on_close:
            self.on_close.pop()()

    def data_received(self, data: bytes | memoryview) -> None:
        self._received += len(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES:  # the parser would hold a header of any length
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._head_bytes = self._unserved_seconds = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def abort(self) -> None:
        """Close at once, so that the caller cannot take part of a response for all of it."""
        if self.cycle:
            self.cycle.disconnected = True
        self.transport.abort()

    def tick(self) -> None:
        """Close it if its caller has kept the server waiting too long. Call this once a second."""
        is_serving = self.cycle is not None and not self.cycle.response_complete
        unsent = self.transport.get_write_buffer_size()
        awaits_body = is_serving and self.cycle.more_body and not self.flow.read_paused
        progress = (0 if unsent else self._received, unsent)
        is_stalled = (unsent or awaits_body) and progress == self._progress
        self._progress, self._stalled_seconds = progress, self._stalled_seconds + 1 if is_stalled else 0
        if not (is_serving or unsent or self.timeout_keep_alive_task):
            self._unserved_seconds += 1
        if self._stalled_seconds > STALL_SECONDS or self._unserved_seconds > HEAD_SECONDS:
            self.abort()
