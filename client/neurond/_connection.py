"""A channel to a server: its security, its retries, and its errors as the client's own."""

import os
import queue
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import grpc

from neurond import _interruption, errors
from neurond._local import LocalServer
from neurond.addresses import is_loopback
from neurond.v1.service_pb2_grpc import NetworkServiceStub

Reply = TypeVar("Reply")

_TLS_PREFIX = "https://"
_TLS_FILES = ("ca", "cert", "key")
_SEVERAL = ("dns:///", "ipv4:")  # before a name that resolves to several servers, or a list of them
_SERVING = b"\x08\x01"  # as a HealthCheckResponse, whose package the thin client does without

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.min_reconnect_backoff_ms", 4_000),  # despite its name, how long an attempt to connect may take
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),  # or a new client would inherit an old one's back-off
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]

_ERRORS: dict[object, type[errors.NeurondError]] = {
    "DIVERGED": errors.DivergedError,
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidInputError,
    grpc.StatusCode.NOT_FOUND: errors.NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: errors.AlreadyExistsError,
    grpc.StatusCode.FAILED_PRECONDITION: errors.PreconditionError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.LimitError,
    grpc.StatusCode.UNAUTHENTICATED: errors.AccessError,
    grpc.StatusCode.PERMISSION_DENIED: errors.AccessError,
    grpc.StatusCode.ABORTED: errors.JobError,
    grpc.StatusCode.UNAVAILABLE: errors.UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.UnavailableError,
}


class Connection:
    retry_seconds = 5.0

    def __init__(
        self,
        channel: grpc.Channel,
        address: str,
        timeout: float,
        token: str = "",
        local: LocalServer | None = None,
    ) -> None:
        self._address, self._timeout = address, timeout
        self._metadata = (("authorization", f"Bearer {token}"),) if token else None
        self._reached = False
        self.stub = NetworkServiceStub(channel)
        self._check: Any = channel.unary_unary("/grpc.health.v1.Health/Check")
        # Also runs when the last user lets go, or at exit, so that no worker outlives a careless script.
        self.close = weakref.finalize(self, _close, channel, local)

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Any, Reply]", request: object) -> Reply:
        """Every single call only reads or carries a request id, so it is safe to repeat."""

        def attempt() -> Reply:
            try:
                if not _interruption.current.get():  # a blocking call is quicker, but cannot be cancelled
                    return self._invoke(method, request, self._timeout)
                future = self._invoke(method.future, request, self._timeout)
                return _interruption.wait(future, future.result)
            except grpc.RpcError as error:
                raise self._translate(error) from None

        return self.retrying(attempt)

    def is_serving(self) -> bool:
        return bool(self.call(self._check, b"") == _SERVING)

    def retrying(self, attempt: Callable[[], Reply], seconds: float = 0.0) -> Reply:
        """Ride out a break in a connection that has worked. One that never has fails at once."""
        deadline = None
        while True:
            try:
                reply = attempt()
            except errors.UnavailableError as error:
                deadline = deadline or time.monotonic() + max(seconds, self.retry_seconds)
                if not self._reached or error.reason == "DEADLINE_EXCEEDED" or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
            else:
                self._reached = True
                return reply

    def receive(
        self, method: "grpc.UnaryStreamMultiCallable[Any, Reply]", request: object
    ) -> Iterator[Reply]:
        return self._replies(self._invoke(method, request), [])

    def send(self, method: "grpc.StreamUnaryMultiCallable[Any, Reply]", requests: Iterable[object]) -> Reply:
        call, faults = self._start(method.future, requests)
        (reply,) = self._replies(call, faults, lambda: [_interruption.wait(call, call.result)])
        return reply  # type: ignore[no-any-return]

    def exchange(
        self, method: "grpc.StreamStreamMultiCallable[Any, Reply]", requests: Iterable[object]
    ) -> Iterator[Reply]:
        return self._replies(*self._start(method, requests))

    def _invoke(self, method: Callable[..., Reply], request: object, timeout: float | None = None) -> Reply:
        if not self.close.alive:
            raise errors.closed()
        return method(request, timeout=timeout, metadata=self._metadata)

    def _start(self, begin: Callable[..., Any], requests: Iterable[object]) -> tuple[Any, list[Exception]]:
        """gRPC draws requests on a thread of its own, and would swallow what goes wrong there."""
        faults: list[Exception] = []
        started: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def guarded() -> Iterator[object]:
            try:
                yield from requests
            except Exception as error:
                faults.append(error)
                started.get().cancel()  # ending the stream would pass off a part as the whole

        started.put(call := self._invoke(begin, guarded()))
        return call, faults

    def _replies(
        self, call: Any, faults: list[Exception], replies: Callable[[], Iterable[Any]] | None = None
    ) -> Iterator[Any]:
        arriving = iter(lambda: _interruption.wait(call, lambda: next(call, None)), None)
        try:
            for reply in replies() if replies else arriving:
                self._reached = True
                yield reply
        except (grpc.RpcError, grpc.FutureCancelledError):
            raise faults[0] if faults else self._translate(call) from None
        finally:
            call.cancel()

    def _translate(self, call: Any) -> errors.NeurondError:
        from google.rpc import error_details_pb2
        from grpc_status import rpc_status

        code, message, status = call.code(), call.details() or "", rpc_status.from_call(call)
        info, request = error_details_pb2.ErrorInfo(reason=code.name), error_details_pb2.BadRequest()
        for detail in status.details if status else ():
            detail.Unpack(info) or detail.Unpack(request)
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            message = f"{self._address} did not answer within {self._timeout:g} s"
        elif code is grpc.StatusCode.UNAVAILABLE and not status:
            cause = " ".join(message.split()).rpartition("last error: ")[2].partition(": ")[2] or message
            remedy = "check the address, TLS and that `neurond serve` runs"
            message = f"cannot reach {self._address}; {remedy} ({cause[:200]})"
        field = request.field_violations[0].field if request.field_violations else ""
        return (_ERRORS.get(info.reason) or _ERRORS.get(code, errors.NeurondError))(
            message, info.reason, field
        )


def _close(channel: grpc.Channel, local: LocalServer | None) -> None:
    channel.close()
    if local:
        local.stop()


def connect_locally(home: Path, timeout: float) -> Connection:
    server = LocalServer(home)
    channel = grpc.insecure_channel(server.address, [*_OPTIONS, ("grpc.enable_http_proxy", 0)])
    return Connection(channel, "the local server", timeout, local=server)


def tls_files(**given: str | os.PathLike[str] | None) -> dict[str, str | os.PathLike[str] | None]:
    """The paths of the ca, cert and key: as given, or else from their variables."""
    return {name: given.get(name) or os.environ.get(f"NEUROND_{name.upper()}") for name in _TLS_FILES}


def connect(
    address: str,
    timeout: float,
    token: str,
    insecure: bool,
    files: Mapping[str, str | os.PathLike[str] | None],
) -> Connection:
    """`files` holds the paths of the ca, cert and key, each of which may be absent."""
    target, token = address.removeprefix(_TLS_PREFIX).removeprefix("http://").rstrip("/"), token.strip()
    nearby = all(map(is_loopback, target.removeprefix(_SEVERAL[0]).removeprefix(_SEVERAL[1]).split(",")))
    options: list[tuple[str, int | str]] = [*_OPTIONS, ("grpc.enable_http_proxy", int(not nearby))]
    if target.startswith(_SEVERAL):
        options.append(("grpc.lb_policy_name", "round_robin"))
    if not (token.isascii() and token.isprintable()):
        raise errors.invalid("token", "must be printable ASCII")
    if address.startswith(_TLS_PREFIX) or any(files.values()):
        if bool(files.get("cert")) != bool(files.get("key")):
            raise errors.invalid("cert", "a client certificate needs both cert and key")
        roots, chain, key = (_read(name, files.get(name)) for name in _TLS_FILES)
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(roots, key, chain), options)
    elif token and not (nearby or insecure):
        raise errors.AccessError(
            f"will not send the token to {target} unencrypted. Set NEUROND_CA to the server's "
            "certificate, or on a network that you trust, NEUROND_INSECURE=1",
            "TOKEN_IN_THE_CLEAR",
        )
    else:
        channel = grpc.insecure_channel(target, options)
    return Connection(channel, target, timeout, token)


def _read(field: str, path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise errors.invalid(field, f"cannot read {path}: {error.strerror}") from None
