"""Training an automatic network: fit the encoder, train members across the cores, blend them."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import asdict, replace
from itertools import chain, repeat
from statistics import fmean, mode
from typing import Any

import msgspec
import numpy as np

from nn_core import recipe
from nn_core.blending import blend
from nn_core.columns import row_count
from nn_core.dataset import Dataset, Prepared
from nn_core.encoder import Encoder
from nn_core.errors import InputError, listed
from nn_core.features import choose_features, counts_rows
from nn_core.head import Head, Task
from nn_core.initial import Initialiser
from nn_core.machine import available_cores
from nn_core.model import Model
from nn_core.progress import REPORT_SECONDS, Monitor, Outline, Progress, Stop
from nn_core.result import Result, remarks_on, score_with_baseline
from nn_core.scores import fit_residuals
from nn_core.targets import classifying_head, infer_task, regressing_head, target_values
from nn_core.trainer import Trainer

_FEW_SCORED = 100


def train_automatic(
    start: Model | None, source: Dataset, task: Task | None, options: Mapping[str, Any], monitor: Monitor
) -> Result:
    """Fit a model anew, or go on from `start` with its encoder and its classes."""
    if start:
        if task not in (None, start.head.task):
            raise InputError(
                f"a warm start keeps the task, {start.head.task}; train afresh to change it", "task"
            )
        encoder, head = start.encoder, start.head
        ignored = dict.fromkeys(source.inputs.keys() - set(encoder.owners()), "not in the model")
    else:
        head = _fit_head(source, task or infer_task(source.targets))
        features, ignored = choose_features(source.inputs, source.forced)
        if not features:
            reasons = listed(f"{name} ({why})" for name, why in ignored.items())
            raise InputError(f"no column has anything to learn from: {reasons}")
        encoder = Encoder.fit(features, source.inputs)
    data = Prepared.of(source, encoder, head)
    plan = (
        recipe.plan_warm_start(start.members, data, options) if start else recipe.plan(encoder, data, options)
    )
    inputs = [feature.name for feature in encoder.features]
    shapes = [member.architecture for member in plan.members]
    monitor.begin(Outline(head.task, len(head.classes), inputs, ignored, shapes, len(data.rows)))
    draw = Initialiser(seed=plan.settings.seed).draw
    networks = [start.members[i].copy() if start else draw(shape, i) for i, shape in enumerate(shapes)]
    classifies = head.task is Task.CLASSIFICATION
    trainers = [
        Trainer(
            networks[index],
            member.settings,
            *member.split,
            classifies=classifies,
            attempt=index,
            monitor=monitor,
        )
        for index, member in enumerate(plan.members)
    ]
    progress = _run_together(trainers, monitor)

    scored = data.validation or data
    shares, rows, blended = blend(plan.members, networks, scored)
    outputs = head.finish(blended)
    # Members that go on from earlier weights may have learned, back then, the rows they hold out now.
    held_out = start is None or data.validation is not None
    if held_out and not classifies:
        head = msgspec.structs.replace(head, residuals=fit_residuals(outputs, scored.truth[rows]))
    kept = [(network, share) for network, share in zip(networks, shares, strict=True) if share]
    stops = [trainer.stop for trainer in trainers if trainer.stop]
    scores, baseline = score_with_baseline(data, scored, rows, outputs)
    return Result(
        model=Model(encoder, tuple(network for network, _ in kept), head, tuple(share for _, share in kept)),
        stop=next((stop for stop in (Stop.CANCELLED, Stop.TIME_LIMIT) if stop in stops), mode(stops)),
        goal_reached=all(trainer.reached_goal for trainer in trainers) if plan.settings.has_goal else None,
        continued=start is not None,
        progress=progress,
        scores=scores,
        baseline=baseline,
        held_out=held_out,
        settings=asdict(plan.settings) | plan.choices,
        ignored=ignored,
        remarks=(*remarks_on(data), *_cautions(data, inputs, len(rows), warm=start is not None)),
    )


def _cautions(data: Prepared, inputs: Sequence[str], scored_rows: int, *, warm: bool) -> Iterator[str]:
    """Reasons why the model may do worse than its scores say."""
    if scored_rows < _FEW_SCORED:
        yield f"Few rows were held out ({scored_rows}) and they chose the best epoch, so the scores flatter."
    if warm and not data.validation:
        yield "A warm start may know the rows that it scores. For held-out scores, give validation rows."
    if len(inputs) > 1 and (
        counters := [name for name in inputs if counts_rows(data.source.inputs.get(name))]
    ):
        yield f"Columns that only count the rows: {listed(counters)}. Ignore them unless they stand for time."


def _fit_head(source: Dataset, task: Task) -> Head:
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


def _run_together(trainers: Sequence[Trainer], monitor: Monitor) -> Progress:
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
            for pause in chain([REPORT_SECONDS / 10], repeat(REPORT_SECONDS)):  # show life at once
                done, running = wait(workers, pause, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                progress = _combined(
                    [trainer.progress() for trainer in trainers], time.perf_counter() - started
                )
                monitor.report(progress)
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
