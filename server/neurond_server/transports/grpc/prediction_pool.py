"""A pool of two threads for the unary predictions that cannot join a batch.

With many short calls, more threads only compete for the GIL: two answer 1.5 times as many as sixty. So that
two slow calls cannot hold up the rest, a call that has waited too long moves to the general pool.
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

OVERDUE_SECONDS = 0.05
_THREADS = 2


class PredictionPool(ThreadPoolExecutor):
    def __init__(self, overflow: Executor) -> None:
        super().__init__(_THREADS, "predict")
        self._overflow = overflow
        self._waiting: dict[Callable[[], object], float] = {}  # whoever removes a call runs it

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        call = partial(function, *arguments, **named)
        self._waiting[call] = time.monotonic()
        return super().submit(self._run, call)

    def move_overdue(self) -> None:
        """Move the calls that are overdue. Do this every OVERDUE_SECONDS."""
        overdue = time.monotonic() - OVERDUE_SECONDS
        for call, since in self._waiting.copy().items():
            if since < overdue and self._take(call):
                self._overflow.submit(call)

    def _run(self, call: Callable[[], object]) -> None:
        if self._take(call):
            call()

    def _take(self, call: Callable[[], object]) -> bool:
        return self._waiting.pop(call, None) is not None
