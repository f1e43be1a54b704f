"""Ways to time calls from Python, one at a time. A call is a function of no arguments."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from benchmarks.harness import timed


@dataclass(frozen=True)
class Call:
    """A gRPC method and a request that is already bytes, so that every side costs the client the same."""

    method: Any
    request: bytes
    authorization: str

    @cached_property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", self.authorization),)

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


def streamed_rate(call: Call, seconds: float) -> float:
    """Messages a second over one stream. Their number is fixed, as sending runs far ahead of replies."""
    count = int(5000 * seconds)
    return count / timed(lambda: list(call.method(iter([call.request] * count), metadata=call.metadata)))
