"""Serves a unary call from the thread on which grpcio polls for events, as an event loop would.

grpcio gives each call a thread, which blocks for the request. Those hand-overs cost twice as much as all the
rest of a small call, and grpc.aio's cost as much. It has no public way to do without them, so this module,
and no other, uses its internals. They mirror the batches of operations in gRPC's C interface.

grpcio passes each event to its batch's callback, and polls until its set of `rpc_states` is empty. A callback
returns the member that it has finished with, if any, and some functions to call.

Nothing that runs on the polling thread may block or raise: every call on the server depends on it.
"""

from collections.abc import Callable
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]
from grpc._server import _ServerStage

_FLAGS = 0
_NOTHING_ENDED = None, ()


class Context:
    """One call, in place of a `grpc.ServicerContext`. Any thread may use it."""

    def __init__(self, event: Any) -> None:
        self._call, self.metadata, self._is_active = event.call, event.invocation_metadata, True
        self._call.start_server_batch((cygrpc.ReceiveCloseOnServerOperation(_FLAGS),), self._on_close)

    def peer(self) -> str:
        return str(self._call.peer().decode())

    def is_active(self) -> bool:
        return self._is_active

    def cancel(self) -> None:
        self._call.cancel()

    def receive(self, then: Callable[[bytes | None], None]) -> None:
        """Start to read the request. `then` gets it, or None if the call ends without."""

        def on_event(event: Any) -> object:
            then(event.batch_operations[0].message())
            return _NOTHING_ENDED

        self._call.start_server_batch((cygrpc.ReceiveMessageOperation(_FLAGS),), on_event)

    def call_soon(self, then: Callable[[], None]) -> None:
        """Run `then` after the events that are waiting now, whichever calls they are for."""

        def on_event(_: object) -> object:
            then()
            return _NOTHING_ENDED

        self._call.start_server_batch((), on_event)

    def reply(self, data: bytes) -> None:
        status = cygrpc.SendStatusFromServerOperation((), cygrpc.StatusCode.ok, b"", _FLAGS)
        self._end(cygrpc.SendMessageOperation(data, _FLAGS), status)

    def refuse(self, code: grpc.StatusCode, details: str, trailers: object = ()) -> None:
        self._end(cygrpc.SendStatusFromServerOperation(trailers, code.value[0], details.encode(), _FLAGS))

    def _end(self, *operations: object) -> None:
        if self._is_active:
            opening = cygrpc.SendInitialMetadataOperation((), _FLAGS)
            self._call.start_server_batch((opening, *operations), lambda _: _NOTHING_ENDED)

    def _on_close(self, _: object) -> object:
        self._is_active = False
        return self, ()


class Listener:
    """Takes the calls of one method, in place of grpcio's handlers. Make it before its server starts."""

    def __init__(self, server: Any, path: str) -> None:
        self._state, self._path = server._state, path
        self._state.server.register_method(path)
        # Runs as each call arrives, and must see to it that the call is ended.
        self.on_call: Callable[[Context], None] = _refuse_as_unknown

    def start(self) -> None:
        """Call it once the server has started."""
        with self._state.lock:
            if self._ask_for_call():
                self._state.rpc_states.add(self)

    def _ask_for_call(self) -> bool:
        """Returns False if the server is stopping."""
        if is_serving := self._state.stage is _ServerStage.STARTED:
            queue = self._state.completion_queue
            self._state.server.request_registered_call(queue, queue, self._path, self._on_event)
        return bool(is_serving)

    def _on_event(self, event: Any) -> object:
        with self._state.lock:
            if event.success:
                self._state.rpc_states.add(context := Context(event))
                self.on_call(context)
            return _NOTHING_ENDED if self._ask_for_call() else (self, ())


def _refuse_as_unknown(context: Context) -> None:
    context.refuse(grpc.StatusCode.UNIMPLEMENTED, "this method is not served yet")
