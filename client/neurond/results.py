"""What the client returns. Fields are named and documented as in proto/neurond/v1."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Label: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class LatestRow:
    inputs: list[float]
    targets: list[float]
    outputs: list[float]
    correct: bool


@dataclass(frozen=True)
class Progress:
    epoch: int
    rows: int
    loss: float
    accuracy: float | None
    rolling_accuracy: float | None
    validation_loss: float | None
    validation_accuracy: float | None
    fraction: float
    seconds: float
    seconds_left: float | None
    rows_per_second: float
    attempt: int
    latest: LatestRow | None

    def __str__(self) -> str:
        parts = [f"attempt {self.attempt}"] * (self.attempt > 1)
        parts += [f"epoch {self.epoch:,}", f"{self.rows:,} rows", f"loss {self.loss:.4g}"]
        optional = (
            ("accuracy {:.4f}", self.accuracy),
            ("validation loss {:.4g}", self.validation_loss),
            ("validation accuracy {:.4f}", self.validation_accuracy),
            ("{:,.0f} rows/s", self.rows_per_second),
            ("{:.0f} s left", self.seconds_left or None),
        )
        return ", ".join(parts + [form.format(value) for form, value in optional if value is not None])


@dataclass(frozen=True)
class ClassScore:
    label: str
    rows: int
    precision: float | None
    recall: float | None
    predicted: list[int]


@dataclass(frozen=True)
class Importance:
    column: str
    rise: float


@dataclass(frozen=True)
class Scores:
    rows: int
    accuracy: float | None
    log_loss: float | None
    auc: float | None
    rmse: float | None
    mae: float | None
    r2: float | None
    classes: list[ClassScore] = field(repr=False)
    unknown_labels: int
    importance: list[Importance]


@dataclass(frozen=True)
class Evaluation(Scores):
    version: int


@dataclass(frozen=True)
class Training:
    job_id: str
    rows: int
    overrides: dict[str, Any]
    settings: dict[str, Any] = field(repr=False)
    stop: str
    goal_reached: bool | None
    continued: bool
    progress: Progress | None
    scores: Scores | None
    baseline: Scores | None
    held_out: bool
    remarks: list[str]


@dataclass(frozen=True)
class ColumnUse:
    name: str
    kind: str
    role: str
    reason: str
    width: int


@dataclass(frozen=True)
class Reading:
    rows: int
    task: str
    columns: list[ColumnUse]


@dataclass(frozen=True)
class Network:
    name: str
    layers: str
    aliases: dict[str, int]
    version_count: int
    create_time: datetime


@dataclass(frozen=True)
class Version:
    network: str
    number: int
    aliases: list[str]
    create_time: datetime
    origin: str
    automatic: bool
    members: list[str]
    parameters: int
    size_bytes: int
    task: str
    classes: list[Label]
    columns: list[ColumnUse]
    training: Training | None


@dataclass(frozen=True)
class Publication:
    """A new version, by number and in full, and whether callers now get it."""

    network: str
    version: int
    live: bool
    held_back: str
    details: Version = field(repr=False)


@dataclass(frozen=True)
class TrainResult(Training, Publication):
    progress: Progress
    scores: Scores
    baseline: Scores


@dataclass(frozen=True)
class Dataset:
    id: str
    size_bytes: int
    use_time: datetime


@dataclass(frozen=True)
class Failure:
    reason: str
    message: str
    field: str


@dataclass(frozen=True)
class Job:
    id: str
    network: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "interrupted"]
    create_time: datetime
    progress: Progress | None
    publication: Publication | None
    failure: Failure | None


@dataclass(frozen=True)
class Predictions:
    version: int
    names: list[str]
    values: NDArray[np.float64]  # (rows, outputs)
    lower: NDArray[np.float64] | None
    upper: NDArray[np.float64] | None
    unknown: dict[str, int]
    kept: dict[str, list[str]]
    empty_rows: int  # of a file, passed over for having only empty cells


@dataclass(frozen=True)
class Classifications:
    version: int
    classes: list[Label]
    indices: NDArray[np.int64]  # into `classes`, or -1 for no class
    probabilities: NDArray[np.float64]  # (rows, classes)
    top_indices: NDArray[np.int64] | None  # (rows, top_k)
    unknown: dict[str, int]
    kept: dict[str, list[str]]
    empty_rows: int  # of a file, passed over for having only empty cells

    @property
    def labels(self) -> list[Label | None]:
        """Each row's class, or None for no class."""
        choices = [*self.classes, None]
        return [choices[index] for index in self.indices.tolist()]

    @property
    def top(self) -> list[list[Label]]:
        """Each row's `top_k` best classes, best first."""
        rows = [] if self.top_indices is None else self.top_indices.tolist()
        return [[self.classes[index] for index in row] for row in rows]


@dataclass(frozen=True)
class Learned:
    """The outcome of some rows of online learning."""

    outputs: NDArray[np.float64]  # each row's, from before its update
    rows: int  # learned on this stream so far
    rolling_accuracy: float
    loss: float
