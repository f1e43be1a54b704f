"""The real tables in the folder that --data names, each with its target and its task."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.harness import Options
from neurond import Client
from neurond.results import Scores, TrainResult


@dataclass(frozen=True)
class Problem:
    folder: Path
    target: str
    task: str
    is_dated: bool  # whether its rows are in order of time

    @property
    def name(self) -> str:
        return self.folder.name

    def train(self, client: Client) -> TrainResult:
        """Train a network of its name, with no settings but the target and the task."""
        return client.train(self.name, self.path("train"), target=self.target, task=self.task)

    def path(self, part: str) -> Path:
        return self.folder / f"{part}.csv.gz"

    def table(self, part: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(self.path(part), keep_default_na=False, na_values=[""], **options)

    def read(self, part: str) -> tuple[pd.DataFrame, pd.Series]:
        """The inputs, and the target."""
        table = self.table(part)
        return table.drop(columns=self.target), table[self.target]

    def recorded_peers(self) -> list[dict]:
        """Its lines of peers.jsonl."""
        entries = map(json.loads, self.folder.with_name("peers.jsonl").read_text().splitlines())
        return [each for each in entries if each["table"] == self.name]


def loss_of(scores: Scores) -> float:
    """Log loss, or RMSE."""
    return scores.log_loss or scores.rmse or 0.0


def all_problems(options: Options) -> dict[str, Problem]:
    if options.data is None:
        raise SystemExit("give the folder of tables with --data")
    return {
        name: Problem(options.data / name, each["target"], each["task"], each.get("kind") == "time")
        for name, each in json.loads((options.data / "index.json").read_text()).items()
    }


def chosen_problems(options: Options, task: str = "") -> list[Problem]:
    by_name = all_problems(options)
    problems = [by_name[name] for name in options.chosen(by_name) if task in ("", by_name[name].task)]
    if options.quick:
        return sorted(problems, key=lambda problem: problem.path("train").stat().st_size)[:3]
    return problems
