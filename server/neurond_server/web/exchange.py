"""One HTTP request and its response, over ASGI."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from http import HTTPStatus
from typing import Any, TypeAlias, TypeVar
from urllib.parse import parse_qsl

import msgspec

from neurond.protocol.wire import CHUNK_BYTES
from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import as_failure
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.web.body_memory import BodyMemory
from neurond_server.web.errors import CallerLeftError, Headers, HttpError, error_object, status_of
from neurond_server.web.shortcuts import Shortcut, ShortcutConnection
from nn_core.errors import InputError, quoted

Result = TypeVar("Result")
Scope: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Any]]
Send: TypeAlias = Callable[[Any], Awaitable[None]]
App: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]

JSON = "application/json"

_TOO_LARGE = "the request is too large, so send fewer rows, or a file with its Content-Type, such as text/csv"
_PEEK_BYTES = 64 << 10
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_BODY_HANDLING = b"content-encoding", b"expect"  # a shortcut neither decompresses a body nor asks for it


class Exchange:
    """Its coroutines run on the event loop. Another thread runs one with `wait`."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, memory: BodyMemory) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.token_name = ""  # whoever identifies the caller sets it, before reading the body
        self._memory, self._held = memory, 0
        self.connection: ShortcutConnection = scope["state"]["connection"]
        self._has_begun = self._has_ended = False  # the response
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._ahead, self._has_more = b"", True

    def header(self, name: bytes) -> str:
        """A header's value by its name in lower case, or empty."""
        return self._headers.get(name, b"").decode("latin-1")

    def media_type(self) -> str:
        return self.header(b"content-type").partition(";")[0].strip().lower()

    def accepts(self, media_type: str) -> bool:
        """Whether the caller asks for this type first, and by name."""
        return self.header(b"accept").lower().startswith(media_type)

    def declared_bytes(self) -> int:
        """The body's length, or 0 if the request does not say."""
        return int(self._headers.get(b"content-length", 0))

    def query(self) -> list[tuple[str, str]]:
        """A name may be spelled as the command line's option, which is how errors' remedies give it."""
        if not (text := self.scope["query_string"]):
            return []
        try:
            pairs = parse_qsl(text.decode(), keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise InputError("the query is not text; encode it as UTF-8") from None
        pairs = [(name.removeprefix("--").replace("-", "_"), value) for name, value in pairs]
        return [("columns" if name == "column" else name, value) for name, value in pairs]

    def peer(self) -> str:
        return "{}:{}".format(*self.scope["client"] or ("", ""))

    def leave_shortcut(self, shortcut: Shortcut) -> None:
        """Offer `shortcut` the bodies of this connection's later requests that have the same head."""
        if (head := self.scope["state"]["head"]) and self._headers.keys().isdisjoint(_BODY_HANDLING):
            self.connection.add_shortcut(head, shortcut)

    async def peek(self, size: int = _PEEK_BYTES) -> bytes:
        """The body's next `size` bytes or so, which stay unread. It is empty at the body's end."""
        while self._has_more and len(self._ahead) < size:
            message = await self._receive()
            if message["type"] != "http.request":
                raise CallerLeftError
            self._ahead += message["body"]
            self._has_more = message["more_body"]
        return self._ahead

    async def read(self, size: int) -> bytes:
        """The body's next `size` bytes or so. It is empty at the end, and raises if the body breaks off."""
        chunk, self._ahead = await self.peek(size), b""
        return chunk

    async def body(self) -> bytes:
        """The whole body, decompressed, within the limit for a message."""
        LIMITS.check("message_mib", self.declared_bytes() / MIB, _TOO_LARGE)
        chunks, size = [], 0
        while self._has_more or self._ahead:
            chunks.append(await self.read(_PEEK_BYTES))
            self._hold(size := size + len(chunks[-1]))
        body = b"".join(chunks)
        if b"content-encoding" in self._headers:
            body = await asyncio.to_thread(_decompressed, body, self.header(b"content-encoding"))
            self._hold(len(body))
        return body

    def _hold(self, size: int) -> None:
        """Count the body as this long. A small one is never refused for the sake of large ones."""
        if size > max(self._held, _PEEK_BYTES):
            LIMITS.check("message_mib", size / MIB, _TOO_LARGE)
            self._memory.take(self.token_name, size - self._held)
            self._held = size

    def close(self) -> None:
        if self._held:
            self._memory.give_back(self.token_name, self._held)

    def chunks(self) -> Iterator[bytes]:
        """The body a piece at a time, for a thread other than the loop's."""
        return iter(lambda: self.wait(self.read(CHUNK_BYTES)), b"")

    def wait(self, step: Coroutine[Any, Any, Result]) -> Result:
        """Run one of its coroutines from a thread other than the loop's."""
        return asyncio.run_coroutine_threadsafe(step, self.connection.loop).result()

    async def respond(
        self, body: bytes, content_type: str = JSON, status: int = 200, headers: Headers = ()
    ) -> None:
        await self.begin(content_type, status, [(b"content-length", b"%d" % len(body)), *headers])
        await self.end(body)

    async def begin(self, content_type: str, status: int = 200, headers: Headers = ()) -> None:
        """Start a response that `write` continues and `end` completes."""
        if not self.connection.is_open:
            raise CallerLeftError
        self._has_begun = True
        headers = [(b"content-type", content_type.encode()), *headers]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        """Waits while the caller is behind."""
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        if not self.connection.is_open:
            raise CallerLeftError

    async def end(self, chunk: bytes = b"") -> None:
        self._has_ended = True
        await self._send({"type": "http.response.body", "body": chunk})

    async def fail(self, error: Exception) -> Failure:
        """Answer with an error. A response that has begun is broken off, so that it cannot pass for whole."""
        failure = as_failure(error)
        if not self._has_begun:
            body = msgspec.json.encode(error_object(failure))
            await self.respond(body + b"\n", JSON, *status_of(error, failure))
        elif not self._has_ended:
            self.connection.abort()
        return failure


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding.lower() == "identity":
        return body
    if encoding.lower() not in ("gzip", "deflate"):
        problem = f"the Content-Encoding {quoted(encoding)} is not supported; use gzip, deflate or none"
        raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, problem)
    stream, damaged = zlib.decompressobj(_ZLIB_OR_GZIP), f"the body is not one whole {encoding} stream"
    try:
        body = stream.decompress(body, LIMITS.message_mib * MIB + 1)
    except zlib.error:
        raise InputError(damaged) from None
    LIMITS.check("message_mib", len(body) / MIB, _TOO_LARGE)
    if not stream.eof or stream.unused_data:
        raise InputError(damaged)
    return body
