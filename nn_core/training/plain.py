"""Training a plain network: exactly as told, with restarts when it stalls short of a goal."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np

from nn_core.data.columns import Categories, Doubles, Table, kind_of
from nn_core.errors import InputError, listed, quoted
from nn_core.evaluation.profiling import with_profile
from nn_core.evaluation.thresholds import without_threshold
from nn_core.features.encoder import Encoder
from nn_core.features.kinds import FEATURE_TYPES
from nn_core.model.intervals import Residuals
from nn_core.model.model import Model
from nn_core.model.outputs import OutputHead, Task
from nn_core.model.targets import classifying_head, infer_task, regressing_head, target_values
from nn_core.networks.architecture import Architecture
from nn_core.networks.initializers import Initialiser
from nn_core.resources import available_cores
from nn_core.training.dataset import Dataset, Prepared
from nn_core.training.outline import outline_of
from nn_core.training.plane import PlaneCamera, has_plane
from nn_core.training.progress import Monitor, Stop
from nn_core.training.result import Result, remarks_on, score_with_baseline
from nn_core.training.runs import UNLIMITED
from nn_core.training.settings import Settings
from nn_core.training.trainer import Subset, Trainer

_LOSSES = ("squared_error", "cross_entropy", "huber")
_EPOCHS = 100
_ROWS_FOR_A_GOAL = 1_000_000
_RESTARTS = 10
_PATIENCE = 10
_SCORED_ROWS = 20_000  # of the training rows, where none are held out
_MOST_ASKED_REPORTS = 100_000  # after which reports come by the clock


def reset(model: Model, seed: int) -> Model:
    """The same plain network with new weights, drawn from `seed`."""
    if model.initialiser is None:
        raise InputError(
            "only a plain network can be reset; an automatic one is fitted anew by each training"
        )
    initialiser = Initialiser(model.initialiser.scheme, model.initialiser.radius, seed)
    network = initialiser.draw(model.architecture)
    return replace(
        without_threshold(model),
        members=(network,),
        initialiser=initialiser,
        untouched=True,
        optimizer=None,
        profile=None,
    )


def prepare(model: Model, data: Dataset, task: Task | None) -> tuple[Encoder, Prepared]:
    """Bind a plain network to its data. Once trained, it keeps its columns' order and its classes."""
    encoder = model.encoder
    if model.untouched or not encoder.features[0].name:
        encoder = _fit_encoder(model.architecture, data.inputs)
    head = model.head
    if model.untouched or head.task is None or task not in (None, head.task):
        head = _fit_head(model.architecture, data.targets, task)
    if model.architecture.outputs == 1 and head.classes == (-1, 1) and _reaches_minus_one(model):
        head = msgspec.structs.replace(head, signed=True)
    return encoder, Prepared.of(data, encoder, head)


def default_settings(architecture: Architecture, head: OutputHead, options: Mapping[str, Any]) -> Settings:
    """The options, completed to suit the network, and checked against it."""
    last = architecture.layers[-1].activation
    probabilities = last == "softmax" or (last == "sigmoid" and head.task is Task.CLASSIFICATION)
    defaults: dict[str, Any] = {"loss": "cross_entropy" if probabilities else "squared_error"}
    if last == "step":
        defaults |= {"optimizer": "sgd", "batch_size": 1, "learning_rate": 0.1}
    if options.get("optimizer", defaults.get("optimizer")) == "sgd":
        defaults = {"learning_rate": 0.01, "momentum": 0.0} | defaults
    settings = Settings().overridden(defaults | dict(options))
    if settings.loss not in _LOSSES:
        raise InputError(f"a network whose layers were given learns by {listed(_LOSSES)}", "loss")
    if settings.sparsity:
        raise InputError("applies only to an automatic network; use l1", "sparsity")
    if any(layer.activation == "step" for layer in architecture.layers):
        if len(architecture.layers) > 1:
            problem = "a step has no slope, so no error can be propagated back through it"
            raise InputError(f"{problem}. Train a step layer alone, or use sigmoid or tanh", "layers")
        if (settings.loss, settings.optimizer) != ("squared_error", "sgd"):
            raise InputError("a step layer learns by the perceptron rule: sgd on squared_error", "optimizer")
    if settings.loss == "cross_entropy" and last not in ("softmax", "sigmoid"):
        raise InputError(
            f"cross_entropy needs probabilities: end with softmax or sigmoid, not {last}", "loss"
        )
    return settings


def train_plain(
    model: Model, source: Dataset, task: Task | None, options: Mapping[str, Any], monitor: Monitor
) -> Result:
    assert model.initialiser is not None
    encoder, data = prepare(model, source, task)
    settings = default_settings(model.architecture, data.head, {"seed": model.initialiser.seed, **options})
    if settings.loss == "cross_entropy" and data.head.task is Task.REGRESSION:
        _check_probabilities(data)
    random_start = model.untouched and model.initialiser.scheme != "zeros"
    settings = _with_stop_rules(settings, options, data, random_start)
    validates = bool(settings.validation_fraction or data.validation)
    subsets: tuple[Subset, Subset | None] = data.subset(), None
    if data.times is not None:
        subsets = data.by_time(settings.validation_fraction)
    elif validates:
        subsets = data.folds(1, settings.validation_fraction, settings.seed)[0]
    classifies = data.head.task is Task.CLASSIFICATION or settings.streak > 0

    monitor.begin(outline_of(encoder, data, [model.architecture], settings, {}))
    filmed = monitor.wants_planes and has_plane(model.architecture)
    reporter = _Reporter(settings, monitor, PlaneCamera(encoder, data) if filmed else None)
    best, best_loss = None, math.inf
    for attempt in range(settings.restarts + 1):
        network = model.initialiser.draw(model.architecture, attempt) if attempt else model.network.copy()
        trainer = Trainer(
            network,
            settings,
            *subsets,
            classifies=classifies,
            attempt=attempt,
            optimizer=model.optimizer,
            monitor=monitor,
            threads=available_cores(),
        )
        reporter.drive(trainer)
        stalled = trainer.stop in (Stop.EPOCHS, Stop.MAX_ROWS)
        loss = trainer.measure(subsets[1] or subsets[0]).loss if settings.restarts else 0
        if best is None or trainer.reached_goal or loss < best_loss:
            best, best_loss = trainer, loss
        if not stalled:
            break
    assert best is not None and trainer.stop is not None

    head, scored = data.head, data.validation or data
    trained = Model(
        encoder, (best.network,), head, initialiser=model.initialiser, optimizer=best.optimizer_state()
    )
    rows = subsets[1].rows if subsets[1] else data.rows[:: math.ceil(len(data.rows) / _SCORED_ROWS)]

    def answer(part: slice) -> Doubles:
        return trained.answer(scored.examples.x, part.start, rows[part])

    if validates and head.task is Task.REGRESSION:
        outputs = answer(slice(0, len(rows)))
        trained = replace(
            trained, head=msgspec.structs.replace(head, residuals=Residuals.fit(outputs, scored.truth[rows]))
        )
    remarks = remarks_on(data)
    if options.get("restarts") and not settings.restarts:
        remarks.append("Made no restarts: they need a goal, and weights that began at random.")
    if best is not trainer:
        remarks.append(
            f"Kept attempt {best.attempt + 1} of {trainer.attempt + 1}, which had the lowest loss."
        )
    progress = replace(best.progress(), seconds=reporter.seconds, attempt=trainer.attempt + 1)
    return Result(
        model=with_profile(trained, data.examples.x, data.examples.bags, data.rows, answer, len(rows)),
        stop=trainer.stop,
        goal_reached=trainer.reached_goal if settings.has_goal else None,
        continued=not model.untouched,
        progress=progress,
        **score_with_baseline(data, rows, answer, scored.clusters(rows) if validates else None),
        settings=asdict(settings),
        remarks=tuple(remarks),
    )


class _Reporter:
    """Runs attempts to their end, reporting as asked and sharing one time limit between them."""

    def __init__(self, settings: Settings, monitor: Monitor, camera: PlaneCamera | None) -> None:
        self.settings, self.monitor, self.camera = settings, monitor, camera
        self.seconds = 0.0
        self.reports = 0

    def drive(self, trainer: Trainer) -> None:
        asked = (self.settings.report_rows, self.settings.report_epochs * len(trainer.training.rows))
        trainer.time_limit = max(trainer.time_limit - self.seconds, 1e-9)
        while not trainer.stop:
            steps = [step for step in asked if step and self.reports < _MOST_ASKED_REPORTS]
            next_report = min(((trainer.rows // step + 1) * step for step in steps), default=UNLIMITED)
            trainer.advance(next_report)
            if trainer.stop or (trainer.rows >= next_report if steps else self.monitor.report_due):
                self._report(trainer)
            if self.monitor.cancelled and not trainer.reached_goal:
                trainer.stop = Stop.CANCELLED  # at once, so that the callback's last report is the end
        trainer.finish()
        self.seconds += trainer.seconds

    def _report(self, trainer: Trainer) -> None:
        self.reports += 1
        progress = trainer.progress()
        if self.camera and (trainer.stop or self.camera.is_due(self.reports)):
            progress = replace(progress, plane=self.camera.take(trainer.network, progress, self.reports))
        self.monitor.report(progress)


def _check_probabilities(data: Prepared) -> None:
    """Refuse targets outside 0 to 1, for which cross-entropy has no minimum."""
    targets = data.truth[data.rows]
    if targets.min() < 0 or targets.max() > 1:
        raise InputError("cross_entropy needs targets from 0 to 1; scale them, or use squared_error", "loss")


def _with_stop_rules(
    settings: Settings, options: Mapping[str, Any], data: Prepared, random_start: bool
) -> Settings:
    rules: dict[str, Any] = {}
    if data.source.groups is not None or data.source.times is not None:
        rules["validation_fraction"] = settings.validation_fraction or 0.1
    if settings.validation_fraction or data.validation or rules:
        rules["patience"] = options.get("patience", _PATIENCE)
    elif settings.patience:
        raise InputError("needs validation rows; also give a validation fraction", "patience")
    if not (settings.epochs or settings.max_rows or settings.time_limit):
        rules["epochs"] = max(_EPOCHS, _ROWS_FOR_A_GOAL // len(data.rows) if settings.has_goal else 0)
    rules["restarts"] = options.get("restarts", _RESTARTS) if settings.has_goal and random_start else 0
    return replace(settings, **rules)


def _fit_encoder(architecture: Architecture, inputs: Table) -> Encoder:
    for name, column in inputs.items():
        if not kind_of(column).is_numeric:
            problem = f"column {quoted(name)} is a {kind_of(column)}, and a plain network takes only numbers"
            raise InputError(f"{problem}. Ignore the column, or train a network with no layers given")
    widths = {name: np.asarray(column[:1]).size for name, column in inputs.items()}
    encoder = Encoder(tuple(FEATURE_TYPES[kind_of(inputs[name])](name, widths[name]) for name in inputs))
    if encoder.numbers != architecture.inputs:
        names = f" ({listed(inputs)})" if any(inputs) else ""
        raise InputError(
            f"the network takes {architecture.inputs} inputs, not {encoder.numbers}{names}", "inputs"
        )
    return encoder


def _fit_head(architecture: Architecture, targets: Table, task: Task | None) -> OutputHead:
    outputs = architecture.outputs
    if task is Task.MULTILABEL:
        raise InputError(
            "multilabel is for an automatic network; a plain one learns 0s and 1s as they are", "task"
        )
    labelled = any(isinstance(column, Categories) or column.dtype == bool for column in targets.values())
    values = None if labelled and len(targets) == 1 else target_values(targets)
    if task is None:
        if values is None or values.shape[1] == 1 < outputs:
            task = Task.CLASSIFICATION
        elif outputs > 1:
            picks_one = infer_task({"": values}, {}) is Task.CLASSIFICATION
            task = Task.CLASSIFICATION if picks_one else Task.REGRESSION
        else:
            seen = set(np.unique(values[values == values]))
            task = Task.CLASSIFICATION if seen <= {0, 1} or seen == {-1, 1} else Task.REGRESSION
    head = regressing_head(targets) if task is Task.REGRESSION else classifying_head(targets)
    wanted = outputs if task is Task.REGRESSION else max(outputs, 2)
    # Indices name outputs directly, so the rows need not show every class.
    for complete in (tuple(range(wanted)), (False, True)):
        if head.classes and all(
            type(label) is type(complete[0]) and label in complete for label in head.classes
        ):
            head = msgspec.structs.replace(head, classes=complete)
    found = head.classes or head.outputs
    if len(found) != wanted:
        what = "classes" if head.classes else "targets"
        problem = f"a network with {outputs} {'output' if outputs == 1 else 'outputs'} needs {wanted} {what}"
        raise InputError(f"{problem}, not {len(found)} ({listed(found)})", "target")
    return head


def _reaches_minus_one(model: Model) -> bool:
    return model.architecture.layers[-1].activation in ("tanh", "linear", "leaky_relu")
