"""Answers a request whose head repeats an earlier one's on its connection, without working that out again.

Parsing, guarding and routing a head, and passing it through ASGI, cost more than a small prediction does.
So a handler that has answered a request may leave a shortcut for those that differ only in their bodies.
Whatever the shortcut does not answer goes the usual way, as if there were none.
"""

import asyncio
import re
from collections.abc import Callable
from typing import TypeAlias

from neurond_server.web.connection import Connection

# Is given a body, and a function to call soon with the JSON to answer, or with None to decline after all.
# Returns False to decline at once. It must not block or raise.
Shortcut: TypeAlias = Callable[[bytes, Callable[[bytes | None], None]], bool]
Head: TypeAlias = tuple[bytes, ...]  # what lies between its varying headers

_LONGEST_HEAD, _LONGEST_BODY, _MOST_SHORTCUTS = 4096, 32 << 10, 32
# The body's length, and headers that proxies and tracing change each time, which the server never reads.
_VARYING = re.compile(
    rb"\r\n(?:content-length: ([0-9]{1,9})|(?:trace(?:parent|state)|baggage|b3|sentry-trace|x-(?:request-id"
    rb"|correlation-id|forwarded-for|real-ip|amzn-trace-id|cloud-trace-context|(?:b3|datadog|envoy)-[a-z-]+))"
    rb": [ -~]*)(?=\r\n|\Z)",
    re.IGNORECASE,
)


class ShortcutConnection(Connection):
    """A request that could have a shortcut finds its `Head` in `scope["state"]["head"]`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._shortcuts: dict[Head, Shortcut] = {}
        self._next_head: Head | None = None  # of the request that the parser is about to begin
        self._is_parsing = False
        self._taken = self._held = b""  # the request that a shortcut has; and what is to be read next
        self._answered_at = 0.0
        self._common_headers: object = None
        self._response_head = b""

    def add_shortcut(self, head: Head, shortcut: Shortcut) -> None:
        if len(self._shortcuts) == _MOST_SHORTCUTS:
            self._shortcuts.clear()
        self._shortcuts[head] = shortcut

    def data_received(self, data: bytes | memoryview) -> None:
        data, self._held = self._held + data, b""
        if self._taken:  # responses must keep the order of their requests
            self._held = data
        elif not self._take(data):
            super().data_received(data)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["head"], self._next_head, self._is_parsing = self._next_head, None, True

    def on_message_complete(self) -> None:
        self._is_parsing = False
        super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """uvicorn counts from the last response of its own."""
        if (left := self._answered_at + self.timeout_keep_alive - self.loop.time()) > 0:
            self.timeout_keep_alive_task = self.loop.call_later(left, self.timeout_keep_alive_handler)
        else:
            super().timeout_keep_alive_handler()

    def shutdown(self) -> None:
        self._shortcuts.clear()
        if self._taken:
            self.loop.call_soon(self.shutdown)
            return
        self._read_held()
        super().shutdown()

    def _take(self, data: bytes) -> bool:
        """Whether the data is a request, or the start of one, that a shortcut will see to."""
        if self._is_parsing or not data.startswith(b"POST "):
            return False
        if (end := data.find(b"\r\n\r\n", 0, _LONGEST_HEAD)) < 0:
            return False
        parts = _VARYING.split(data[:end])
        lengths, body = [*filter(None, parts[1::2])], data[end + 4 :]
        if len(lengths) != 1 or not len(body) <= (length := int(lengths[0])) <= _LONGEST_BODY:
            return False
        head, is_idle = tuple(parts[::2]), self.timeout_keep_alive_task and not self.flow.write_paused
        if is_idle and (shortcut := self._shortcuts.get(head)):
            if len(body) < length:  # many clients send a head and its body apart
                self._held = data
                return True
            if shortcut(body, self._respond):
                self._taken = data
                return True
        self._next_head = head
        return False

    def _respond(self, answer: bytes | None) -> None:
        request, self._taken, self._answered_at = self._taken, b"", self.loop.time()
        if self.transport.is_closing():
            return
        if answer is None:
            super().data_received(request)
        else:
            if self._common_headers is not (common := self.server_state.default_headers):  # new each second
                lines = b"".join(b"%s: %s\r\n" % header for header in common)
                self._response_head = b"HTTP/1.1 200 OK\r\n%scontent-type: application/json\r\n" % lines
                self._common_headers = common
            self.transport.write(
                b"%scontent-length: %d\r\n\r\n%s" % (self._response_head, len(answer), answer)
            )
        self._read_held()

    def _read_held(self) -> None:
        if self._held:
            self.data_received(b"")
