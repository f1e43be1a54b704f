"""Reasons beside the `shap` package's values: how often the top one is the same, and how long they take."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import mean, median

import numpy as np
import pandas as pd
import shap

import nn_core
from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.problems import Problem, chosen_problems
from nn_core.data.columns import Doubles, as_table
from nn_core.evaluation.reasons import Explainer

MOST_COLUMNS = 8  # for which exact values are affordable
USUAL_BACKGROUND = 100  # real training rows, which is shap's default
# The reference takes as many real rows as it can afford, since with a rare class a few hundred are too noisy.
EXACT_PREDICTIONS, MOST_BACKGROUND = 1 << 17, 4000  # for each explained row
NEAR = 0.8
TIMED_ROWS, TURNS = 10, 5


class Case:
    """A model, and the quickest function of it that shap can call: one that takes rows by their indices.

    A cell of shap's data is the index of a row whose value it holds, so nothing is parsed or encoded again.
    """

    def __init__(self, problem: Problem, count: int) -> None:
        (x, y), test = problem.read("train"), problem.read("test")[0]
        self.model = nn_core.train(x, y, task=problem.task).model
        self.rows = test.sample(count, random_state=0)
        self.names = [each.name for each in self.model.encoder.features]
        size = min(EXACT_PREDICTIONS >> len(self.names), MOST_BACKGROUND, len(x) - USUAL_BACKGROUND)
        real = x.sample(size + USUAL_BACKGROUND, random_state=0)
        both = pd.concat([self.rows, real], ignore_index=True)
        self._x = self.model.encoder.encode(as_table(both)).x
        self._owners = [self.names.index(name) for name in self.model.encoder.owners()]
        # Equal values get one index, since shap skips the rows that a column does not change.
        firsts = (
            both.index.to_series().groupby(both[name], dropna=False).transform("min") for name in self.names
        )
        self.cells, self.exact_background, self.usual_background = np.split(
            np.column_stack(list(firsts)).astype(float), [count, count + size]
        )

    def predict(self, cells: Doubles) -> Doubles:
        x = np.take_along_axis(self._x, cells.astype(int)[:, self._owners], axis=0)
        return self.model.answer(np.ascontiguousarray(x))[:, -1]

    def exact(self, background: Doubles) -> Doubles:
        masker = shap.maskers.Independent(background, max_samples=len(background))
        return shap.ExactExplainer(self.predict, masker)(self.cells, silent=True).values

    def effects(self, model: nn_core.Model) -> Doubles:
        found = nn_core.explain(model, self.rows, len(self.names))
        return np.array(
            [[{r.column: r.effect for r in each.reasons}[n] for n in self.names] for (each,) in found]
        )

    def milliseconds(self) -> tuple[float, float]:
        """Ours and the permutation explainer's, for one row. They take turns, as the host's speed drifts."""
        ours, theirs = Explainer(self.model), shap.PermutationExplainer(self.predict, self.usual_background)
        rows = range(TIMED_ROWS)
        sides = (
            [partial(ours.explain, as_table(self.rows[index : index + 1]), 3) for index in rows],
            [partial(theirs, self.cells[[index]], silent=True) for index in rows],
        )
        own, other = np.median([[_cpu_milliseconds(calls) for calls in sides] for _ in range(TURNS)], axis=0)
        return own, other


def _cpu_milliseconds(calls: list[Callable[[], object]]) -> float:
    """The median of all but the first call, which warms up."""
    times = []
    for call in calls:
        started = time.process_time()
        call()
        times.append(1000 * (time.process_time() - started))
    return median(times[1:])


def agreement(found: Doubles, exact: Doubles, least: float = 1) -> float:
    """How often the top reason's exact effect is at least this share of the largest."""
    chosen = exact[np.arange(len(exact)), np.abs(found).argmax(axis=1)]
    return float((np.abs(chosen) >= least * np.abs(exact).max(axis=1)).mean())


def run(options: Options) -> None:
    shares, speeds, adult = [], [], None
    accuracy = ["Reference's rows", "Same top", "With no profile", "shap's own", "Near top", "Error"]
    heading("Table", "Columns", *accuracy, "ms", "shap's ms")
    for problem in chosen_problems(options):
        name, columns = problem.name, len(problem.read("test")[0].columns)
        if columns > MOST_COLUMNS and name != "adult":
            continue
        case, cells = Case(problem, 10 if options.quick else 100), [""] * len(accuracy)
        if columns <= MOST_COLUMNS:
            exact, found = case.exact(case.exact_background), case.effects(case.model)
            others = case.effects(replace(case.model, profile=None)), case.exact(case.usual_background)
            shares.append(agreement(found, exact))
            cells = [f"{len(case.exact_background):,}"]
            cells += [f"{agreement(each, exact):.0%}" for each in (found, *others)]
            cells.append(f"{agreement(found, exact, NEAR):.0%}")
            cells.append(f"{np.abs(found - exact).sum() / np.abs(exact).sum():.0%}")
        ours, theirs = case.milliseconds()
        speeds.append(theirs / ours)
        adult = ours if name == "adult" else adult
        row(name, columns, *cells, number(ours), number(theirs))
    note(
        f"Agreement and error are against exact values from real training rows. shap's own is of its exact"
        f" values from {USUAL_BACKGROUND} others. A near top has {NEAR:.0%} of the largest exact effect."
        " Times are CPU time for one row."
    )
    heading("", "Figure", "Target")
    if shares:
        row("Same top reason, over all rows", *against(mean(shares), least=0.9))
        row("On the worst table", *against(min(shares), least=0.9))
    if speeds:
        row("Speed over the permutation explainer's, at the least", *against(min(speeds), least=20))
    if adult:
        row("Milliseconds for one row of adult", *against(adult, most=5))
