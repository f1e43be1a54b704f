"""How often the gate holds back broken weekly exports, and how often ordinary ones, through the service."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Options, against, heading, note, row
from benchmarks.problems import Problem, chosen_problems
from neurond import Client

MOST_ROWS = 2000  # in the first export
TEST_ROWS = 2000
MATERIAL = 1.1  # a broken export's model has at least this times the live one's loss on clean test rows
DRIFT_WEEKS = 3


@dataclass(frozen=True)
class Exports:
    """A table cut into weekly exports. A week adds a tenth to the first export's rows."""

    problem: Problem
    pool: pd.DataFrame
    other: pd.DataFrame  # other rows, from the same period
    count: int

    @classmethod
    def of(cls, problem: Problem) -> "Exports":
        table = problem.table("train")
        count, shuffled = min(MOST_ROWS, len(table) // 2), table.sample(frac=1, random_state=0)
        if not problem.is_dated:
            return cls(problem, shuffled[: 2 * count], shuffled[count : 2 * count], count)
        pool, other = (shuffled[start : start + 2 * count].sort_index() for start in (0, 2 * count))
        return cls(problem, pool, other[:count], count)

    def weeks(self, first: int, last: int) -> pd.DataFrame:
        return self.pool[first * self.count // 10 : last * self.count // 10].reset_index(drop=True)

    def ordinary(self) -> dict[str, pd.DataFrame]:
        return {
            "The same file": self.weeks(0, 10),
            "Appended rows": self.weeks(0, 11),
            "A new sample": self.other.reset_index(drop=True),
            "A sliding window": self.weeks(3, 13),
        }

    def drifting(self, ranked: list[str]) -> Iterator[pd.DataFrame]:
        """Sliding windows, in which the key number's meaning and a numeric target creep up week by week."""
        table = self.pool.reset_index(drop=True)
        weeks = np.maximum(0, np.arange(len(table)) * 10 // self.count - 9)
        for name in _numbers(table, ranked)[:1]:
            table[name] += 0.05 * _spread(table[name]) * weeks
        if self.problem.task == "regression":
            table[self.problem.target] += 0.03 * _spread(table[self.problem.target]) * weeks
        for week in range(2, 2 * DRIFT_WEEKS + 1, 2):
            yield table[week * self.count // 10 : (10 + week) * self.count // 10]

    def broken(self, ranked: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each breakage, done in turn to the same file, to appended rows and to a new sample."""
        bases = list(self.ordinary().values())[:3]
        turn = len(self.problem.name) % 3
        for (kind, spoil), base in zip(BREAKAGES.items(), cycle(bases[turn:] + bases[:turn]), strict=False):
            export = Export(self.weeks(0, 11) if "new rows" in kind else base.copy(), self.problem, ranked)
            yield kind, spoil(export)


@dataclass(frozen=True)
class Export:
    table: pd.DataFrame
    problem: Problem
    ranked: list[str]  # the columns, the most important first

    @property
    def y(self) -> pd.Series:
        return self.table[self.problem.target]

    @property
    def key(self) -> pd.Series:
        return self.table[self.ranked[0]]

    def having(self, column: pd.Series, values: object) -> pd.DataFrame:
        return self.table.assign(**{str(column.name): values})

    def inverted(self) -> pd.Series:
        if self.problem.task == "regression":
            return 2 * self.y.mean() - self.y
        labels = sorted(self.y.unique())
        return self.y.map(dict(zip(labels, np.roll(labels, 1), strict=True)))

    def some(self, share: float) -> np.ndarray:
        return np.random.default_rng(0).random(len(self.table)) < share

    def shuffled(self, column: pd.Series, share: float) -> pd.DataFrame:
        values, chosen = column.to_numpy(copy=True), self.some(share)
        values[chosen] = np.random.default_rng(1).permutation(values[chosen])
        return self.having(column, values)

    def without_one_side(self, share: float) -> pd.DataFrame:
        """Less a share of the rows of one class, or of those with the highest targets."""
        if self.problem.task == "regression":
            side = self.y > self.y.median()
        else:
            side = self.y == self.y.value_counts().index[1]
        return self.table[~(side & self.some(share))]

    def swapped(self) -> pd.DataFrame:
        first, second = _numbers(self.table, self.ranked)[:2]
        return self.table.rename(columns={first: second, second: first})

    def in_other_units(self) -> pd.DataFrame:
        column = self.table[_numbers(self.table, self.ranked)[0]]
        return self.having(column, 2.2 * column)


BREAKAGES: dict[str, Callable[[Export], pd.DataFrame]] = {
    "Inverted targets": lambda e: e.having(e.y, e.inverted()),
    "A third of the targets shuffled": lambda e: e.shuffled(e.y, 1 / 3),
    "The key column blank": lambda e: e.having(e.key, None),
    "Most of one class, or of high targets, gone": lambda e: e.without_one_side(0.8),
    "Nine tenths of the rows gone": lambda e: e.table[: len(e.table) // 10],
    "The key column shuffled": lambda e: e.shuffled(e.key, 1),
    "Two columns swapped": Export.swapped,
    "A column in other units": Export.in_other_units,
    # The gate's thresholds were set without those marked *.
    "* Targets shifted by a row": lambda e: e.having(e.y, np.roll(e.y, 1)),
    "* The key column constant": lambda e: e.having(e.key, e.key.dropna().iloc[0]),
    "A third of the targets set to one value": lambda e: e.having(e.y, e.y.mask(e.some(1 / 3), e.y.min())),
    "* Only the new rows inverted": lambda e: e.having(
        e.y, e.y.where(e.y.index < len(e.y) * 10 // 11, e.inverted())
    ),
}


def _spread(column: pd.Series) -> float:
    """The standard deviation of a normal distribution with the same quartiles."""
    return float(column.quantile(0.75) - column.quantile(0.25)) / 1.35


def _numbers(table: pd.DataFrame, ranked: list[str]) -> list[str]:
    return [name for name in ranked if pd.api.types.is_numeric_dtype(table[name])]


def retrain(client: Client, exports: Exports, file: Path) -> Iterator[tuple[str, bool, float | None]]:
    """For each export: its kind, whether it was held back, and for a broken one its test loss over live's."""
    problem, name = exports.problem, exports.problem.name
    test = client.upload(problem.table("test")[:TEST_ROWS].to_csv(index=False).encode())

    def train(table: pd.DataFrame) -> tuple[int, bool]:
        table.to_csv(file, index=False)
        result = client.train(name, file, target=problem.target, task=problem.task)
        return result.version, not result.live

    train(exports.weeks(0, 10))
    live = client.evaluate(name, test, importance=True)
    ranked = [each.column for each in live.importance]
    for kind, table in exports.broken(ranked):
        version, held = train(table)
        found = client.compare(f"{name}@1", f"{name}@{version}", test)
        yield kind, held, found.second_loss / found.first_loss
        client.promote(f"{name}@1")
    for kind, table in exports.ordinary().items():
        yield kind, train(table)[1], None
        client.promote(f"{name}@1")
    for table in exports.drifting(ranked):
        yield "Slow drift", train(table)[1], None


def run(options: Options) -> None:
    problems = chosen_problems(options)[: 1 if options.quick else None]
    tried, held = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    heading("Table", "Rows", "Materially broken, but went live", "Ordinary, but held back")
    with Client(home=options.scratch / "home") as client:
        for problem in problems:
            exports = Exports.of(problem)
            missed, refused = [], []
            for kind, was_held, ratio in retrain(client, exports, options.scratch / "export.csv"):
                group = "ordinary" if ratio is None else "material" if ratio >= MATERIAL else "slight"
                tried[group, kind] += 1
                held[group, kind] += was_held
                if group == "material" and not was_held:
                    missed.append(f"{kind} (loss {ratio:.2f} times live's)")
                elif group == "ordinary" and was_held:
                    refused.append(kind)
            row(problem.name, exports.count, "; ".join(missed), "; ".join(refused))
    note(f"A breakage is material if its model's loss on clean test rows is {MATERIAL} times live's or more.")
    heading("Export", "Held back", "Share", "Target", "Held back where not material")
    for kind in BREAKAGES:
        count, total = held["material", kind], tried["material", kind]
        verdict = against(count / total, least=0.95) if total else ("", "")
        row(kind, f"{count} of {total}", *verdict, f"{held['slight', kind]} of {tried['slight', kind]}")
    ordinary = [key for key in tried if key[0] == "ordinary"]
    for key in ordinary:
        row(key[1], f"{held[key]} of {tried[key]}", "", "", "")
    count, total = (sum(counter[key] for key in ordinary) for counter in (held, tried))
    row("All ordinary exports", f"{count} of {total}", *against(count / total, most=0.03), "")
