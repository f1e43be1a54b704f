"""Training an automatic network: fit the encoder, train members across the cores, blend them."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from itertools import chain, repeat
from statistics import fmean, mode
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from nn_core.automl import recipe
from nn_core.automl.amounts import start_at_mean
from nn_core.automl.blending import Blend, HeldOut, Trained, families_of
from nn_core.automl.codes import find_codes
from nn_core.automl.date_order import ordering_column
from nn_core.automl.leaks import deciding_columns
from nn_core.automl.quantiles import with_quantiles
from nn_core.automl.recipe import MemberPlan, Plan
from nn_core.automl.trend import find_trend, improved, with_trend
from nn_core.automl.validation_copies import without_validation_copies
from nn_core.automl.wild_targets import wild_rows
from nn_core.data.columns import row_count
from nn_core.errors import InputError, listed, quoted
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.number import counts_rows
from nn_core.features.selection import choose_features
from nn_core.kernels.layout import Indices
from nn_core.model.members import Member
from nn_core.model.model import Model
from nn_core.model.outputs import Doubles, OutputHead, Task
from nn_core.model.targets import classifying_head, regressing_head, settled_task, target_values, values_for
from nn_core.networks.initializers import Initialiser
from nn_core.networks.log_link import LOG_LINKS
from nn_core.networks.network import Network
from nn_core.resources import available_cores
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.dataset import Dataset, Prepared
from nn_core.training.epochs import LeaveOneOutAnswers
from nn_core.training.levels import UntrainedLevels
from nn_core.training.outline import outline_of
from nn_core.training.progress import REPORT_SECONDS, Monitor, Outline, Progress, Stop
from nn_core.training.result import Result, remarks_on, score_with_baseline
from nn_core.training.trainer import Trainer

Report: TypeAlias = Callable[[Progress], None]

_NAMED_ROWS = 5
# Early reports come sooner, to show life at once and to give a quick training a learning curve.
_FIRST_PAUSES = np.geomspace(REPORT_SECONDS / 40, REPORT_SECONDS, 14).tolist()


def train_automatic(
    start: Model | None, source: Dataset, task: Task | None, options: Mapping[str, Any], monitor: Monitor
) -> Result:
    """Fit a model anew, or go on from `start` with its encoder and its classes."""
    if start:
        problem = Problem.continuing(start, source, task)
        plan = recipe.plan_warm_start(start, problem.data, options, problem.cross_fitting)
    else:
        problem = Problem.of(source, task, options)
        plan = problem.plan(options)
    trained, how = problem.train(plan, monitor, monitor.report, start)
    held_out = HeldOut(families := families_of(plan.members, trained, problem.scored))
    del trained  # the families have copies
    blends = [scorer.blend(families) for scorer in held_out.scorers_without]
    return problem.conclude(held_out, held_out.scorer.blend(families), blends, **how)


@dataclass(frozen=True)
class Problem:
    """A dataset with its fitted encoder and its encoded rows, ready for training members."""

    encoder: Encoder
    data: Prepared
    ignored: Mapping[str, str]
    remarks: Sequence[str]  # on the data
    warm: bool = False
    cross_fitting: CrossFitting | None = None  # if the table has codes that target statistics may suit

    @classmethod
    def of(cls, source: Dataset, task: Task | None, options: Mapping[str, Any]) -> Self:
        task = settled_task(task, source.targets, source.inputs)
        wild, remarks = _wild_targets(source, task)
        if task is Task.REGRESSION:
            head = _regressing_head(source, wild[0])
        else:
            head = _classifying_head(source) if task is Task.CLASSIFICATION else _multilabel_head(source)
        features, ignored = choose_features(source.inputs, source.forced, source.texts)
        if not features:
            reasons = listed(f"{name} ({why})" for name, why in ignored.items())
            raise InputError(f"no column has anything to learn from: {reasons}")
        encoder = Encoder.fit(features, source.inputs)
        data = _with_signs(Prepared.of(source, encoder, head, wild))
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
        wild, remarks = _wild_targets(source, start.head.task)
        # Its weights may know the latest rows already, so there can be no backtest.
        head = msgspec.structs.replace(start.head, trend=None)
        if source.validation:  # which replaces what it knows of its errors
            head = msgspec.structs.replace(head, residuals=None, quantiles=())
        data = replace(_with_signs(Prepared.of(source, start.encoder, head, wild)), times=None)
        data, on_copies = without_validation_copies(data, start.encoder)
        remarks += [*_column_warnings(start.encoder, data), *on_copies]
        if not data.validation:
            remarks.append(
                "A warm start may know the rows that it scores. For held-out scores, give validation rows."
            )
        cross_fitting = CrossFitting(data, start.statistics) if start.statistics else None
        return cls(start.encoder, data, ignored, remarks, warm=True, cross_fitting=cross_fitting)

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

    def train(
        self, plan: Plan, monitor: Monitor, report: Report, start: Model | None = None
    ) -> tuple[list[Trained], dict[str, Any]]:
        """Train every member of the plan. Also returns the fields of a Result that say how that went."""
        monitor.begin(self.outline(plan))
        trainers = [
            trainer_for(member, index, monitor, start.members[index] if start else None)
            for index, member in enumerate(plan.members)
        ]
        progress = _run_together(trainers, report)
        stops = [each.stop for each in trainers if each.stop]
        return list(map(outcome_of, trainers)), {
            "stop": next((stop for stop in (Stop.CANCELLED, Stop.TIME_LIMIT) if stop in stops), mode(stops)),
            "goal_reached": all(each.reached_goal for each in trainers) if plan.settings.has_goal else None,
            "progress": progress,
            "settings": asdict(plan.settings) | plan.choices,
        }

    def conclude(
        self, held_out: HeldOut, blended: Blend, blends_without: Sequence[Blend], **how: Any
    ) -> Result:
        """Build the model from `blended`, and score each part of the rows by the blend chosen without it."""
        rows, model = held_out.rows, self._model(blended, self.data.rows)
        answer = held_out.cross_fitted(blends_without, blended)
        # Members that go on from earlier weights may have learned, back then, the rows they hold out now.
        is_held_out = not self.warm or self.data.validation is not None
        if model.head.task is Task.REGRESSION:
            model, answers = self._with_trend(model, blended, rows, answer(slice(None)))
            answer = answers.__getitem__
            if is_held_out:
                seed = how["settings"]["seed"]
                model = replace(
                    model, head=with_quantiles(model.head, self.encoder, self.scored, rows, answers, seed)
                )
        return Result(
            model=model,
            continued=self.warm,
            ignored=self.ignored,
            remarks=(*remarks_on(self.data), *self.remarks, *_remarks_on(model)),
            **score_with_baseline(self.data, rows, answer, held_out.clusters if is_held_out else None),
            **how,
        )

    def _model(self, blended: Blend, rows: Indices) -> Model:
        """The blend as a model, with any target statistics counted from these rows."""
        head = self.data.head
        members, shares, temperatures = zip(*blended.weighted_members, strict=True)
        extended = any(member.architecture.inputs > self.encoder.numbers for member in members)
        return Model(
            self.encoder,
            members,
            head,
            shares,
            folds=max(len(family.members) for family in blended.families),
            temperatures=() if head.task is Task.REGRESSION else temperatures,
            statistics=self.cross_fitting.table(rows) if self.cross_fitting and extended else None,
        )

    def _with_trend(
        self, model: Model, blended: Blend, rows: Indices, answers: Doubles
    ) -> tuple[Model, Doubles]:
        """The model and its answers for the scored rows, with a trend if later rows support one."""
        data = self.data
        if not (trend := find_trend(model, data, data.rows)):
            return model, answers
        if data.validation:
            along = improved(model, trend, data.validation, rows)
        elif data.times is not None:
            earlier = np.setdiff1d(data.rows, rows, assume_unique=True)
            backtest = self._model(blended.backtest, earlier)
            along = improved(backtest, find_trend(backtest, data, earlier, trend.slot), data, rows)
        else:
            return with_trend(model, trend), answers
        return (model, answers) if along is None else (with_trend(model, trend), answers + along)


def _remarks_on(model: Model) -> Iterator[str]:
    linked = defaultdict[str, float](float)
    for member, share, _ in model.weighted_members:
        if member.kind in LOG_LINKS:
            linked[member.kind] += share
    if linked:
        shares = ", ".join(f"{loss} {share:.0%}" for loss, share in linked.items())
        yield f"Losses with a log link, and their shares of the blend: {shares}."
    if trend := model.head.trend:
        yield f"The trend in {quoted(model.encoder.owners()[trend.slot])} goes on past the last date."


def trainer_for(member: MemberPlan, index: int, monitor: Monitor, start: Member | None = None) -> Trainer:
    settings, shape, (training, validation) = member.settings, member.architecture, member.inputs
    if member.link:
        settings, (training, validation) = (
            member.link.settings(settings),
            member.link.split((training, validation)),
        )
    if start:
        arrays = start.by_neuron()
        network = Network.of(shape, {name: arrays[name] for name in shape.shapes})
    else:
        network = Initialiser(seed=settings.seed).draw(shape, index)
    if not (start or network.gives_probabilities):  # the head's mean is partly that of the held-out rows
        start_at_mean(network, settings.loss, training)
    held_out = None
    if member.clusters is not None:
        held_out = LeaveOneOutAnswers(*validation, member.clusters, shape.outputs, settings)
    return Trainer(
        network,
        settings,
        training,
        validation,
        classifies=network.gives_probabilities,
        attempt=index,
        monitor=monitor,
        untrained_levels=UntrainedLevels(network, training.examples.x, training.rows, trained=bool(start)),
        held_out=held_out,
    )


def outcome_of(trainer: Trainer) -> Trained:
    # Weights that reached a goal are kept whatever the held-out rows say.
    if trainer.held_out and not trainer.reached_goal:
        return Trained(trainer.network, trainer.held_out.answers)
    return Trained(trainer.network, np.empty(0, np.float32))


def _ordering_column(data: Prepared) -> str | None:
    """The column that the rows are in date order of, unless the caller said which rows to score."""
    source = data.source
    if any(way is not None for way in (source.groups, source.times, source.validation)):
        return None
    usable = len(data.rows) == len(data.truth)
    return ordering_column(source.inputs if usable else {k: v[data.rows] for k, v in source.inputs.items()})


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


def _wild_targets(source: Dataset, task: Task) -> tuple[list[Indices], list[str]]:
    """The rows to leave out, of the dataset and then of any validation rows, and remarks that name them."""
    found, remarks = [], []
    for data, noun in ((source, "row"), (source.validation, "validation row")):
        if data and task is Task.REGRESSION:
            values = _weighed_targets(data)
            found.append(rows := wild_rows(values, data.inputs))
            named = [f"{noun} {row + 1:,} ({max(values[row], key=abs):g})" for row in rows[:_NAMED_ROWS]]
            more = f" and {len(rows) - len(named):,} more" if len(rows) > len(named) else ""
            if named:
                remarks.append(f"Left out for a target far beyond all others: {', '.join(named)}{more}.")
    return found, remarks


def _weighed_targets(source: Dataset) -> Doubles:
    values = target_values(source.targets)
    if source.weights is not None:  # a row is often given no weight because its target is absurd
        values[source.weights == 0] = np.nan
    return values


def _classifying_head(source: Dataset) -> OutputHead:
    head = classifying_head(source.targets)
    if len(head.classes) < 2:
        found = f"every row has the class {listed(head.classes)}" if head.classes else "no row has a target"
        raise InputError(f"{found}; give rows of at least two classes", "target")
    return msgspec.structs.replace(head, floor=1 / (row_count(source.targets) + 1))


def _multilabel_head(source: Dataset) -> OutputHead:
    head = regressing_head(source.targets, Task.MULTILABEL)
    values = values_for(head, source.targets, len(head.outputs))
    if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise InputError("no target is both yes and no, so there is nothing to learn", "target")
    return msgspec.structs.replace(head, floor=1 / (len(values) + 1))


def _with_signs(data: Prepared) -> Prepared:
    """The data, with a head that notes which targets have never been negative."""
    if data.head.task is not Task.REGRESSION:
        return data
    lowest = [each.truth[each.rows].min(axis=0) for each in (data, data.validation) if each]
    nonnegative = (np.min(lowest, axis=0) >= 0) & (data.head.nonnegative or True)
    head = msgspec.structs.replace(data.head, nonnegative=tuple(nonnegative.tolist()))
    return replace(data, head=head, validation=data.validation and replace(data.validation, head=head))


def _regressing_head(source: Dataset, wild: Indices) -> OutputHead:
    values = np.delete(_weighed_targets(source), wild, axis=0)
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values):
        raise InputError("no row has a target", "target")
    if not (span := np.ptp(values, axis=0).max()):
        problem = f"it is {values[0, 0]:g} in every row, so there is nothing to learn"
        raise InputError(f"{problem}; check that it is the right column", "target")
    if span < 1e-150:  # whose square is no float
        raise InputError("its values are too small to compute with; multiply them by a constant", "target")
    spreads = np.maximum(values.std(axis=0), np.finfo(float).tiny)
    return msgspec.structs.replace(
        regressing_head(source.targets),
        centres=tuple(values.mean(axis=0).tolist()),
        spreads=tuple(spreads.tolist()),
    )


def _run_together(trainers: Sequence[Trainer], report: Report) -> Progress:
    """Members take turns on the cores, so that all are equally far on whenever the run ends."""
    waiting, threads = deque(trainers), min(available_cores(), len(trainers))
    for trainer in trainers:
        trainer.time_limit *= threads / len(trainers)
    started, failed = time.perf_counter() - sum(trainer.seconds for trainer in trainers) / threads, False

    def work() -> None:
        while not failed:
            try:
                trainer = waiting.popleft()
            except IndexError:
                return
            if trainer.stop:
                trainer.finish()
            else:
                trainer.advance()
                waiting.append(trainer)

    with ThreadPoolExecutor(threads) as pool:
        workers = [pool.submit(work) for _ in range(threads)]
        try:
            for pause in chain(_FIRST_PAUSES, repeat(REPORT_SECONDS)):
                done, running = wait(workers, pause, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                progress = _combined(
                    [trainer.progress() for trainer in trainers], time.perf_counter() - started
                )
                report(progress)
                if not running:
                    break
        finally:
            failed = True  # releases the threads, whatever ended the wait
    return progress


def _combined(reports: Sequence[Progress], seconds: float) -> Progress:
    rows = sum(report.rows for report in reports)
    begun = [report for report in reports if report.rows] or reports
    means: dict[str, Any] = {
        name: fmean(getattr(report, name) for report in begun)
        for name in ("loss", "accuracy", "rolling_accuracy", "validation_loss", "validation_accuracy")
        if getattr(reports[0], name) is not None
    }
    return replace(
        reports[0],
        **means,
        epoch=round(fmean(report.epoch for report in reports)),
        fraction=fmean(report.fraction for report in reports),
        rows=rows,
        seconds=seconds,
        rows_per_second=rows / seconds,
    )
