"""A channel to a server: its security, its retries, and its errors as the client's own."""

import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc

from neurond import _interruption, errors
from neurond._local import LocalServer
from neurond._routing import OwnServers, Route, route_to
from neurond.addresses import SEVERAL, addresses_in, is_loopback, target_of
from neurond.v1.service_pb2_grpc import NetworkServiceStub

Reply = TypeVar("Reply")

_TLS_PREFIX = "https://"
_TLS_FILES = ("ca", "cert", "key")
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
    grpc.StatusCode.DATA_LOSS: errors.DamagedError,
    grpc.StatusCode.UNAUTHENTICATED: errors.AccessError,
    grpc.StatusCode.PERMISSION_DENIED: errors.AccessError,
    grpc.StatusCode.ABORTED: errors.JobError,
    grpc.StatusCode.UNAVAILABLE: errors.UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.UnavailableError,
}


class _AnyChannel:
    """A stub made on this has, for each RPC, a function that binds that RPC to a real channel."""

    def __getattr__(self, kind: str) -> Callable[..., object]:
        return partial(methodcaller, kind)


_ANY_CHANNEL = cast("grpc.Channel", _AnyChannel())


class Connection:
    """Calls take `route`, unless `own` is there to choose one. Each route has its own channel."""

    retry_seconds = 5.0
    stub = NetworkServiceStub(_ANY_CHANNEL)
    _check: Any = _ANY_CHANNEL.unary_unary("/grpc.health.v1.Health/Check")

    def __init__(
        self,
        open_channel: Callable[[Route], grpc.Channel],
        route: Route,
        timeout: float,
        *,
        own: OwnServers | None = None,
        local: LocalServer | None = None,
    ) -> None:
        self._open_channel, self._route, self._own, self._timeout = open_channel, route, own, timeout
        self._address = "the local server" if local else route.target
        self._reached = False
        self._channels: dict[Route, grpc.Channel] = {}
        self._methods: dict[tuple[Route, object], Any] = {}
        self._lock = threading.RLock()
        # Also runs when the last user lets go, or at exit, so that no worker outlives a careless script.
        self.close = weakref.finalize(self, _close, self._lock, self._channels, local)

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Any, Reply]", request: object) -> Reply:
        """Every single call only reads or carries a request id, so it is safe to repeat."""

        def attempt() -> Reply:
            try:
                if not _interruption.current.get():  # a blocking call is quicker, but cannot be cancelled
                    return cast("Reply", self._invoke(method, request, self._timeout))
                future = self._invoke(method, request, self._timeout, future=True)
                return cast("Reply", _interruption.wait(future, future.result))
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
        call, faults = self._start(method, requests, future=True)
        (reply,) = self._replies(call, faults, lambda: [_interruption.wait(call, call.result)])
        return reply  # type: ignore[no-any-return]

    def exchange(
        self, method: "grpc.StreamStreamMultiCallable[Any, Reply]", requests: Iterable[object]
    ) -> Iterator[Reply]:
        return self._replies(*self._start(method, requests))

    def _invoke(
        self, method: Any, request: object, timeout: float | None = None, *, future: bool = False
    ) -> Any:
        if not self.close.alive:
            raise errors.closed()
        route = self._own.route() if self._own else self._route
        bound = self._methods.get((route, method)) or self._bind(route, method)
        return (bound.future if future else bound)(request, timeout=timeout, metadata=route.metadata)

    def _bind(self, route: Route, method: Callable[[grpc.Channel], Any]) -> Any:
        with self._lock:
            if not self.close.alive:
                raise errors.closed()
            if route not in self._channels:
                self._channels[route] = self._open_channel(route)
            return self._methods.setdefault((route, method), method(self._channels[route]))

    def _start(
        self, method: object, requests: Iterable[object], *, future: bool = False
    ) -> tuple[Any, list[Exception]]:
        """gRPC draws requests on a thread of its own, and would swallow what goes wrong there."""
        faults: list[Exception] = []
        started: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def guarded() -> Iterator[object]:
            try:
                yield from requests
            except Exception as error:
                faults.append(error)
                started.get().cancel()  # ending the stream would pass off a part as the whole

        started.put(call := self._invoke(method, guarded(), future=future))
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
        if code is grpc.StatusCode.UNAUTHENTICATED and self._own and self._own.route().metadata:
            return errors.UnavailableError(f"{self._address} was still starting; try again", "UNAVAILABLE")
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


def _close(lock: threading.RLock, channels: dict[Route, grpc.Channel], local: LocalServer | None) -> None:
    with lock:
        for channel in channels.values():
            channel.close()
    if local:
        local.stop()


def connect_locally(home: Path, timeout: float) -> Connection:
    server = LocalServer(home)
    options, route = [*_OPTIONS, ("grpc.enable_http_proxy", 0)], route_to(server.address, "")
    return Connection(lambda _: grpc.insecure_channel(route.target, options), route, timeout, local=server)


def tls_files(**given: str | os.PathLike[str] | None) -> dict[str, str | os.PathLike[str] | None]:
    """The paths of the ca, cert and key: as given, or else from their variables."""
    return {name: given.get(name) or os.environ.get(f"NEUROND_{name.upper()}") for name in _TLS_FILES}


def connect(
    address: str,
    timeout: float,
    token: str,
    insecure: bool,
    files: Mapping[str, str | os.PathLike[str] | None],
    home: Path | None = None,
) -> Connection:
    """`files` holds the paths of the ca, cert and key, each of which may be absent.

    With no token, a server of the store in `home` is sent its own.
    """
    target, token = target_of(address), token.strip()
    addresses = addresses_in(target)
    nearby = all(map(is_loopback, addresses))
    if not (token.isascii() and token.isprintable()):
        raise errors.invalid("token", "must be printable ASCII")
    credentials = _credentials(files) if address.startswith(_TLS_PREFIX) or any(files.values()) else None
    if token and not (credentials or nearby or insecure):
        raise errors.AccessError(
            f"will not send the token to {target} unencrypted. Set NEUROND_CA to the server's "
            "certificate, or on a network that you trust, NEUROND_INSECURE=1",
            "TOKEN_IN_THE_CLEAR",
        )

    def open_channel(route: Route) -> grpc.Channel:
        direct = nearby or (route.metadata and not token)  # the store's token never goes through a proxy
        options: list[tuple[str, int | str]] = [
            *_OPTIONS,
            ("grpc.enable_http_proxy", int(not direct)),
            ("grpc.default_authority", addresses[0]),  # the name that the certificate must have
            ("grpc.lb_policy_name", "round_robin" if target.startswith(SEVERAL) else "pick_first"),
        ]
        if credentials:
            return grpc.secure_channel(route.target, credentials, options)
        return grpc.insecure_channel(route.target, options)

    own = OwnServers(home, target) if home and not token else None
    return Connection(open_channel, route_to(target, token), timeout, own=own)


def _credentials(files: Mapping[str, str | os.PathLike[str] | None]) -> grpc.ChannelCredentials:
    if bool(files.get("cert")) != bool(files.get("key")):
        raise errors.invalid("cert", "a client certificate needs both cert and key")
    roots, chain, key = (_read(name, files.get(name)) for name in _TLS_FILES)
    return grpc.ssl_channel_credentials(roots, key, chain)


def _read(field: str, path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise errors.invalid(field, f"cannot read {path}: {error.strerror}") from None
