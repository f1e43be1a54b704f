"""A training's progress reports, and the monitor that receives them and can cancel it."""

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nn_core.features.kinds import Feature
from nn_core.networks.architecture import Architecture

REPORT_SECONDS = 0.2

Snapshot: TypeAlias = dict[str, NDArray[Any]]


def fingerprint(*facts: object) -> NDArray[np.int64]:
    """A checksum of how a training is set up. A checkpoint is resumed only if its fingerprint matches."""
    return np.array([zlib.crc32(repr(facts).encode())])


class Stop(StrEnum):
    """The rule that ended a training."""

    EPOCHS = "epochs"
    MAX_ROWS = "max_rows"
    TIME_LIMIT = "time_limit"
    TARGET_ERROR = "target_error"
    STREAK = "streak"
    NO_IMPROVEMENT = "no_improvement"
    TRIALS = "trials"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class LatestRow:
    """The last row that a small network saw, with its answer from before it learned from it."""

    inputs: list[float]
    targets: list[float]
    outputs: list[float]
    correct: bool


@dataclass(frozen=True)
class Trial:
    number: int  # from 1, which is the default recipe
    loss: float  # log loss or RMSE, on the held-out folds
    seconds: float
    settings: dict[str, Any]  # those that the search chose


@dataclass(frozen=True)
class Leaderboard:
    best: list[Trial]  # the best first
    finished: int
    pruned: int
    default_loss: float


@dataclass(frozen=True)
class PlaneFrame:
    """A two-input network's answers on a grid, whose rows follow the second input."""

    epoch: int
    attempt: int
    corners: NDArray[np.float64]  # (2, 2): the grid's lowest and its highest
    classes: NDArray[np.int8]  # (side, side): the one picked, or -1
    strengths: NDArray[np.uint8]  # (side, side): that class's lead, or the output within the targets' range
    neurons: NDArray[np.float32]  # (neurons, 3) of the first layer, if they are few
    points: NDArray[np.float64]  # (rows, 3): both inputs and the target. Only a first frame has any
    labels: Sequence[object]  # the classes, in a first frame


@dataclass(frozen=True)
class Progress:
    epoch: int  # whole epochs done, in this attempt
    rows: int  # rows seen, in this attempt
    loss: float  # the mean error per row
    accuracy: float | None
    rolling_accuracy: float | None
    validation_loss: float | None
    validation_accuracy: float | None
    fraction: float  # of the way to the nearest cap
    seconds: float
    rows_per_second: float
    attempt: int = 1
    latest: LatestRow | None = None
    leaderboard: Leaderboard | None = None  # of a search
    plane: PlaneFrame | None = None  # in some reports, for a monitor that `wants_planes`

    @property
    def seconds_left(self) -> float | None:
        """An upper estimate: a goal or early stopping may end the run sooner."""
        return self.seconds * (1 - self.fraction) / self.fraction if self.fraction else None


@dataclass(frozen=True)
class Outline:
    """How the data was understood, and what will be trained on it."""

    task: str | None
    classes: int
    features: Sequence[Feature]
    ignored: Mapping[str, str]  # columns left out, and why
    members: list[Architecture]
    rows: int  # with those for validation
    memory: int  # about the most bytes that it will hold from here on

    @property
    def inputs(self) -> list[str]:
        return [feature.name for feature in self.features]


class Monitor:
    """Listens to a training. `on_progress` cancels it by returning False; so does `cancel`.

    A subclass that keeps checkpoints lets the same training, started again, end with the same weights.
    """

    def __init__(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        self._on_progress = on_progress
        self._next_report = 0.0
        self.cancelled = False
        self.wants_planes = False  # of a plain network with two inputs

    def cancel(self) -> None:
        """Stop within a moment, keeping the best weights. Safe from any thread."""
        self.cancelled = True

    def begin(self, outline: Outline) -> None:
        """Called with what is about to be trained, before memory is spent on it. Raise to refuse it.

        The inputs are encoded by now, and the dataset's own are not read again.
        """

    def reserve(self, extra_bytes: int) -> bool:
        """Whether the training may use this much memory beyond its outline's. It never waits."""
        return True

    def offer_checkpoint(self, attempt: int, take: Callable[[], Snapshot], *, last: bool) -> None:
        """Called often, from the thread that trains this attempt or member."""

    def checkpoint(self, attempt: int) -> Snapshot | None:
        """The latest checkpoint kept for this attempt or member."""
        return None

    @property
    def report_due(self) -> bool:
        return time.monotonic() >= self._next_report

    def report(self, progress: Progress) -> None:
        self._next_report = time.monotonic() + REPORT_SECONDS
        answer = self._on_progress(progress) if self._on_progress else None
        if isinstance(answer, bool | np.bool_) and not answer:
            self.cancel()
