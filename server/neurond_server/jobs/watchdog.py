"""Tells a job that has deadlocked from one that is slow, or is waiting for a good reason."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nn_core.resources import available_cores

_PATIENCE = 6  # checks in a row without a step. The clock is no guide, since a machine can be suspended.
_BUSY = 0.02  # of a core: more than the threads that only poll and report use together


class Watchdog:
    """A job hangs if it takes no step, and either uses no CPU or far more than any step could need."""

    def __init__(self) -> None:
        self._step_seconds = math.inf
        self._waits: list[None] = []
        self._stepped, self._idle_checks = True, 0
        self._background_seconds: dict[int, float] = {}
        self._at_step = self._at_work = 0.0  # the CPU time used by then

    def step(self) -> None:
        self._stepped = True

    def limit_steps(self, cpu_seconds: float) -> None:
        """Set the most CPU time that a step may take, which catches threads that spin in a deadlock."""
        self.step()
        self._step_seconds = cpu_seconds

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For a wait that may take any time. It also counts as a step."""
        self._waits.append(None)
        try:
            yield
        finally:
            self.step()
            self._waits.pop()

    def discount_thread(self) -> None:
        """Leave the calling thread's CPU time out of what counts as the job's work."""
        self._background_seconds[threading.get_ident()] = time.thread_time()

    def hangs(self, interval: float) -> bool:
        """Whether the job seems to hang. Call it every `interval` seconds."""
        self.discount_thread()
        used = time.process_time() - sum(self._background_seconds.copy().values())
        if self._waits or self._stepped:
            self._stepped, self._idle_checks, self._at_step, self._at_work = False, 0, used, used
        elif used - self._at_work > _BUSY * _PATIENCE * interval:
            self._idle_checks, self._at_work = 0, used
        else:
            self._idle_checks += 1
        spinning = used - self._at_step > self._step_seconds + _PATIENCE * interval * available_cores()
        return spinning or self._idle_checks >= _PATIENCE
