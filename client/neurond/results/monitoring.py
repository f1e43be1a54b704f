"""Live traffic, and how it compares with training."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from neurond.results.outcomes import LiveAccuracy
from neurond.results.tabular import Listing, Result


@dataclass(frozen=True, repr=False)
class HistogramBin(Result):
    """A range of values, a level or the missing values, with its shares of the rows."""

    label: str
    low: float | None
    high: float | None
    training: float
    live: float


@dataclass(frozen=True, repr=False)
class Drift(Result):
    """One column's live values, or the answers, beside training's."""

    name: str
    drifted: bool
    change: str
    size: float
    importance: float
    rows: int
    start_time: datetime | None
    out_of_range: int
    bins: Listing[HistogramBin]


@dataclass(frozen=True, repr=False)
class TrafficPeriod(Result):
    """The rows of one hour or one day."""

    start_time: datetime
    hours: int
    rows: int


@dataclass(frozen=True, repr=False)
class DriftPeriod(TrafficPeriod):
    """The share of a period's rows that moved, for each column that drifted and for the answers."""

    columns: dict[str, float]
    answers: float


@dataclass(frozen=True, repr=False)
class Monitoring(Result):
    """What `monitor` found."""

    network: str
    version: int
    rows: int
    start_time: datetime | None
    drifted: list[str]
    columns: Listing[Drift]
    answers: Drift
    traffic: Listing[TrafficPeriod]
    remarks: list[str]
    accuracy: LiveAccuracy | None


@dataclass(frozen=True, repr=False)
class DriftVerdict(Result):
    """Which columns have drifted, and whether the answers have."""

    drifted: list[str]
    importance: float
    answers_drifted: bool
    few_rows: bool  # so few that only a large change would show


@dataclass(frozen=True, repr=False)
class RecentCalls(Result):
    """A network's prediction calls to one server in the last 15 minutes."""

    calls: int
    failed: int
    p99_seconds: float | None


@dataclass(frozen=True, repr=False)
class NetworkTraffic(Result):
    """A network's rows in the last 24 hours, and the verdict on its live version."""

    network: str
    version: int
    rows: int
    hourly_rows: list[int]
    verdict: DriftVerdict | None
    create_time: datetime
    recent_calls: RecentCalls | None
