"""Failing at once while a service is away, so that calls do not pile up waiting for it."""

import threading
from collections.abc import Callable

from neurond_server.common.errors import Reason, ServiceError


class Outage:
    """`probe` is a small request to the service, which raises what `begin` returns if it is still away."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe, self._probing = probe, threading.Lock()
        self._message = ""

    def begin(self, message: str) -> ServiceError:
        self._message = message
        return ServiceError(Reason.UNAVAILABLE, message)

    def check(self) -> None:
        """Raise if the service is away. One caller at a time waits to find out whether it is back."""
        if not (message := self._message):
            return
        if not self._probing.acquire(blocking=False):
            raise ServiceError(Reason.UNAVAILABLE, message)
        try:
            self._probe()
            self._message = ""
        finally:
            self._probing.release()
