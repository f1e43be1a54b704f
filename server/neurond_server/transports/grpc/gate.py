"""What every call passes through: its token, the limit on streams, its errors, logs and metrics."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import Reason, ServiceError, as_failure, as_status, log
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import Tokens
from neurond_server.transports.grpc.lobby import Lobby
from nn_core import InputError

# These say no more than gRPC's health check, and probes carry no token, so they need none.
_PROBES = {"ServerLive", "ServerReady"}
_EXPRESS = {"Predict", "Classify", "ModelInfer"}
_DESCRIBING = {"ModelReady", "ModelMetadata", "ServerMetadata", "ServerReflectionInfo"}
# What the predict-only token opens. These come by the thousand, so only their failures are logged.
_PREDICTING = {"PredictStream", *_EXPRESS, *_DESCRIBING, *_PROBES}

Observer = Callable[[str, str, float], None]  # hears each call's method, status and seconds


class Gate:
    """Wraps each handler once, when it is registered. An interceptor would do so on every call."""

    def __init__(self, tokens: Tokens | None, observe: Observer | None, express: Executor) -> None:
        self._tokens, self._observe, self._express = tokens, observe, express
        self._lock = threading.Lock()
        self._streams = Counter({True: 0, False: 0})  # by whether the admin opened them
        self.lobby, self.methods = Lobby(), set[str]()

    @property
    def open_streams(self) -> int:
        return self._streams.total()

    def register(self, server: grpc.Server, service: Any, servicer: object, name: str = "") -> None:
        """`service` is the service's descriptor. It is served under `name`, or else its own."""
        handlers = {each.name: self._handler(each, getattr(servicer, each.name)) for each in service.methods}
        self.methods |= handlers.keys()
        generic = grpc.method_handlers_generic_handler(name or service.full_name, handlers)
        server.add_generic_rpc_handlers([generic])

    def _handler(self, method: MethodDescriptor, handle: Callable[[Any, grpc.ServicerContext], Any]) -> Any:
        name, request_type = method.name, GetMessageClass(method.input_type)
        takes_stream, gives_stream = method.client_streaming, method.server_streaming
        admin_only, receive = name not in _PREDICTING, self.lobby.receive

        tables = [field.name for field in method.input_type.fields if field.message_type == Table.DESCRIPTOR]

        def parse(data: bytes, is_admin: bool) -> Message:
            try:
                request = request_type.FromString(data)
            except DecodeError:
                raise InputError(f"the request is not a valid {method.input_type.name}") from None
            if not is_admin:
                _refuse_datasets(request, tables)
            return request

        def call(requests: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            if name in _PROBES:  # its request has no fields, so a stranger's is never waited for or read
                return handle(request_type(), context)
            is_admin = not self._tokens or self._tokens.check(context, admin_only=admin_only)
            if takes_stream or gives_stream:
                self._count_stream(context, is_admin)
            if takes_stream:
                return handle((parse(data, is_admin) for data in _whole(requests)), context)
            if (request := next(requests, None) if gives_stream else receive(requests, context)) is None:
                raise InputError("the call ended without a request")
            return handle(parse(request, is_admin), context)

        def reply(requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            started = time.perf_counter()
            try:
                data: bytes = call(requests, context).SerializeToString()
            except Exception as error:
                self._fail(name, error, context, started)
            self._note(name, "OK", context, started)
            return data

        def replies(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            started = time.perf_counter()
            try:
                for message in call(requests, context):
                    yield message.SerializeToString()
            except GeneratorExit:
                self._note(name, "CANCELLED", context, started)
                raise
            except Exception as error:
                self._fail(name, error, context, started)
            self._note(name, "OK" if context.is_active() else "CANCELLED", context, started)

        # gRPC would wait for a single request, and hold all of it, before anyone had seen the token.
        # Taken as a stream, which is the same on the wire, it is read only once the call is let in.
        if gives_stream:
            return grpc.stream_stream_rpc_method_handler(replies)
        if name in _EXPRESS:
            reply.experimental_thread_pool = self._express  # type: ignore[attr-defined]
        return grpc.stream_unary_rpc_method_handler(reply)

    def _count_stream(self, context: grpc.ServicerContext, is_admin: bool) -> None:
        """Each stream holds a thread. Each token has its own allowance, so neither shuts the other out."""

        def closed() -> None:
            with self._lock:
                self._streams[is_admin] -= 1

        with self._lock:
            LIMITS.check("streams", self._streams[is_admin] + 1, "too many streams are open, so try later")
            self._streams[is_admin] += 1
        if not context.add_callback(closed):
            closed()

    def _fail(self, name: str, error: Exception, context: grpc.ServicerContext, started: float) -> NoReturn:
        if isinstance(error, grpc.RpcError):  # the caller has gone, in the midst of sending
            self._note(name, "CANCELLED", context, started)
            context.abort(grpc.StatusCode.CANCELLED, "the call was cancelled")
        status = as_status(as_failure(error))
        self._note(name, status.code.name, context, started)
        context.abort_with_status(status)

    def _note(self, name: str, code: str, context: grpc.ServicerContext, started: float) -> None:
        seconds = time.perf_counter() - started
        if self._observe:
            self._observe(name, code, seconds)
        if (code != "OK" or name not in _PREDICTING) and log.isEnabledFor(logging.INFO):
            fields = {"method": name, "code": code, "ms": round(1000 * seconds, 1), "peer": context.peer()}
            log.info("call", extra={"fields": fields})


def _refuse_datasets(request: Message, tables: list[str]) -> None:
    """Stored rows are the admin's alone. Kept columns, errors and even answers would reveal them."""
    for field in tables:
        if getattr(request, field).dataset:
            problem = "this token cannot read stored datasets; send the rows, or use the admin token"
            raise ServiceError(Reason.NOT_ALLOWED, f"{field}: {problem}", field)


def _whole(requests: Iterator[bytes]) -> Iterator[bytes]:
    """Raises if the caller went away, so that a part of an upload never passes for all of it."""
    yield from requests
    # A broken stream first looks like one that ended. By the next read, gRPC knows which it was.
    next(requests, None)
