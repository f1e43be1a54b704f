"""Training an automatic network: fit the encoder, train members across the cores, blend them."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from itertools import chain, repeat
from statistics import fmean, mode
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from nn_core.automl import recipe
from nn_core.automl.blending import Blend, blend
from nn_core.automl.recipe import MemberPlan, Plan
from nn_core.data.columns import row_count
from nn_core.errors import InputError, listed
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.number import counts_rows
from nn_core.features.selection import choose_features
from nn_core.model.intervals import Residuals
from nn_core.model.members import Member
from nn_core.model.model import Model
from nn_core.model.outputs import OutputHead, Task
from nn_core.model.targets import classifying_head, infer_task, regressing_head, target_values
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network
from nn_core.resources import available_cores
from nn_core.training.dataset import Dataset, Prepared
from nn_core.training.outline import outline_of
from nn_core.training.progress import REPORT_SECONDS, Monitor, Outline, Progress, Stop
from nn_core.training.result import Result, remarks_on, score_with_baseline
from nn_core.training.trainer import Trainer

Report: TypeAlias = Callable[[Progress], None]

_FEW_SCORED = 100
# Early reports come sooner, to show life at once and to give a quick training a learning curve.
_FIRST_PAUSES = np.geomspace(REPORT_SECONDS / 40, REPORT_SECONDS, 14).tolist()


def train_automatic(
    start: Model | None, source: Dataset, task: Task | None, options: Mapping[str, Any], monitor: Monitor
) -> Result:
    """Fit a model anew, or go on from `start` with its encoder and its classes."""
    if start:
        problem = Problem.continuing(start, source, task)
        plan = recipe.plan_warm_start(start, problem.data, options)
    else:
        problem = Problem.of(source, task)
        plan = recipe.plan(problem.encoder, problem.data, options)
    return problem.train(plan, monitor, monitor.report, start)[0]


@dataclass(frozen=True)
class Problem:
    """A dataset with its fitted encoder and its encoded rows, ready for training members."""

    encoder: Encoder
    data: Prepared
    ignored: Mapping[str, str]
    counters: Sequence[str]  # inputs that only count the rows
    warm: bool = False

    @classmethod
    def of(cls, source: Dataset, task: Task | None) -> Self:
        head = _fit_head(source, task or infer_task(source.targets))
        features, ignored = choose_features(source.inputs, source.forced)
        if not features:
            reasons = listed(f"{name} ({why})" for name, why in ignored.items())
            raise InputError(f"no column has anything to learn from: {reasons}")
        encoder = Encoder.fit(features, source.inputs)
        return cls(encoder, Prepared.of(source, encoder, head), ignored, _counters(source, encoder))

    @classmethod
    def continuing(cls, start: Model, source: Dataset, task: Task | None) -> Self:
        if task not in (None, start.head.task):
            raise InputError(
                f"a warm start keeps the task, {start.head.task}; train afresh to change it", "task"
            )
        ignored = dict.fromkeys(source.inputs.keys() - set(start.encoder.owners()), "not in the model")
        data = Prepared.of(source, start.encoder, start.head)
        return cls(start.encoder, data, ignored, _counters(source, start.encoder), warm=True)

    @property
    def scored(self) -> Prepared:
        return self.data.validation or self.data

    def outline(self, plan: Plan) -> Outline:
        shapes = [member.architecture for member in plan.members]
        return outline_of(self.encoder, self.data, shapes, plan.settings, self.ignored)

    def train(
        self, plan: Plan, monitor: Monitor, report: Report, start: Model | None = None
    ) -> tuple[Result, list[Network]]:
        """Train the plan, and return the result and every trained network, blended or not."""
        monitor.begin(self.outline(plan))
        trainers = [
            trainer_for(member, index, monitor, start.members[index] if start else None)
            for index, member in enumerate(plan.members)
        ]
        progress = _run_together(trainers, report)
        networks, stops = [each.network for each in trainers], [each.stop for each in trainers if each.stop]
        result = self.conclude(
            blend(plan.members, networks, self.scored),
            stop=next((stop for stop in (Stop.CANCELLED, Stop.TIME_LIMIT) if stop in stops), mode(stops)),
            goal_reached=all(each.reached_goal for each in trainers) if plan.settings.has_goal else None,
            progress=progress,
            settings=asdict(plan.settings) | plan.choices,
        )
        return result, networks

    def conclude(self, blended: Blend, **how: Any) -> Result:
        """Build the model and score it. `how` gives the Result's fields that describe the training."""
        head, rows = self.data.head, blended.rows
        # Members that go on from earlier weights may have learned, back then, the rows they hold out now.
        held_out = not self.warm or self.data.validation is not None
        if held_out and not head.classes:
            outputs = blended.answer(slice(None))
            head = msgspec.structs.replace(head, residuals=Residuals.fit(outputs, self.scored.truth[rows]))
        members, shares, temperatures = zip(*blended.weighted_members, strict=True)
        folds = max(len(family.members) for family in blended.families)
        return Result(
            model=Model(
                self.encoder,
                members,
                head,
                shares,
                folds=folds,
                temperatures=temperatures if head.classes else (),
            ),
            continued=self.warm,
            **score_with_baseline(self.data, self.scored, rows, blended.answer),
            held_out=held_out,
            ignored=self.ignored,
            remarks=(
                *remarks_on(self.data),
                *_score_warnings(self.data, self.counters, len(rows), warm=self.warm),
            ),
            **how,
        )


def trainer_for(member: MemberPlan, index: int, monitor: Monitor, start: Member | None = None) -> Trainer:
    settings = member.settings
    if start:
        network = Network.of(start.architecture, start.by_neuron())
    else:
        network = Initialiser(seed=settings.seed).draw(member.architecture, index)
    classifies = settings.loss == "cross_entropy"
    return Trainer(network, settings, *member.split, classifies=classifies, attempt=index, monitor=monitor)


def _counters(source: Dataset, encoder: Encoder) -> list[str]:
    names = [feature.name for feature in encoder.features]
    return [name for name in names if counts_rows(source.inputs.get(name))] if len(names) > 1 else []


def _score_warnings(
    data: Prepared, counters: Sequence[str], scored_rows: int, *, warm: bool
) -> Iterator[str]:
    """Reasons why the model may do worse than its scores say."""
    if scored_rows < _FEW_SCORED:
        yield f"Few rows were held out ({scored_rows}) and they chose the best epoch, so the scores flatter."
    if warm and not data.validation:
        yield "A warm start may know the rows that it scores. For held-out scores, give validation rows."
    if counters:
        yield f"Columns that only count the rows: {listed(counters)}. Ignore them unless they stand for time."


def _fit_head(source: Dataset, task: Task) -> OutputHead:
    if task is Task.CLASSIFICATION:
        head = classifying_head(source.targets)
        if len(head.classes) < 2:
            found = (
                f"every row has the class {listed(head.classes)}" if head.classes else "no row has a target"
            )
            raise InputError(f"{found}; give rows of at least two classes", "target")
        return msgspec.structs.replace(head, floor=1 / (row_count(source.targets) + 1))
    values = target_values(source.targets)
    if source.weights is not None:  # a row is often given no weight because its target is absurd
        values = values[source.weights != 0]
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values):
        raise InputError("no row has a target", "target")
    if np.abs(values).max() > 1e150 or np.ptp(values, axis=0).max() < 1e-150:  # squares must fit a float
        raise InputError("the target must vary from row to row, by 1e-150 to 1e150", "target")
    spreads = np.maximum(values.std(axis=0), np.finfo(float).tiny)
    head = regressing_head(source.targets)
    return msgspec.structs.replace(
        head, centres=tuple(values.mean(axis=0).tolist()), spreads=tuple(spreads.tolist())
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
