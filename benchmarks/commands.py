"""What one command costs: its time, and its memory over all its processes."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.processes import NEUROND


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    first_progress: float | None


def peak_bytes(process: psutil.Popen) -> int:
    """Resident memory summed over the family, which counts a shared library once for each process."""
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        time.sleep(0.05)
    return peak


def cost_of(*arguments: str | Path) -> Cost:
    started = time.perf_counter()
    command = [*NEUROND, *arguments]
    with (
        psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(1) as watcher,
    ):
        peak = watcher.submit(peak_bytes, process)
        said = [(time.perf_counter() - started, line) for line in process.stderr]
    assert process.returncode == 0, "".join(line for _, line in said)
    first_progress = next((seconds for seconds, line in said if line.startswith("epoch")), None)
    return Cost(time.perf_counter() - started, peak.result() / 1e9, first_progress)
