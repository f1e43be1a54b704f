"""Tuning: a search around the automatic recipe, and a blend of the best that it finds. Needs Optuna."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from nn_core.api import as_task
from nn_core.automl.blending import HeldOut
from nn_core.automl.conclusion import conclude
from nn_core.automl.members import train_members
from nn_core.automl.plans import Plan
from nn_core.automl.problem import Problem
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.resources import available_cores
from nn_core.training.dataset import Dataset
from nn_core.training.progress import Monitor, Progress
from nn_core.training.result import Result
from nn_core.training.settings import Budget
from nn_core.tuning.archive import KEPT, members_before
from nn_core.tuning.search import Search
from nn_core.tuning.selection import default_unless_beaten, select, select_without_each_part
from nn_core.tuning.trials import ExecutorLostError, TrialExecutor, Trials, train_locally

__all__ = ["Budget", "ExecutorLostError", "TrialExecutor", "train_locally", "tune", "tune_on"]

_ENOUGH_HELD_OUT = 6000  # rows, to tell trials apart by
_MOST_FOLDS = 10
_NOTHING_FOUND = "No trial but the default recipe ran on every fold. Give the search more time or trials."


def tune(
    inputs: Any,
    targets: Any = None,
    *,
    time_limit: float = Budget.time_limit,
    trials: int = Budget.trials,
    task: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **settings: Any,
) -> Result:
    """Like `train`, for `time_limit` seconds or that many `trials`. Given settings are not searched."""
    data = inputs if isinstance(inputs, Dataset) else Dataset(inputs, targets)
    return tune_on(data, as_task(task), settings, Budget(time_limit, trials), Monitor(on_progress))


def tune_on(
    source: Dataset,
    task: Task | None,
    options: Mapping[str, Any],
    budget: Budget,
    monitor: Monitor,
    remote_executors: Sequence[TrialExecutor] = (),
) -> Result:
    """Trials run on this machine's cores, and on each of `remote_executors`."""
    problem = Problem.of(source, task, options)
    fixed = {name: value for name, value in options.items() if name not in ("members", "time_limit")}
    if fixed.get("epochs") == 0:  # trials are sized by their epochs
        del fixed["epochs"]
    plan = _default_plan(problem, {**fixed, "time_limit": budget.time_limit}, members_before(monitor))

    def report(progress: Progress) -> None:
        monitor.report(replace(progress, fraction=min(1.0, progress.seconds / budget.time_limit)))

    cores, outline = available_cores(), problem.outline(plan)
    budget = _limit_to_memory(budget, outline.memory, cores)
    monitor.begin(outline)
    trained, how = train_members(plan, monitor, report)
    trials = Trials(problem, fixed, plan, how["progress"].seconds * min(cores, len(plan.members)), budget)
    search = Search(trials, trained, how["progress"], monitor)
    stop = search.run([*[train_locally] * cores, *remote_executors])
    finished_trials = search.archive.finished_trials
    best, held_out = finished_trials[0].plan, HeldOut(finished_trials[0].blend.families)
    blended, numbers = select(finished_trials, held_out, trials.most_parameters)
    scoring = select_without_each_part(finished_trials, held_out, trials.most_parameters)
    if problem.data.validation is None and problem.data.times is None:  # else no member learns a scored row
        scoring = default_unless_beaten(finished_trials, held_out, scoring)
    result = conclude(
        problem,
        held_out,
        blended,
        scoring,
        stop=stop,
        goal_reached=None,
        progress=replace(search.progress(), fraction=1.0),
        settings=asdict(best.settings) | best.choices,
    )
    monitor.report(result.progress)
    remarks = _remarks(result.model, numbers) if finished_trials[1:] else [_NOTHING_FOUND]
    return replace(result, remarks=(*result.remarks, *remarks))


def _limit_to_memory(budget: Budget, default_bytes: int, cores: int) -> Budget:
    """The budget, with trials no larger than memory allows."""
    each_parameter = 8 * KEPT + 24 * cores  # two copies of each kept trial, and a trial training on each core
    room = max(budget.memory - default_bytes, 0)
    return replace(budget, parameters=min(budget.parameters, room / each_parameter))


def _remarks(model: Model, numbers: Sequence[int]) -> list[str]:
    parameters = sum(member.architecture.parameter_count for member in model.members)
    trials = "trials" if len(numbers) > 1 else "trial"
    return [
        f"Made from {trials} {', '.join(map(str, numbers))}: "
        f"{len(model.members)} networks with {parameters:,} parameters.",
    ]


def _default_plan(problem: Problem, options: Mapping[str, Any], members: int | None) -> Plan:
    """The default recipe, on more folds than usual where its own hold out too few rows."""
    if members:
        return problem.plan({**options, "members": members})
    usual = problem.plan(options)
    held_out = len(usual.members[0].split[1].rows)
    if problem.data.validation or problem.data.times is not None:  # more folds would score no more rows
        return usual
    folds = min(math.ceil(_ENOUGH_HELD_OUT / held_out), round(len(problem.data.rows) / held_out), _MOST_FOLDS)
    return problem.plan(options, folds, usual.losses) if folds > usual.folds else usual
