"""One call, as the service sees it whichever transport carries it."""

import time
from collections.abc import Callable
from typing import Self

from neurond_server.common.errors import log
from neurond_server.service.access import ANONYMOUS, Caller


class Call:
    """A transport makes one as the call arrives, and `CallPolicy` fills in who is calling, and about what."""

    __slots__ = ("caller", "cancel", "is_active", "is_traffic", "method", "on_end", "started", "subjects")

    def __init__(
        self,
        method: str,
        is_active: Callable[[], bool],  # whether the caller is still there
        on_end: Callable[[Callable[[], None]], bool],  # adds a callback; returns False if the call has ended
        cancel: Callable[[], object],  # ends it, from any thread
    ) -> None:
        self.method, self.is_active, self.on_end, self.cancel = method, is_active, on_end, cancel
        self.caller, self.started = ANONYMOUS, time.perf_counter()
        self.subjects: dict[str, str] = {}  # the first "network", "job" and "dataset" that it names
        self.is_traffic = True  # whether it counts among its network's predictions, if it is one

    @classmethod
    def brief(cls, method: str, caller: Caller) -> Self:
        """A known caller's call that will be over before anything could cancel it."""
        call = cls(method, lambda: True, lambda _: False, lambda: None)
        call.caller = caller
        return call

    def log(self, event: str, **fields: object) -> None:
        """Log an event, with the name of the call's token and what the call is about."""
        subjects = {kind: name[:100] for kind, name in self.subjects.items()}  # a caller may send any text
        log.info(event, extra={"fields": fields | subjects | {"token": self.caller.name}})
