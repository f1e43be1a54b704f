"""Background callers, and how long their calls took."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

_MOST_ROUNDS, _MOST_SECONDS = 100_000, 3600


@contextmanager
def repeating(actions, pause):
    """Repeat each action on a thread of its own. Yields an event that is set if one of them fails."""
    over, deadline = threading.Event(), time.monotonic() + _MOST_SECONDS

    def repeat(action):
        try:
            for _ in range(_MOST_ROUNDS):
                action()
                if over.wait(pause) or time.monotonic() > deadline:
                    break
        except BaseException:
            over.set()
            raise

    with ThreadPoolExecutor(len(actions)) as pool:
        loops = [pool.submit(repeat, action) for action in actions]
        try:
            yield over
        finally:
            over.set()
    for loop in loops:
        loop.result()


def timed(action, seconds):
    """Act, and add the time that it took to `seconds`."""
    started = time.perf_counter()
    result = action()
    seconds.append(time.perf_counter() - started)
    return result


def percentiles(seconds):
    found = np.percentile(seconds, [50, 99, 100]) * 1000
    return dict(zip(("p50_ms", "p99_ms", "max_ms"), found.round(2).tolist(), strict=True))
