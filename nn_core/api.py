"""`train`, the entry point for training both plain and automatic networks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nn_core.automl.automatic import train_automatic
from nn_core.automl.constraints import asked_directions
from nn_core.automl.recipe import split_options
from nn_core.errors import InputError, listed, quoted
from nn_core.evaluation.thresholds import without_threshold
from nn_core.evaluation.tradeoff import at_threshold
from nn_core.features.encoder import Scaling
from nn_core.features.statistics import Signals, Statistics
from nn_core.model.meter import Meter
from nn_core.model.model import Model, create
from nn_core.model.outputs import Task
from nn_core.training.dataset import Dataset
from nn_core.training.plain import train_plain
from nn_core.training.progress import Monitor, Progress
from nn_core.training.result import Result
from nn_core.training.settings import Settings


def train(
    inputs: Any,
    targets: Any = None,
    *,
    model: Model | None = None,
    task: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **settings: Any,
) -> Result:
    """Train `model` further, or with none given, fit an automatic network. See `Settings`.

    `inputs` is an array, a mapping of columns, a list of mappings or a data frame; or a `Dataset`,
    which holds its own targets. `on_progress` cancels the training by returning False. A `model` with a
    threshold keeps its goal, and gets a new threshold for it.
    `increasing` and `decreasing` name the columns in which the answer may move only that way. Of two
    classes, the answer is the probability of `head.positive()`.
    """
    data = inputs if isinstance(inputs, Dataset) else Dataset(inputs, targets)
    result = train_on(data, model, as_task(task), settings, Monitor(on_progress))
    if not (model and (decision := model.head.decision)):
        return result
    if decided := result.model_for(decision.goal, model.head.classes[decision.positive]):
        return replace(result, model=decided, scores=at_threshold(result.scores, decided.head))
    return replace(
        result, remarks=(*result.remarks, "Dropped the threshold, which needs rows of both classes.")
    )


def train_on(
    data: Dataset, model: Model | None, task: Task | None, settings: Mapping[str, Any], monitor: Monitor
) -> Result:
    model = model and without_threshold(model)  # which was for its old weights
    if model is None or model.automatic:
        return train_automatic(model, data, task, settings, monitor)
    for option in asked_directions(settings).values():
        raise InputError("only an automatic network can be constrained; train one under a new name", option)
    return train_plain(model, data, task, settings, monitor)


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse a setting that no network could take."""
    Settings().overridden(split_options(options)[1])


def as_task(name: str | None) -> Task | None:
    if name and name not in list(Task):
        raise InputError(f"{quoted(name)} is unknown; choose from {listed(Task)}", "task")
    return Task(name) if name else None


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first real work."""
    meter = Meter(train([[0.0]], [0.5], model=create("1,1"), epochs=1).model)
    meter.unusual(readings := np.zeros((1, 1)))
    meter.count(readings, readings)
    Statistics(0, Signals(), (), np.zeros(0), np.zeros((0, 1))).extend(np.zeros((1, 1), np.float32))
    Scaling(np.zeros(1), np.ones(1), ()).apply(np.zeros((1, 1)), np.empty((1, 1), np.float32))
