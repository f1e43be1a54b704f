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


class _AnyChannel:
    def __getattr__(self, kind: str) -> Callable[..., object]:
        return partial(methodcaller, kind)


# A stub made on this has, for each RPC, a function that `Channels.bind` takes.
ANY_CHANNEL = cast("grpc.Channel", _AnyChannel())


class Channels:
    """A gRPC channel for each route. A forked child opens its own."""

    def __init__(self, open_channel: Callable[[Route], grpc.Channel]) -> None:
        self._open_channel = open_channel
        self._closed = False
        self._start_afresh()

    def bind(self, route: Route, method: Callable[[grpc.Channel], Any]) -> Any:
        """The callable that makes this RPC by this route."""
        self._leave_the_parents()
        if bound := self._methods.get((route, method)):
            return bound
        _forking.check_usable()
        with self._lock:
            if self._closed:
                raise errors.closed()
            if route not in self._channels:
                self._channels[route] = self._open_channel(route)
            return self._methods.setdefault((route, method), method(self._channels[route]))

    def close(self) -> None:
        self._leave_the_parents()
        with self._lock:
            self._closed = True
            self._methods.clear()
            for channel in self._channels.values():
                channel.close()

    def _leave_the_parents(self) -> None:
        if self._process != os.getpid():
            _forking.abandon(self._channels)
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._channels: dict[Route, grpc.Channel] = {}
        self._methods: dict[tuple[Route, object], Any] = {}
        self._lock = threading.Lock()
        self._process = os.getpid()
