"""Training an automatic network: prepare the rows, plan the members, train them, and blend them."""

import time
from collections.abc import Mapping
from typing import Any

from nn_core.automl import recipe
from nn_core.automl.blending import HeldOut, families_of
from nn_core.automl.conclusion import conclude
from nn_core.automl.members import train_members
from nn_core.automl.problem import Problem
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.training.dataset import Dataset
from nn_core.training.progress import Monitor
from nn_core.training.result import Result


def train_automatic(
    start: Model | None, source: Dataset, task: Task | None, options: Mapping[str, Any], monitor: Monitor
) -> Result:
    """Fit a model anew, or go on from `start` with its encoder and its classes."""
    started = time.perf_counter()
    if start:
        problem = Problem.continuing(start, source, task)
        plan = recipe.plan_warm_start(start, problem.data, options, problem.cross_fitting)
    else:
        problem = Problem.of(source, task, options)
        plan = problem.plan(options)
    spent = time.perf_counter() - started
    monitor.begin(problem.outline(plan))
    trained, how = train_members(plan, monitor, monitor.report, start, spent)
    held_out = HeldOut(families := families_of(plan.members, trained, problem.scored))
    del trained  # the families have copies
    blends = [scorer.blend(families) for scorer in held_out.scorers_without]
    return conclude(problem, held_out, held_out.scorer.blend(families), blends, **how)
