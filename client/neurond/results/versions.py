"""Networks, their versions, and how each was trained."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from neurond.protocol.labels import Label
from neurond.results.decisions import Decision
from neurond.results.outcomes import PredictionLog
from neurond.results.progress import Progress
from neurond.results.scores import Comparison, Scores
from neurond.results.tabular import Columns, Listing, Result
from neurond.results.text import METRICS


@dataclass(frozen=True, repr=False)
class Training(Result):
    """How a version was trained and how it scored. `baseline` is a constant guess's scores."""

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
    later_rows: bool = field(repr=False)  # whether the scored rows are the latest, and not a random sample
    remarks: list[str]

    @property
    def scored_on(self) -> str:
        """What each scored row is: a "later row", a "held-out row" or a "training row"."""
        if self.later_rows:
            return "later row"
        return "held-out row" if self.held_out else "training row"

    def _row(self) -> dict[str, Any]:
        return super()._row() | {name: getattr(self.scores, name, None) for name in METRICS}


@dataclass(frozen=True, repr=False)
class ColumnUse(Result):
    """How one column was read, and whether it is an input, a target or left out."""

    name: str
    kind: str
    role: str
    reason: str
    width: int


@dataclass(frozen=True, repr=False)
class Network(Result):
    """A named series of versions."""

    name: str
    layers: str
    aliases: dict[str, int]
    version_count: int
    create_time: datetime
    log: PredictionLog | None = field(default=None, repr=False)

    def _row(self) -> dict[str, Any]:
        return super()._row() | {"live": self.aliases.get("live")}


@dataclass(frozen=True, repr=False)
class Lineage(Result):
    """Where a version came from: its file, the release that added it, and who asked."""

    file: str
    sha256: str
    rows: int
    release: str
    author: str
    token_name: str
    note: str
    validation_sha256: str
    scored_rows_id: str = field(repr=False)  # equal where two versions' training scores are comparable
    parent: int  # the version that it differs from only in its threshold, or 0


@dataclass(frozen=True, repr=False)
class Version(Result):
    """One model of a network. It never changes."""

    network: str
    number: int
    aliases: list[str]
    create_time: datetime
    origin: str
    automatic: bool
    members: list[str] = field(repr=False)
    parameters: int
    outputs: int  # numbers predicted for each row; 0 if it was stored before this was recorded
    size_bytes: int
    task: str
    classes: list[Label]
    columns: Listing[ColumnUse] = field(repr=False)
    training: Training | None
    lineage: Lineage | None = field(repr=False)
    held_back: str
    comparison: Comparison | None = field(repr=False)
    decision: Decision | None

    def _row(self) -> dict[str, Any]:
        trained = self.training._row() if self.training else {}
        outcome = {name: trained.get(name) for name in ("rows", "held_out", *METRICS)}
        return super()._row() | {"aliases": ", ".join(self.aliases)} | outcome


def scored_alike(one: Version, other: Version) -> bool:
    """Whether two versions of a network were scored on the same rows in training."""
    ids = [each.lineage.scored_rows_id if each.lineage else "" for each in (one, other)]
    return one.number == other.number or ids[0] == ids[1] != ""


@dataclass(frozen=True, repr=False)
class Publication(Result):
    """A version that was just added, and the alias that moved to it. If it was held back, why."""

    network: str
    version: int
    live: bool
    held_back: str
    alias: str = field(repr=False)
    details: Version = field(repr=False)


@dataclass(frozen=True, repr=False)
class AliasMove(Result):
    """One change to an alias. A version of 0 means none."""

    alias: str
    version: int
    previous: int
    action: str
    author: str
    token_name: str
    reason: str
    create_time: datetime


@dataclass(frozen=True, repr=False)
class History(Result):
    """The moves of a network's aliases, newest first. As a table it has a row for each."""

    moves: Listing[AliasMove]
    rollbacks: dict[str, list[int]]  # for each alias, where one rollback after another would take it

    def _columns(self, rows: slice) -> Columns:
        return self.moves._columns(rows)

    def _height(self) -> int:
        return len(self.moves)
