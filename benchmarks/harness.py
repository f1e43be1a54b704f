"""What the suites share: their options, fair timing, and Markdown."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREAD_COUNTS = sorted({1, min(CORES, 4), CORES})  # of which each peer gets its best

_SETTLE_SECONDS = 0.05  # a thread pool spins for a moment after its work, which would rob the next side

Side = TypeVar("Side")


@dataclass(frozen=True)
class Options:
    names: list[str]
    quick: bool
    scratch: Path
    data: Path | None
    skip_catboost: bool
    models: Path | None
    fashion: Path
    embeddings: Path | None
    epochs: int | None

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 5

    def chosen(self, cases: Collection[str]) -> list[str]:
        if unknown := [name for name in self.names if name not in cases]:
            raise SystemExit(f"no case {', '.join(unknown)}; choose from {', '.join(cases)}")
        return self.names or list(cases)


@dataclass(frozen=True)
class Figure:
    """Repeated measurements, shown as their median and half their range."""

    samples: list[float]
    suffix: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        spread = (max(self.samples) - min(self.samples)) / 2 / self.median
        return number(self.median) + f" ±{spread:.0%}" * (len(self.samples) > 1) + self.suffix


def interleave(sides: Mapping[Side, Callable[[], float]], rounds: int) -> dict[Side, Figure]:
    """The sides take turns, so that the machine's moods fall on all alike."""
    figures = {name: Figure([]) for name in sides}
    for _ in range(rounds):
        for name, measure in sides.items():
            time.sleep(_SETTLE_SECONDS)
            figures[name].samples.append(measure())
    return figures


def fastest(variants: Mapping[Side, Callable[[], float]]) -> Side:
    """Which of a peer's set-ups has the highest rate."""
    rates = interleave(variants, 2 * (len(variants) > 1))
    return max(variants, key=lambda name: max(rates[name].samples, default=0))


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def against(value: float, *, least: float | None = None, most: float | None = None) -> tuple[str, str]:
    """Two cells: a figure, and its target with the verdict."""
    met = (least is None or value >= least) and (most is None or value <= most)
    bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", least), ("≤", most)) if bound is not None]
    return f"{value:.4g}", f"{', '.join(bounds)}: {'met' if met else '**missed**'}" if bounds else ""


def heading(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def note(text: str) -> None:
    print(f"\n{text}\n", flush=True)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {CORES} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, load {psutil.getloadavg()[0]:.1f} at the "
        f"start. NEUROND_THREADS is {os.environ.get('NEUROND_THREADS', 'unset')}."
    )
