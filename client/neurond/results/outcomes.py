"""A network's log of predictions, and how they compare with their outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from neurond.results.scores import Scores
from neurond.results.tabular import Listing, Result


@dataclass(frozen=True, repr=False)
class PredictionLog(Result):
    """What a network logs, and how many rows it has answered without logging them."""

    id_column: str
    days: float
    create_time: datetime
    predictions: int
    size_bytes: int
    without_id: int
    dropped: int


@dataclass(frozen=True, repr=False)
class RecordedOutcomes(Result):
    """Each id is `matched` or `unknown`. It is also `replaced` or `unchanged` if it had an outcome."""

    matched: int
    unknown: int
    replaced: int
    unchanged: int
    skipped: int
    unknown_ids: list[str]
    remarks: list[str]


@dataclass(frozen=True, repr=False)
class PeriodAccuracy(Result):
    """How a version's predictions of one day or week turned out."""

    start_time: datetime
    predictions: int
    scores: Scores | None


@dataclass(frozen=True, repr=False)
class VersionAccuracy(Result):
    """How a version's predictions turned out, beside the scores that its training `promised`."""

    version: int
    predictions: int
    scores: Scores | None
    promised: Scores | None
    periods: Listing[PeriodAccuracy]


@dataclass(frozen=True, repr=False)
class LiveAccuracy(Result):
    """How the logged predictions compare with their outcomes."""

    log: PredictionLog
    period_days: int
    versions: Listing[VersionAccuracy]
    positive: str  # of the newest version, if it has two classes
