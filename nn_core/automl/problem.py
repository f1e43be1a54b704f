"""Preparing a dataset for the recipe: its head, its encoder, its codes, and which rows are scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec

from nn_core.automl import recipe
from nn_core.automl.codes import find_codes
from nn_core.automl.constraints import asked_directions, check_constraints, constrained_head, with_directions
from nn_core.automl.date_order import ordering_column
from nn_core.automl.heads import fit_head, with_signs
from nn_core.automl.leaks import deciding_columns
from nn_core.automl.plans import Plan
from nn_core.automl.validation_copies import without_validation_copies
from nn_core.automl.wild_targets import wild_targets
from nn_core.data.columns import take_rows
from nn_core.errors import InputError, listed, quoted
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.number import counts_rows
from nn_core.features.selection import choose_features
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.model.targets import settled_task
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.dataset import Dataset, Prepared
from nn_core.training.outline import outline_of
from nn_core.training.progress import Outline


@dataclass(frozen=True)
class Problem:
    """A dataset with its fitted encoder and its encoded rows, ready for training members."""

    encoder: Encoder
    data: Prepared
    ignored: Mapping[str, str]
    remarks: Sequence[str]  # on the data
    start: Model | None = None  # the model that a warm start goes on from
    cross_fitting: CrossFitting | None = None  # if the table has codes that target statistics may suit

    @classmethod
    def of(cls, source: Dataset, task: Task | None, options: Mapping[str, Any]) -> Self:
        task = settled_task(task, source.targets, source.inputs)
        wild, remarks = wild_targets(source, task)
        head = fit_head(source, task, wild)
        check_constraints(asked := asked_directions(options), source.inputs, head)
        features, ignored = choose_features(source.inputs, {*source.forced, *asked}, source.texts)
        if not features:
            reasons = listed(f"{name} ({why})" for name, why in ignored.items())
            raise InputError(f"no column has anything to learn from: {reasons}")
        encoder = Encoder.fit(with_directions(features, asked), source.inputs)
        head = constrained_head(head, source) if encoder.directions else head
        data = with_signs(Prepared.of(source, encoder, head, wild))
        remarks += _column_warnings(encoder, data)
        if options.get("backtest", True) and (name := _ordering_column(data)) is not None:
            data = replace(data, times=source.inputs[name])
            remarks.append(
                f"The rows are in order of {quoted(name)}, so the scores are for later rows. "
                "For rows from the same period, turn backtest off."
            )
        coded, statistics = find_codes(encoder, data)
        if coded is not encoder:
            head, times = data.head, data.times
            del data  # before its rows are encoded again
            data = replace(Prepared.of(source, coded, head, wild), times=times)
        data, on_copies = without_validation_copies(data, coded)
        cross_fitting = CrossFitting(data, statistics) if statistics else None
        return cls(coded, data, ignored, remarks + on_copies, cross_fitting=cross_fitting)

    @classmethod
    def continuing(cls, start: Model, source: Dataset, task: Task | None) -> Self:
        assert start.head.task
        if task not in (None, start.head.task):
            raise InputError(
                f"a warm start keeps the task, {start.head.task}; train afresh to change it", "task"
            )
        ignored = dict.fromkeys(source.inputs.keys() - set(start.encoder.owners()), "not in the model")
        wild, remarks = wild_targets(source, start.head.task)
        # Its weights may know the latest rows already, so there can be no backtest.
        head = msgspec.structs.replace(start.head, trend=None)
        if source.validation:  # which replaces what it knows of its errors
            head = msgspec.structs.replace(head, residuals=None, quantiles=())
        data = replace(with_signs(Prepared.of(source, start.encoder, head, wild)), times=None)
        data, on_copies = without_validation_copies(data, start.encoder)
        remarks += [*_column_warnings(start.encoder, data), *on_copies]
        if not data.validation:
            remarks.append(
                "A warm start may know the rows that it scores. For held-out scores, give validation rows."
            )
        cross_fitting = CrossFitting(data, start.statistics) if start.statistics else None
        return cls(start.encoder, data, ignored, remarks, start=start, cross_fitting=cross_fitting)

    @property
    def scored(self) -> Prepared:
        return self.data.validation or self.data

    def plan(self, options: Mapping[str, Any], folds: int = 0, losses: tuple[str, ...] = ()) -> Plan:
        return recipe.plan(self.encoder, self.data, options, folds, losses, self.cross_fitting)

    def outline(self, plan: Plan) -> Outline:
        shapes = [member.architecture for member in plan.members]
        outline = outline_of(self.encoder, self.data, shapes, plan.settings, self.ignored)
        if self.cross_fitting and any(member.cross_fitting for member in plan.members):
            return replace(outline, memory=outline.memory + self.cross_fitting.memory(plan.rounds))
        return outline


def _ordering_column(data: Prepared) -> str | None:
    """The column that the rows are in date order of, unless the caller said which rows to score."""
    source = data.source
    if any(way is not None for way in (source.groups, source.times, source.validation)):
        return None
    usable = len(data.rows) == len(data.truth)
    return ordering_column(source.inputs if usable else take_rows(source.inputs, data.rows))


def _column_warnings(encoder: Encoder, data: Prepared) -> Iterator[str]:
    """Reasons why the model may do worse than its scores say."""
    names, inputs = [feature.name for feature in encoder.features], data.source.inputs
    if len(names) > 1 and (counters := [name for name in names if counts_rows(inputs.get(name))]):
        yield f"Columns that only count the rows: {listed(counters)}. Ignore them unless they stand for time."
    if deciding := deciding_columns(encoder, data):
        yield (
            f"Columns that alone decide the target: {listed(deciding)}. "
            "Ignore any that is not yet known when you predict."
        )
