"""A running job's progress."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from neurond.results.tabular import Listing, Result
from neurond.results.text import cell, counted, table

_TRIAL_COLUMNS = {
    "learns_by": "learns by",
    "hidden": "hidden",
    "embeddings": "embed",
    "statistics": "stats",
    "epochs": "epochs",
    "learning_rate": "rate",
    "weight_decay": "decay",
    "dropout": "dropout",
    "sparsity": "sparsity",
    "text_width": "text width",
    "text_dropout": "text dropout",
}


@dataclass(frozen=True, repr=False)
class LatestRow(Result):
    """The row that a plain network trained on last, and its outputs for that row."""

    inputs: list[float]
    targets: list[float]
    outputs: list[float]
    correct: bool


@dataclass(frozen=True, repr=False)
class Trial(Result):
    """One set of settings that tuning tried, and its validation loss."""

    number: int
    loss: float
    seconds: float
    settings: dict[str, Any]

    def _row(self) -> dict[str, Any]:
        # The setting `loss` would hide the trial's own.
        settings = {"learns_by" if name == "loss" else name: each for name, each in self.settings.items()}
        return super()._row() | settings | {"hidden": ",".join(map(str, self.settings.get("hidden", ())))}


@dataclass(frozen=True, repr=False)
class Leaderboard(Result):
    """The best trials of a tuning job so far."""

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
    """How far a training job has come, and its losses at that point."""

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
            left = f", {self.seconds_left:.0f} s left" if self.seconds_left else ""
            return f"{self.leaderboard}{left}"
        parts = [f"attempt {self.attempt}"] if self.attempt > 1 else []
        parts += [f"epoch {self.epoch:,}", f"{self.rows:,} rows", f"loss {self.loss:.4g}"]
        optional = (
            ("accuracy {:.4f}", self.accuracy),
            ("validation loss {:.4g}", self.validation_loss),
            ("validation accuracy {:.4f}", self.validation_accuracy),
            ("{:,.0f} rows/s", self.rows_per_second),
            ("{:.0f} s left", self.seconds_left or None),
        )
        return ", ".join(parts + [form.format(value) for form, value in optional if value is not None])
