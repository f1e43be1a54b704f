"""What the client returns. Fields are named and documented as in proto/neurond/v1."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from neurond.protocol.files import output_file
from neurond.results.tabular import Columns, distinct
from neurond.results.tabular import Listing as Listing
from neurond.results.tabular import Result as Result
from neurond.results.text import METRICS, cell, counted, label_text, table

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Label: TypeAlias = str | int | float | bool

_TRIAL_COLUMNS = {
    "hidden": "hidden",
    "embeddings": "embed",
    "epochs": "epochs",
    "learning_rate": "rate",
    "weight_decay": "decay",
    "dropout": "dropout",
    "sparsity": "sparsity",
}


@dataclass(frozen=True, repr=False)
class LatestRow(Result):
    inputs: list[float]
    targets: list[float]
    outputs: list[float]
    correct: bool


@dataclass(frozen=True, repr=False)
class Trial(Result):
    number: int
    loss: float
    seconds: float
    settings: dict[str, Any]

    def _row(self) -> dict[str, Any]:
        return (
            super()._row() | self.settings | {"hidden": ",".join(map(str, self.settings.get("hidden", ())))}
        )


@dataclass(frozen=True, repr=False)
class Leaderboard(Result):
    best: Listing[Trial]
    finished: int
    pruned: int
    default_loss: float

    def __str__(self) -> str:
        tried, best = counted(self.finished + self.pruned, "trial"), self.best[0]
        losses = f"loss {cell(best.loss)} in trial {best.number}, {cell(self.default_loss)} by default"
        return f"{tried}, {self.pruned:,} pruned, {losses}"

    def cells(self, most: int = 10) -> tuple[list[str], list[list[object]]]:
        """Headings, and a row for each of the best trials with its settings."""
        rows = [each._row() for each in self.best[:most]]
        names = [name for name in _TRIAL_COLUMNS if any(row.get(name) not in (None, "") for row in rows)]
        cells = [[row["number"], row["loss"], *(_short(row.get(name)) for name in names)] for row in rows]
        return ["trial", "loss", *(_TRIAL_COLUMNS[name] for name in names)], cells

    def table(self, most: int = 10) -> list[str]:
        """`cells` as lines of text."""
        return table(*self.cells(most))


def _short(setting: object) -> object:
    return f"{setting:g}" if isinstance(setting, float) else None if setting == "" else setting


@dataclass(frozen=True, repr=False)
class Progress(Result):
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
    leaderboard: Leaderboard | None

    def __str__(self) -> str:
        if self.leaderboard:
            return str(self.leaderboard) + f", {self.seconds_left or 0:.0f} s left" * bool(self.seconds_left)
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


@dataclass(frozen=True, repr=False)
class ClassScore(Result):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    predicted: list[int]


@dataclass(frozen=True, repr=False)
class Importance(Result):
    column: str
    rise: float


@dataclass(frozen=True, repr=False)
class CalibrationBin(Result):
    rows: int
    predicted: float
    observed: float


@dataclass(frozen=True, repr=False)
class Mistake(Result):
    actual: int
    predicted: int
    rows: int


@dataclass(frozen=True, repr=False)
class TargetFit(Result):
    name: str
    rmse: float
    mae: float
    r2: float | None
    sample: list[list[float]] | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Diagnostics(Result):
    calibration: Listing[CalibrationBin]
    mistakes: Listing[Mistake]
    targets: Listing[TargetFit]
    points: list[list[float]] | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Scores(Result):
    rows: int
    accuracy: float | None
    log_loss: float | None
    auc: float | None
    rmse: float | None
    mae: float | None
    r2: float | None
    classes: Listing[ClassScore] = field(repr=False)
    unknown_labels: int
    importance: Listing[Importance]
    diagnostics: Diagnostics | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Evaluation(Scores):
    version: int


@dataclass(frozen=True, repr=False)
class Training(Result):
    job_id: str = field(repr=False)
    rows: int
    overrides: dict[str, Any] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    stop: str
    goal_reached: bool | None
    continued: bool
    progress: Progress | None = field(repr=False)
    scores: Scores | None
    baseline: Scores | None = field(repr=False)
    held_out: bool
    remarks: list[str]

    def _row(self) -> dict[str, Any]:
        return super()._row() | {name: getattr(self.scores, name, None) for name in METRICS}


@dataclass(frozen=True, repr=False)
class ColumnUse(Result):
    name: str
    kind: str
    role: str
    reason: str
    width: int


@dataclass(frozen=True, repr=False)
class Reading(Result):
    rows: int
    task: str
    columns: Listing[ColumnUse]


@dataclass(frozen=True, repr=False)
class Network(Result):
    name: str
    layers: str
    aliases: dict[str, int]
    version_count: int
    create_time: datetime

    def _row(self) -> dict[str, Any]:
        return super()._row() | {"live": self.aliases.get("live")}


@dataclass(frozen=True, repr=False)
class Version(Result):
    network: str
    number: int
    aliases: list[str]
    create_time: datetime
    origin: str
    automatic: bool
    members: list[str] = field(repr=False)
    parameters: int
    size_bytes: int
    task: str
    classes: list[Label]
    columns: Listing[ColumnUse] = field(repr=False)
    training: Training | None

    def _row(self) -> dict[str, Any]:
        trained = self.training._row() if self.training else {}
        outcome = {name: trained.get(name) for name in ("rows", "held_out", *METRICS)}
        return super()._row() | {"aliases": ", ".join(self.aliases)} | outcome


@dataclass(frozen=True, repr=False)
class Publication(Result):
    """A new version, by number and in full, and whether callers now get it."""

    network: str
    version: int
    live: bool
    held_back: str
    details: Version = field(repr=False)


@dataclass(frozen=True, repr=False)
class TrainResult(Training, Publication):
    progress: Progress = field(repr=False)
    scores: Scores
    baseline: Scores = field(repr=False)


@dataclass(frozen=True, repr=False)
class Dataset(Result):
    id: str
    size_bytes: int
    use_time: datetime


@dataclass(frozen=True, repr=False)
class Failure(Result):
    reason: str
    message: str
    field: str


@dataclass(frozen=True, repr=False)
class Job(Result):
    id: str
    network: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "interrupted"]
    create_time: datetime
    progress: Progress | None
    publication: Publication | None
    failure: Failure | None

    def _row(self) -> dict[str, Any]:
        return super()._row() | {
            "fraction": self.progress and self.progress.fraction,
            "version": self.publication and self.publication.version,
            "failure": self.failure and self.failure.message,
        }


@dataclass(frozen=True, repr=False)
class Damage(Result):
    subject: str
    message: str
    file: str


@dataclass(frozen=True, repr=False)
class StoreCheck(Result):
    files: int
    size_bytes: int
    damaged: Listing[Damage]
    unused_files: int
    unused_bytes: int
    unused: list[str]


@dataclass(frozen=True, repr=False)
class StoreContents(Result):
    networks: int
    versions: int
    datasets: int
    jobs: int
    left_out: list[str]


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    version: int
    names: list[str]
    values: NDArray[np.float64]  # (rows, outputs)
    lower: NDArray[np.float64] | None
    upper: NDArray[np.float64] | None
    unknown: dict[str, int]
    kept: dict[str, list[str]]
    empty_rows: int  # of a file, passed over for having only empty cells

    def _columns(self, rows: slice) -> Columns:
        arrays = {"": self.values, "_lower": self.lower, "_upper": self.upper}
        answers = [
            (name + suffix, array[rows, index])
            for index, name in enumerate(self.names)
            for suffix, array in arrays.items()
            if array is not None
        ]
        return distinct(self.kept, rows, answers)

    def _height(self) -> int:
        return len(self.values)


@dataclass(frozen=True, repr=False)
class Classifications(Result):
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

    def _runners_up(self, rows: slice) -> list[NDArray[np.int64]]:
        """For each rank from the second, an index for each row: the `top_k` best, less the one picked."""
        import numpy as np

        if self.top_indices is None:
            return []
        indices, top = self.indices[rows], self.top_indices[rows]
        first = np.where(indices < 0, top[:, 0], indices)  # even if too weak to show
        order = np.argsort(top == first[:, None], axis=1, kind="stable")
        return list(np.take_along_axis(top, order, axis=1).T[:-1])

    def _columns(self, rows: slice) -> Columns:
        import numpy as np

        indices, scores = self.indices[rows], self.probabilities[rows]
        labels, runners_up = np.array([*self.classes, None], object), self._runners_up(rows)
        answers = [
            ("label", labels[indices].tolist()),
            ("probability", np.where(indices < 0, np.nan, scores[np.arange(len(indices)), indices])),
            *((f"label_{rank}", labels[each].tolist()) for rank, each in enumerate(runners_up, 2)),
            *((f"probability_{label_text(each)}", scores[:, i]) for i, each in enumerate(self.classes)),
        ]
        return distinct(self.kept, rows, answers)

    def _height(self) -> int:
        return len(self.indices)


@dataclass(frozen=True, repr=False)
class Learned(Result):
    """The outcome of some rows of online learning."""

    outputs: NDArray[np.float64]  # each row's, from before its update
    rows: int  # learned on this stream so far
    rolling_accuracy: float
    loss: float


@dataclass(frozen=True)
class Report:
    """A page about one version, which needs no other file. A notebook shows it in place."""

    network: str
    version: int
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with output_file(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        frame = 'sandbox title="neurond report" width="100%" height="720" style="border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'
