"""Tracks unary calls whose request has not arrived. Most hold a thread, so their number is bounded."""

import time
from collections.abc import Iterator
from typing import TypeAlias, TypeVar

import grpc

from neurond_server.common.errors import log
from neurond_server.transports.grpc.polling import Context

Request = TypeVar("Request")
_Context: TypeAlias = grpc.ServicerContext | Context

_STALLED_SECONDS = 1.0


class PendingRequests:
    def __init__(self) -> None:
        self._since: dict[_Context, float] = {}  # the longest waiting first

    def receive(self, requests: Iterator[Request], context: grpc.ServicerContext) -> Request | None:
        """Wait for a call's request."""
        self.add(context)
        try:
            return next(requests, None)
        finally:
            self.remove(context)

    def add(self, context: _Context) -> None:
        self._since[context] = time.monotonic()

    def remove(self, context: _Context) -> None:
        del self._since[context]

    def cancel_stalled(self, room: int) -> None:
        """Cancel the stalled calls beyond the newest `room`. While threads are free, a slow link may wait."""
        waiting, overdue = list(self._since.copy().items()), time.monotonic() - _STALLED_SECONDS
        if stalled := [call for call, since in waiting[: max(len(waiting) - room, 0)] if since < overdue]:
            log.warning("cancelled calls that sent no request", extra={"fields": {"calls": len(stalled)}})
        for call in stalled:
            call.cancel()
