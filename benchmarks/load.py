"""Ways to press a server, each for a moment. A call is a function of no arguments."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness import timed

IN_FLIGHT = 64


@dataclass(frozen=True)
class Call:
    """A gRPC method and a request that is already bytes, so that every side costs the client the same."""

    method: Any
    request: bytes
    metadata: tuple[tuple[str, str], ...]

    def __call__(self) -> bytes:
        return bytes(self.method(self.request, metadata=self.metadata))


def _durations(call: Callable[[], object], seconds: float) -> list[float]:
    deadline, durations = time.perf_counter() + seconds, [timed(call)]
    while time.perf_counter() < deadline:
        durations.append(timed(call))
    return durations


def microseconds(call: Callable[[], object], seconds: float, percentile: int = 50) -> float:
    return float(np.percentile(_durations(call, seconds), percentile) * 1e6)


def rate(call: Callable[[], object], seconds: float, rows: int = 1) -> float:
    """Rows a second, one call at a time."""
    return float(rows / np.mean(_durations(call, seconds)))


def crowded_rate(call: Call, seconds: float) -> float:
    """Calls a second, with IN_FLIGHT of them under way."""
    started, count = time.perf_counter(), IN_FLIGHT
    futures = deque(call.method.future(call.request, metadata=call.metadata) for _ in range(IN_FLIGHT))
    while futures:
        futures.popleft().result()
        if time.perf_counter() - started < seconds:
            futures.append(call.method.future(call.request, metadata=call.metadata))
            count += 1
    return count / (time.perf_counter() - started)


def streamed_rate(call: Call, seconds: float) -> float:
    """Messages a second over one stream. Their number is fixed, as sending runs far ahead of replies."""
    count = int(5000 * seconds)
    return count / timed(lambda: list(call.method(iter([call.request] * count), metadata=call.metadata)))
