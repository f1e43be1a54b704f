"""Large CSV files through the CLI in local mode: time, and memory over all its processes."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.made_up import COLUMNS, numbers, write
from benchmarks.processes import NEUROND
from nn_core.api import warm_up

SIZES = {"100k": 100_000, "1m": 1_000_000}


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


def measure(name: str, options: Options) -> float:
    """Print one size's row, and return its time to train."""
    rows, path = SIZES[name] // (50 if options.quick else 1), options.scratch / "rows.csv"
    write(path, numbers, rows)
    epochs = ["--epochs", str(options.epochs)] if options.epochs else []
    training, scoring = cost_of("train", name, path, "--target", "y", *epochs), cost_of("predict", name, path)
    seconds = training.first_progress or 0, training.seconds, scoring.seconds
    memory = f"{scoring.gigabytes:.2f}", *against(round(training.gigabytes, 2), most=2)
    row(f"{rows:,}", number(path.stat().st_size / 1e6), *map(number, seconds), *memory)
    return training.seconds


def run(options: Options) -> None:
    names = options.chosen(SIZES)
    warm_up()
    times = "To first progress, s", "train, s", "predict, s"
    heading(f"Rows by {COLUMNS}", "File, MB", *times, "predict, GB", "train, GB", "Target")
    seconds = {name: measure(name, options) for name in names}
    note("The time to first progress covers starting, storing the file, reading it and encoding it.")
    if seconds.keys() == SIZES.keys():
        ratio, verdict = against(seconds["1m"] / seconds["100k"], most=10)
        print(f"Ten times the rows took {ratio} times as long to train ({verdict}).")
