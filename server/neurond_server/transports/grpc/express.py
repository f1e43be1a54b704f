"""A short line for single predictions.

Under a crowd of tiny calls, every further thread only adds to the fight for the GIL: two answer half
as many again as sixty. But two slow calls must not hold up the rest, so whoever has waited too long
is moved to the ordinary pool.
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

PATIENCE_SECONDS = 0.05
_THREADS = 2


class ExpressPool(ThreadPoolExecutor):
    def __init__(self, overflow: Executor) -> None:
        super().__init__(_THREADS, "express")
        self._overflow = overflow
        self._waiting: dict[Callable[[], object], float] = {}  # whoever removes a call runs it

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        call = partial(function, *arguments, **named)
        self._waiting[call] = time.monotonic()
        return super().submit(self._run, call)

    def relieve(self) -> None:
        """Move the calls that are overdue. Do this every PATIENCE_SECONDS."""
        overdue = time.monotonic() - PATIENCE_SECONDS
        for call, since in self._waiting.copy().items():
            if since < overdue and self._take(call):
                self._overflow.submit(call)

    def _run(self, call: Callable[[], object]) -> None:
        if self._take(call):
            call()

    def _take(self, call: Callable[[], object]) -> bool:
        return self._waiting.pop(call, None) is not None
