"""How one network shares the machine: threads, pauses and policy. No result depends on them."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nn_core.kernels.layout import LINE
from nn_core.kernels.team import Team

_SLICE_SECONDS = 0.05
_TELLING_SECONDS = 0.01  # less says more about starting threads than about their speed
_LONGEST_WAIT = 64  # slices between trials
_CROWDED = 0.25  # of a core: with less, other work is filling the machine
_MEMORY_SECONDS = 0.5


class ThreadTuner:
    """Now and then tries half or twice as many threads, since a busy machine favours fewer."""

    def __init__(self, most: int) -> None:
        self._most, self._pool = most, ThreadPoolExecutor(max(most - 1, 1), "crew")
        self._size, self._speed = most, 0.0
        self._on_trial = 0  # the size being tried, if any
        self._wait, self._slices, self._upwards = 4, 0, True
        self._slice_rows, self._rows, self._seconds = 1, 0, 0.0

    @property
    def slice_rows(self) -> int:
        """The rows to train on before the next pause. A trial is brief, in case it goes badly."""
        return max(1, self._slice_rows // (4 if self._on_trial else 1))

    def run(self, kernel: Callable[..., int], *arguments: Any) -> int:
        size, arrivals = self._on_trial or self._size, np.zeros(2 * LINE, np.int64)[LINE:]
        helpers = []
        try:
            for rank in range(1, size):
                helpers.append(self._pool.submit(kernel, *arguments, Team(size, rank, arrivals)))
            return kernel(*arguments, Team(size, 0, arrivals))
        finally:
            arrivals[1] = True  # Ctrl-C may come before the leader starts, and must leave no one waiting
            for helper in helpers:
                helper.result()

    def review(self, rows: int, seconds: float) -> None:
        """Hear how the latest slice went."""
        self._slice_rows = int(min(4 * max(rows, self._slice_rows), rows / seconds * _SLICE_SECONDS)) + 1
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        if self._most > 1 and self._seconds >= _TELLING_SECONDS:
            (self._conclude if self._on_trial else self._consider)(self._rows / self._seconds)
            self._rows, self._seconds = 0, 0.0

    def _consider(self, speed: float) -> None:
        crowded = self._size > 1 and speed < self._speed / 2
        self._speed, self._slices = speed, self._slices + 1
        if crowded or self._slices >= self._wait:
            self._upwards = self._size == 1 or (self._upwards and self._size < self._most and not crowded)
            self._on_trial = min(2 * self._size, self._most) if self._upwards else math.ceil(self._size / 2)

    def _conclude(self, speed: float) -> None:
        if speed > self._speed * (1.1 if self._upwards else 0.95):  # a core is not taken for a trifle
            self._size, self._speed, self._wait = self._on_trial, speed, 4
        else:
            self._wait, self._upwards = min(4 * self._wait, _LONGEST_WAIT), not self._upwards
        self._on_trial = self._slices = 0


class YieldPolicy:
    """Whether to offer the core after each pass.

    Linux lets even a nice process run on for milliseconds while a prediction waits. But on a crowded
    machine every offer is taken, and the training would starve.
    """

    def __init__(self, *, long_passes: bool) -> None:
        self._willing = long_passes and os.nice(0) > 0
        self._share = 0.5  # of a core, lately

    def allows(self, worked: float, seconds: float) -> bool:
        """Hear for how much of the latest slice this thread was running."""
        self._share += (worked / seconds - self._share) * min(1, seconds / _MEMORY_SECONDS)
        return self._willing and self._share > _CROWDED
