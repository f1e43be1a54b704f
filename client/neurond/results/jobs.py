"""Training jobs, their datasets and their results."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from neurond.results.progress import Progress
from neurond.results.scores import Scores
from neurond.results.tabular import Listing, Result
from neurond.results.versions import ColumnUse, Publication, Training

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Dataset(Result):
    """A table that was uploaded to the server."""

    id: str
    size_bytes: int
    use_time: datetime
    networks: str  # the pattern of the token that uploaded it


@dataclass(frozen=True, repr=False)
class Reading(Result):
    """How a training job read its table."""

    rows: int
    task: str
    columns: Listing[ColumnUse]


@dataclass(frozen=True, repr=False)
class TrainResult(Training, Publication):
    """What `train` and `tune` return: the new version, and how its training went."""

    progress: Progress = field(repr=False)
    scores: Scores
    baseline: Scores = field(repr=False)


@dataclass(frozen=True, repr=False)
class Failure(Result):
    """Why a job failed."""

    reason: str
    message: str
    field: str


@dataclass(frozen=True, repr=False)
class Job(Result):
    """A training or tuning run on the server."""

    id: str
    network: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "interrupted"]
    create_time: datetime
    progress: Progress | None
    publication: Publication | None
    failure: Failure | None
    token_name: str

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    def _row(self) -> dict[str, Any]:
        return super()._row() | {
            "fraction": self.progress and self.progress.fraction,
            "version": self.publication and self.publication.version,
            "failure": self.failure and self.failure.message,
        }


@dataclass(frozen=True, repr=False)
class Learned(Result):
    """The outcome of some rows of online learning."""

    outputs: NDArray[np.float64]  # each row's, from before its update
    rows: int  # learned on this stream so far
    rolling_accuracy: float
    loss: float
