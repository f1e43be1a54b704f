"""Online learning: answer each row, then learn from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from nn_core.data.columns import UNNAMED, Doubles, Label, Table, as_table, place
from nn_core.errors import InputError
from nn_core.evaluation.thresholds import with_decision
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.model.targets import classifying_head
from nn_core.training.dataset import Dataset, Prepared
from nn_core.training.plain import default_settings, prepare
from nn_core.training.settings import STOP_RULES, Settings
from nn_core.training.trainer import Trainer

NEED_AN_END = (*STOP_RULES, "schedule", "warmup", "validation_fraction", "order", "averaging")


class Learner:
    """Teaches a copy of a plain network, taking rows in order, one to a step by default."""

    def __init__(
        self, model: Model, *, task: Task | None = None, classes: Sequence[Label] = (), **options: Any
    ) -> None:
        if model.automatic:
            raise InputError("only a plain network learns online; retrain an automatic one, or warm-start it")
        for name in options.keys() & NEED_AN_END:
            raise InputError("does not apply to online learning", name)
        Settings().overridden(options)  # refuses a bad one before any row arrives
        if decision := model.head.decision:  # the threshold stays, but not what was measured at it
            model = with_decision(model, msgspec.structs.replace(decision, expected=None))
        self._start, self._task, self._classes = model, task, classes
        self._options = {"batch_size": 1, "order": "sequential", **options}
        self._trainer: Trainer | None = None

    @property
    def rows(self) -> int:
        return self._trainer.rows if self._trainer else 0

    @property
    def loss(self) -> float:
        """The mean error on the latest rows."""
        return float(self._trainer.state["loss"]) if self._trainer else 0.0

    @property
    def rolling_accuracy(self) -> float:
        return self._trainer.rolling_accuracy if self._trainer else 0.0

    @property
    def model(self) -> Model:
        """A snapshot, which further learning leaves alone."""
        if self._trainer is None:
            return self._start
        self._trainer.check_weights()
        network, optimizer = self._trainer.network.copy(), self._trainer.optimizer_state()
        # A profile would not cover the rows that it has learned since.
        return replace(self._start, members=(network,), optimizer=optimizer, profile=None)

    def learn(self, inputs: Any, targets: Any) -> Doubles:
        """Return each row's outputs from before its update."""
        data = self._prepare(Dataset(inputs, targets))
        if self._trainer is None:
            settings = default_settings(self._start.architecture, data.head, self._options)
            network, optimizer = self._start.network.copy(), self._start.optimizer
            self._trainer = Trainer(network, settings, data.subset(), classifies=True, optimizer=optimizer)
        return self._trainer.learn_once(data.subset()).astype(np.float64)

    def _prepare(self, source: Dataset) -> Prepared:
        model = self._start
        if self._classes and (model.untouched or not model.head.classes):
            labels = as_table(dict.fromkeys(source.targets, self._classes))
            model = replace(model, head=classifying_head(labels), untouched=False)
        task = self._task or (None if model.head.task else self._likely_task(source.targets))
        encoder, data = prepare(model, source, task)
        if data.blank:
            row = int(np.setdiff1d(np.arange(len(data.truth)), data.rows)[0])
            raise InputError(f"{place(UNNAMED, row)} has no target", "target")
        self._start = replace(model, encoder=encoder, head=data.head, untouched=False)
        return data

    def _likely_task(self, targets: Table) -> Task | None:
        """Regression if the last activation is unbounded, since early rows may be 0s and 1s by chance."""
        shape = self._start.architecture
        numbers = [each for each in targets.values() if isinstance(each, np.ndarray) and each.dtype != bool]
        unbounded = shape.layers[-1].activation not in ("sigmoid", "softmax", "step")
        return (
            Task.REGRESSION if unbounded and sum(each[:1].size for each in numbers) == shape.outputs else None
        )
