"""Unary predictions. Small ones are answered in batches on the polling thread, and others on a pool."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from neurond_server.common.errors import as_failure
from neurond_server.prediction.batching import MOST_BYTES, Batcher, Join
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.service.policy import CallPolicy
from neurond_server.transports.grpc.handlers import NO_REQUEST, authorization_of, parser_of
from neurond_server.transports.grpc.pending import PendingRequests
from neurond_server.transports.grpc.polling import Context
from neurond_server.transports.grpc.status import as_status
from nn_core import InputError

_MOST_ROUNDS = 32  # of events, for which a batch stays open while calls keep arriving


class _Method(NamedTuple):
    name: str
    parse: Callable[[bytes], Message]
    handle: Callable[[Any, Call], Message]
    join: Join


class UnaryPredictions:
    """A call holds no thread while its request arrives, and a stranger's is never read."""

    def __init__(
        self, service: NetworkService, policy: CallPolicy, pending: PendingRequests, pool: Executor
    ) -> None:
        self._policy, self._pending, self._pool = policy, pending, pool
        self._batcher = Batcher(service.cache, service.observers)
        self._events, self._is_gathering = 0, False

    def wrap(
        self, method: MethodDescriptor, handle: Callable[[Any, Call], Message], join: Join
    ) -> Callable[[Context], None]:
        """The `on_call` of a method's listener. `handle` answers the calls that cannot `join` a batch."""
        return partial(self._on_call, _Method(method.name, parser_of(method), handle, join))

    def _on_call(self, method: _Method, context: Context) -> None:
        self._events += 1
        call = Call(method.name, context.is_active, lambda _: False, context.cancel)  # streams use on_end
        try:
            self._admit(method, call, context, may_block=False)
        except Exception:  # the store may know the token, and any other error will recur
            self._on_thread(call, context, partial(self._admit, method, call, context, may_block=True))

    def _admit(self, method: _Method, call: Call, context: Context, may_block: bool) -> None:
        self._policy.authorize(call, authorization_of(context.metadata), may_block)
        self._pending.add(context)
        context.receive(partial(self._on_request, method, call, context))

    def _on_request(self, method: _Method, call: Call, context: Context, data: bytes | None) -> None:
        self._events += 1
        self._pending.remove(context)
        if data is None or len(data) > MOST_BYTES or not self._join(method, call, context, data):
            self._on_thread(call, context, partial(self._answer_alone, method, call, context, data))
        elif not self._is_gathering:  # a lone call waits for nothing
            self._flush(context)

    def _join(self, method: _Method, call: Call, context: Context, data: bytes) -> bool:
        try:
            self._policy.check(call, request := method.parse(data), may_block=False)
            return method.join(request, self._batcher, partial(self._finish, call, context))
        except Exception:  # on a thread it will recur, unless it was only about having to wait
            return False

    def _flush(self, context: Context) -> None:
        """Answer the batch. If there was one, gather the calls that have come meanwhile."""
        self._is_gathering = not self._batcher.is_empty
        if self._is_gathering:
            self._batcher.flush()
            self._gather(context, _MOST_ROUNDS)

    def _gather(self, context: Context, rounds: int) -> None:
        """grpcio takes in one call in each round of events, so flush after a round that brings nothing."""
        events = self._events

        def after_round() -> None:
            if rounds and self._events > events:
                self._gather(context, rounds - 1)
            else:
                self._flush(context)

        context.call_soon(after_round)

    def _answer_alone(self, method: _Method, call: Call, context: Context, data: bytes | None) -> None:
        if not context.is_active():
            return self._policy.record(call, "CANCELLED", context.peer)
        if data is None:
            raise InputError(NO_REQUEST)
        self._policy.check(call, request := method.parse(data))
        return self._finish(call, context, partial(method.handle, request, call))

    def _finish(self, call: Call, context: Context, make_reply: Callable[[], Message]) -> None:
        try:
            data = make_reply().SerializeToString()
        except Exception as error:
            return self._fail(call, context, error)
        self._policy.record(call, "OK", context.peer)
        return context.reply(data)

    def _fail(self, call: Call, context: Context, error: Exception) -> None:
        status = as_status(as_failure(error))
        self._policy.record(call, status.code.name, context.peer)
        context.refuse(status.code, status.details, status.trailing_metadata)

    def _on_thread(self, call: Call, context: Context, step: Callable[[], None]) -> None:
        def run() -> None:
            try:
                step()
            except Exception as error:
                self._fail(call, context, error)

        try:
            self._pool.submit(run)
        except RuntimeError as error:  # no thread can be started
            self._fail(call, context, error)
