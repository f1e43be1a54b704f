"""A connection's gRPC channels, each opened by the first call that needs it."""

import os
import threading
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, cast

import grpc

from neurond import errors
from neurond._transport import forking as _forking
from neurond._transport.routing import Route


class Rpc:
    """One of a stub's methods, apart from any channel."""

    def __init__(self, kind: str, path: str, **options: object) -> None:
        self.name, self.on = path.rpartition("/")[2], methodcaller(kind, path, **options)


class _AnyChannel:
    def __getattr__(self, kind: str) -> Callable[..., object]:
        return partial(Rpc, kind)


# A stub made on this has an `Rpc` for each method.
ANY_CHANNEL = cast("grpc.Channel", _AnyChannel())


class Channels:
    """A gRPC channel for each route. A forked child opens its own.

    `prepare` is given each RPC's name before its first call.
    """

    def __init__(
        self, open_channel: Callable[[Route], grpc.Channel], prepare: Callable[[str], None] | None = None
    ) -> None:
        self._open_channel, self._prepare = open_channel, prepare
        self._closed = False
        self._start_afresh()

    def bind(self, route: Route, method: Rpc) -> Any:
        """The callable that makes this RPC by this route."""
        self._reset_if_forked()
        if bound := self._methods.get((route, method)):
            return bound
        _forking.check_usable()
        with self._lock:
            if self._closed:
                raise errors.closed()
            if self._prepare:
                self._prepare(method.name)
            if route not in self._channels:
                self._channels[route] = self._open_channel(route)
            return self._methods.setdefault((route, method), method.on(self._channels[route]))

    def retire(self) -> None:
        """Leave the open channels to the calls that they have. Later calls open others."""
        with self._lock:
            self._retired += self._channels.values()
            self._channels.clear()
            self._methods.clear()

    def close(self) -> None:
        self._reset_if_forked()
        with self._lock:
            self._closed = True
            self._methods.clear()
            for channel in (*self._channels.values(), *self._retired):
                channel.close()

    def _reset_if_forked(self) -> None:
        if self._process != os.getpid():
            _forking.abandon((self._channels, self._retired))
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._channels: dict[Route, grpc.Channel] = {}
        self._retired: list[grpc.Channel] = []
        self._methods: dict[tuple[Route, object], Any] = {}
        self._lock = threading.Lock()
        self._process = os.getpid()
