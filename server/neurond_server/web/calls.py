"""Runs the service's methods for HTTP requests, under the same `CallPolicy` as every transport."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from google.protobuf.message import Message

from neurond_server.common.errors import STATUS_NAMES, Reason, ServiceError, as_failure
from neurond_server.service.calls import Call
from neurond_server.service.policy import CallPolicy
from neurond_server.service.streams import threads_needed
from neurond_server.web.errors import CallerLeftError
from neurond_server.web.exchange import Exchange

Result = TypeVar("Result")


class Calls:
    """A server has one. The service may block, so it runs on threads and never on the event loop."""

    def __init__(self, policy: CallPolicy) -> None:
        self.policy = policy
        self._pool = ThreadPoolExecutor(threads_needed(), "http")

    def open(self, exchange: Exchange, method: str) -> "OpenCall":
        """For `async with`, which lets the caller in, gives the `Call`, and records how the block ended.

        An error passes on, for `Exchange.fail`.
        """
        return OpenCall(self, exchange, method)

    async def on_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pool, function, *arguments)

    async def unary(
        self, exchange: Exchange, handle: Callable[[Any, Call], Result], request: Message
    ) -> Result:
        """A whole call to a unary method, as in `unary(exchange, service.GetNetwork, request)`."""

        def invoke() -> Result:
            self.policy.check(call, request)
            return handle(request, call)

        async with self.open(exchange, handle.__name__) as call:
            return await self.on_thread(invoke)

    def close(self) -> None:
        self._pool.shutdown()


class OpenCall:
    def __init__(self, calls: Calls, exchange: Exchange, method: str) -> None:
        self._calls, self._exchange = calls, exchange
        self._lock, self._callbacks, self._has_ended = threading.Lock(), list[Callable[[], None]](), False
        self._call = Call(method, self._is_active, self._on_end, self._cancel)

    async def __aenter__(self) -> Call:
        authorize, header = self._calls.policy.authorize, self._exchange.header(b"authorization")
        try:
            try:
                authorize(self._call, header, may_block=False)
            except ServiceError:  # the store may know the token
                await self._calls.on_thread(authorize, self._call, header)
        except Exception as error:
            self._record(error)
            raise
        self._exchange.connection.on_close.add(self._end)
        self._exchange.token_name = self._call.caller.name
        return self._call

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._exchange.connection.on_close.discard(self._end)
        self._end()
        self._record(error)

    def _record(self, error: BaseException | None) -> None:
        if error is None:
            code = "OK"
        elif isinstance(error, CallerLeftError) or not isinstance(error, Exception):
            code = "CANCELLED"
        else:
            code = STATUS_NAMES[Reason(as_failure(error, logged=False).reason)]
        self._calls.policy.record(self._call, code, self._exchange.peer)

    def _is_active(self) -> bool:
        return self._exchange.connection.is_open and not self._has_ended

    def _on_end(self, callback: Callable[[], None]) -> bool:
        with self._lock:
            if is_active := self._is_active():
                self._callbacks.append(callback)
        return is_active

    def _end(self) -> None:
        with self._lock:
            callbacks, self._callbacks, self._has_ended = self._callbacks, [], True
        for callback in callbacks:
            callback()

    def _cancel(self) -> None:
        def abort() -> None:
            if not self._has_ended:  # or the connection may be another call's by now
                self._exchange.connection.abort()

        self._exchange.connection.loop.call_soon_threadsafe(abort)
