"""Single calls whose request has yet to arrive. Each holds a thread, so they may not take them all."""

import time
from collections.abc import Iterator
from typing import TypeVar

import grpc

from neurond_server.common.errors import log

Request = TypeVar("Request")

_STALLED_SECONDS = 1.0


class Lobby:
    def __init__(self) -> None:
        self._since: dict[grpc.ServicerContext, float] = {}  # the longest waiting first

    def receive(self, requests: Iterator[Request], context: grpc.ServicerContext) -> Request | None:
        self._since[context] = time.monotonic()
        try:
            return next(requests, None)
        finally:
            del self._since[context]

    def thin(self, room: int) -> None:
        """Cancel the stalled calls that there is no room for. While there is, a slow link is no fault."""
        waiting, overdue = list(self._since.copy().items()), time.monotonic() - _STALLED_SECONDS
        if stalled := [call for call, since in waiting[: max(len(waiting) - room, 0)] if since < overdue]:
            log.warning("cancelled calls that sent no request", extra={"fields": {"calls": len(stalled)}})
        for call in stalled:
            call.cancel()
