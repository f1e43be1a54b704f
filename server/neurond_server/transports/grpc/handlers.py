"""Adapts a service's methods to gRPC: bytes to messages, errors to statuses."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from neurond_server.common.errors import as_failure
from neurond_server.service.calls import Call
from neurond_server.service.permissions import PUBLIC_METHODS
from neurond_server.service.policy import CallPolicy
from neurond_server.transports.grpc.pending import PendingRequests
from neurond_server.transports.grpc.status import as_status
from nn_core import InputError

NO_REQUEST = "the call ended without a request"


class Handlers:
    """Makes a gRPC handler for each method, once. An interceptor would wrap it again on every call."""

    def __init__(self, policy: CallPolicy, pending: PendingRequests) -> None:
        self._policy, self._pending = policy, pending

    def wrap(self, method: MethodDescriptor, handle: Callable[[Any, Call], Any]) -> Any:
        name, from_bytes = method.name, parser_of(method)
        takes_stream, gives_stream = method.client_streaming, method.server_streaming
        policy, receive = self._policy, self._pending.receive

        def parse(data: bytes, call: Call) -> Message:
            policy.check(call, request := from_bytes(data))
            return request

        def invoke(requests: Iterator[bytes], context: grpc.ServicerContext, call: Call) -> Any:
            policy.authorize(call, authorization_of(context.invocation_metadata()))
            if name in PUBLIC_METHODS:  # its request has no fields, so a stranger's is never waited for
                return handle(from_bytes(b""), call)
            if takes_stream or gives_stream:
                policy.streams.add(call)
            if takes_stream:
                return handle((parse(data, call) for data in _until_complete(requests)), call)
            if (request := next(requests, None) if gives_stream else receive(requests, context)) is None:
                raise InputError(NO_REQUEST)
            return handle(parse(request, call), call)

        def reply(requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            call = Call(name, context.is_active, context.add_callback, context.cancel)
            try:
                data: bytes = invoke(requests, context, call).SerializeToString()
            except Exception as error:
                self._fail(call, error, context)
            self._policy.record(call, "OK", context.peer)
            return data

        def replies(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            call = Call(name, context.is_active, context.add_callback, context.cancel)
            try:
                for message in invoke(requests, context, call):
                    yield message.SerializeToString()
            except GeneratorExit:
                self._policy.record(call, "CANCELLED", context.peer)
                raise
            except Exception as error:
                self._fail(call, error, context)
            self._policy.record(call, "OK" if context.is_active() else "CANCELLED", context.peer)

        # gRPC would wait for a single request, and hold all of it, before anyone had seen the token.
        # Taken as a stream, which is the same on the wire, it is read only once the call is let in.
        if gives_stream:
            return grpc.stream_stream_rpc_method_handler(replies)
        return grpc.stream_unary_rpc_method_handler(reply)

    def _fail(self, call: Call, error: Exception, context: grpc.ServicerContext) -> NoReturn:
        if isinstance(error, grpc.RpcError):  # the caller left while it was sending
            self._policy.record(call, "CANCELLED", context.peer)
            context.abort(grpc.StatusCode.CANCELLED, "the call was cancelled")
        status = as_status(as_failure(error))
        self._policy.record(call, status.code.name, context.peer)
        context.abort_with_status(status)


def parser_of(method: MethodDescriptor) -> Callable[[bytes], Message]:
    request_type = GetMessageClass(method.input_type)

    def parse(data: bytes) -> Message:
        try:
            return request_type.FromString(data)
        except DecodeError:
            raise InputError(f"the request is not a valid {method.input_type.name}") from None

    return parse


def authorization_of(metadata: Iterable[tuple[str, object]]) -> str:
    for key, value in metadata:
        if key == "authorization":
            return str(value)
    return ""


def _until_complete(requests: Iterator[bytes]) -> Iterator[bytes]:
    """Yields the requests, and raises if the caller left, so that part of an upload never passes for all."""
    yield from requests
    # A broken stream first looks like one that ended. By the next read, gRPC knows which it was.
    next(requests, None)
