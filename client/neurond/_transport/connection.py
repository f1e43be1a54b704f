"""A channel to a server: its security, its retries, and its errors as the client's own."""

import os
import queue
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc

from neurond import errors
from neurond._transport import forking as _forking
from neurond._transport import interruption as _interruption
from neurond._transport.channels import ANY_CHANNEL, Channels
from neurond._transport.local import LocalServer
from neurond._transport.routing import OwnServers, Route, route_to
from neurond.protocol import certificates
from neurond.protocol.addresses import SEVERAL, addresses_in, is_loopback, target_of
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


class Connection:
    """A connection to one server. Calls take `route`, unless `own` is given to choose one for each call."""

    retry_seconds = 5.0
    stub = NetworkServiceStub(ANY_CHANNEL)
    _check: Any = ANY_CHANNEL.unary_unary("/grpc.health.v1.Health/Check")

    def __init__(
        self,
        open_channel: Callable[[Route], grpc.Channel],
        route: Route,
        timeout: float,
        *,
        own: OwnServers | None = None,
        local: LocalServer | None = None,
    ) -> None:
        self._channels = Channels(open_channel, local.prepare_for if local else None)
        self._route, self._own, self._timeout = route, own, timeout
        self._address = "the local server" if local else route.target
        self._reached = False
        # Also runs when the last user lets go, or at exit, so that no worker outlives a careless script.
        self.close = weakref.finalize(self, _close, self._channels, local)

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Any, Reply]", request: object) -> Reply:
        """Make a unary call, with retries. They are safe, since each call only reads or has a request id."""

        def attempt() -> Reply:
            bound, metadata = self._bind(method)
            _forking.busy.add(attempt_key := object())
            try:
                if not _interruption.current.get():  # a blocking call is quicker, but cannot be cancelled
                    reply: Reply = bound(request, self._timeout, metadata)
                    return reply
                future = bound.future(request, self._timeout, metadata)
                return cast("Reply", _interruption.wait(future, future.result))
            except grpc.RpcError as error:
                raise self._translate(error) from None
            except KeyboardInterrupt:  # it may have left the channel's lock held, so that streams would hang
                self._channels.retire()
                raise
            finally:
                _forking.busy.discard(attempt_key)

        return self.retrying(attempt)

    def is_serving(self) -> bool:
        return bool(self.call(self._check, b"") == _SERVING)

    def retrying(self, attempt: Callable[[], Reply], seconds: float = 0.0) -> Reply:
        """Retry an action while the server is unreachable. If it was never reached, fail at once."""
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
        return self._replies(self._open_stream(method, request), [])

    def send(self, method: "grpc.StreamUnaryMultiCallable[Any, Reply]", requests: Iterable[object]) -> Reply:
        call, faults = self._start(method, requests, future=True)
        (reply,) = self._replies(call, faults, lambda: [_interruption.wait(call, call.result)])
        return reply  # type: ignore[no-any-return]

    def exchange(
        self,
        method: "grpc.StreamStreamMultiCallable[Any, Reply]",
        requests: Iterable[object],
        on_end: Callable[[], object] = lambda: None,
    ) -> Iterator[Reply]:
        """Open a two-way stream. `on_end` is called however it ends, so that `requests` can stop waiting."""
        call, faults = self._start(method, requests)
        _when_ended(call, on_end)
        return self._replies(call, faults)

    def _bind(self, method: Any) -> tuple[Any, object]:
        """The callable for an RPC, and the metadata to give it."""
        if not self.close.alive:
            raise errors.closed()
        route = self._own.route() if self._own else self._route
        return self._channels.bind(route, method), route.metadata

    def _open_stream(self, method: object, request: object, *, future: bool = False) -> Any:
        bound, metadata = self._bind(method)
        _forking.busy.add(opening := object())
        call = None
        try:
            with _interruption.ctrl_c_postponed():
                _forking.busy.add(call := (bound.future if future else bound)(request, metadata=metadata))
                _when_ended(call, partial(_forking.busy.discard, call))
        except KeyboardInterrupt:
            _cancel(call)
            raise
        finally:
            _forking.busy.discard(opening)
        return call

    def _start(
        self, method: object, requests: Iterable[object], *, future: bool = False
    ) -> tuple[Any, list[Exception]]:
        """Keeps any error from producing the requests, which gRPC would swallow on its own thread."""
        faults: list[Exception] = []
        started: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def guarded() -> Iterator[object]:
            try:
                yield from requests
            except Exception as error:
                faults.append(error)
                started.get().cancel()  # ending the stream would pass off a part as the whole

        started.put(call := self._open_stream(method, guarded(), future=future))
        return call, faults

    def _replies(
        self, call: Any, faults: list[Exception], replies: Callable[[], Iterable[Any]] | None = None
    ) -> Iterator[Any]:
        def wait_for_one() -> Any:
            _forking.check_usable()
            return _interruption.wait(call, lambda: next(call, None))

        def read() -> Iterator[Any]:
            try:
                for reply in replies() if replies else iter(wait_for_one, None):
                    self._reached = True
                    yield reply
            except (grpc.RpcError, grpc.FutureCancelledError):
                raise faults[0] if faults else self._translate(call) from None
            finally:
                _cancel(call)

        reader = read()
        weakref.finalize(reader, _cancel, call)  # one that is dropped unread never reaches its `finally`
        return reader

    def _translate(self, call: Any) -> errors.NeurondError:
        from google.rpc import error_details_pb2
        from grpc_status import rpc_status

        code, message, status = call.code(), call.details() or "", rpc_status.from_call(call)
        info, request = error_details_pb2.ErrorInfo(reason=code.name), error_details_pb2.BadRequest()
        for detail in status.details if status else ():
            detail.Unpack(info) or detail.Unpack(request)
        if code is grpc.StatusCode.UNAUTHENTICATED and self._own and self._own.route().metadata:
            return errors.UnavailableError(f"{self._address} was still starting; try again", "UNAVAILABLE")
        if code is grpc.StatusCode.CANCELLED:  # by this client's closing, or by a server that is stopping
            gone = errors.UnavailableError(f"{self._address} dropped the call; try again", "UNAVAILABLE")
            return gone if self.close.alive else errors.closed()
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


def _when_ended(call: Any, callback: Callable[[], object]) -> None:
    if not call.add_callback(callback):
        callback()


def _cancel(call: Any) -> None:
    if call in _forking.busy:  # or else it has ended, or is the parent process's
        call.cancel()


def _close(channels: Channels, local: LocalServer | None) -> None:
    channels.close()
    if local:
        local.stop()


def connect_locally(home: Path, timeout: float) -> Connection:
    server = LocalServer(home)
    options, route = [*_OPTIONS, ("grpc.enable_http_proxy", 0)], route_to(server.address, server.token)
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
    if chain and not certificates.is_usable(chain):
        raise errors.invalid("cert", f"{files['cert']} {certificates.UNUSABLE}")
    return grpc.ssl_channel_credentials(roots, key, chain)


def _read(field: str, path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise errors.invalid(field, f"cannot read {path}: {error.strerror}") from None
