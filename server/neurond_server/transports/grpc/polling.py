"""Serves a unary call from the thread on which grpcio polls for events, as an event loop would.

grpcio gives each call a thread, which blocks for the request. Those hand-overs cost twice as much as all the
rest of a small call, and grpc.aio's cost as much. It has no public way to do without them, so this module,
and no other, uses its internals. They mirror the batches of operations in gRPC's C interface.

Nothing that runs on the polling thread may block or raise: every call on the server depends on it.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import grpc
from grpc._cython.cygrpc import ReceiveMessageOperation  # type: ignore[import-not-found]
from grpc._server import _Context, _status

_RECEIVE_FLAGS = 0
_NOTHING_ENDED = None, ()  # what grpcio expects of an event's callback, unless it ended a call


class _Done(Future[None]):
    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        callback(self)


class _PollingThread(ThreadPoolExecutor):
    """Is handed each call in place of a pool of threads. grpcio accepts no other class of executor."""

    def __init__(self, on_call: Callable[[grpc.ServicerContext], None]) -> None:
        super().__init__(1)
        self._on_call, self._done = on_call, _Done()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        _, event, state, *_ = arguments  # `function` would only wrap the handler in several more calls
        self._on_call(_Context(event, state, None))
        return self._done


def handler(on_call: Callable[[grpc.ServicerContext], None]) -> Any:
    """A method's handler. `on_call` runs as each call arrives, and must see to it that the call is ended."""
    behaviour: Any = SimpleNamespace(experimental_thread_pool=_PollingThread(on_call))
    return grpc.stream_stream_rpc_method_handler(behaviour)


def receive(context: Any, then: Callable[[bytes | None], None]) -> None:
    """From any thread, start to read a call's request. `then` gets it, or None if the call ends without."""

    def on_event(event: Any) -> object:
        then(event.batch_operations[0].message())
        return _NOTHING_ENDED

    context._rpc_event.call.start_server_batch((ReceiveMessageOperation(_RECEIVE_FLAGS),), on_event)


def call_soon(context: Any, then: Callable[[], None]) -> None:
    """Run `then` after the events that are waiting now. `context` is that of any call."""

    def on_event(_: object) -> object:
        then()
        return _NOTHING_ENDED

    context._rpc_event.call.start_server_batch((), on_event)


def reply(context: Any, data: bytes) -> None:
    """From any thread, end a call with its reply."""
    _status(context._rpc_event, context._state, data)


def refuse(context: Any, status: grpc.Status) -> None:
    """From any thread, end a call with an error."""
    context.set_code(status.code)
    context.set_details(status.details)
    context.set_trailing_metadata(status.trailing_metadata)
    _status(context._rpc_event, context._state, None)
