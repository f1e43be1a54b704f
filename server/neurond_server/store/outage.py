"""Makes calls fail at once while the database or bucket is unreachable, so that they do not pile up."""

import threading
from collections.abc import Callable

from neurond_server.common.errors import Reason, ServiceError


class Outage:
    """Tracks whether a service is unreachable.

    `probe` sends it a small request, and raises the error from `begin` if that fails.
    """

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
