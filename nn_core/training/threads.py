"""Chooses how many threads train a network, and when they yield the CPU. No result depends on either."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nn_core.kernels.layout import LINE
from nn_core.kernels.team import Team

_SLICE_SECONDS = 0.05
_SHORTEST_TIMING = 0.01  # a shorter timing mostly measures the cost of starting threads
_LONGEST_WAIT = 64  # slices between trials
_LEAST_SHARE = 0.25  # of a core: with less, other work is filling the machine
_AVERAGING_SECONDS = 0.5


class ThreadTuner:
    """Chooses the number of threads by timing slices of the run.

    Now and then it tries half or twice as many for one slice, and keeps the change if that was quicker.
    """

    def __init__(self, most: int) -> None:
        self._set_most(most)
        self._size, self._speed = most, 0.0
        self._on_trial = 0  # the size being tried, if any
        self._wait, self._slices, self._upwards = 4, 0, True
        self._slice_rows, self._rows, self._seconds = 1, 0, 0.0

    def _set_most(self, most: int) -> None:
        self.most, self._pool = most, ThreadPoolExecutor(max(most - 1, 1), "training")

    def allow(self, most: int) -> None:
        """Raise the limit, and try more threads straight after the next slice."""
        self._set_most(most)
        self._slices, self._upwards = self._wait, True

    @property
    def threads(self) -> int:
        """How many threads the next slice will use."""
        return self._on_trial or self._size

    @property
    def slice_rows(self) -> int:
        """The rows to train on before the next pause. A trial is brief, in case it goes badly."""
        return max(1, self._slice_rows // (8 if self._on_trial else 1))

    def run(self, kernel: Callable[..., int], *arguments: Any) -> int:
        """Call `kernel` on each thread of a team, and return the leader's result."""
        size, arrivals = self.threads, np.zeros(2 * LINE, np.int64)[LINE:]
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
        """Record the latest slice's speed, and choose the size and the threads of the next."""
        self._slice_rows = int(min(4 * max(rows, self._slice_rows), rows / seconds * _SLICE_SECONDS)) + 1
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        if self.most > 1 and self._seconds >= _SHORTEST_TIMING:
            (self._end_trial if self._on_trial else self._maybe_start_trial)(self._rows / self._seconds)
            self._rows, self._seconds = 0, 0.0

    def _maybe_start_trial(self, speed: float) -> None:
        crowded = self._size > 1 and speed < self._speed / 2
        self._speed, self._slices = speed, self._slices + 1
        if crowded or self._slices >= self._wait:
            self._upwards = self._size == 1 or (self._upwards and self._size < self.most and not crowded)
            self._on_trial = min(2 * self._size, self.most) if self._upwards else math.ceil(self._size / 2)

    def _end_trial(self, speed: float) -> None:
        if speed > self._speed * (1.1 if self._upwards else 0.95):  # more threads must be clearly quicker
            self._size, self._speed, self._wait = self._on_trial, speed, 4
        else:
            self._wait, self._upwards = min(4 * self._wait, _LONGEST_WAIT), not self._upwards
        self._on_trial = self._slices = 0


class YieldPolicy:
    """Decides whether training yields the CPU after each pass, so that predictions need not wait for it.

    Linux lets even a low-priority process run on for milliseconds while another waits. But on a busy
    machine, yielding would starve the training, so it stops once its share of a core is small.
    """

    def __init__(self, *, long_passes: bool) -> None:
        self._enabled = long_passes and os.nice(0) > 0
        self._share = 0.5  # of a core, lately

    def allows(self, worked: float, seconds: float) -> bool:
        """Whether to yield in the next slice, given that this thread ran `worked` of the last `seconds`."""
        self._share += (worked / seconds - self._share) * min(1, seconds / _AVERAGING_SECONDS)
        return self._enabled and self._share > _LEAST_SHARE
