"""One job from start to finish: read its work from the store, train, publish."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neurond.v1.resources_pb2 import JobEvent, Lineage, Reading
from neurond.v1.service_pb2 import TrainRequest
from neurond.v1.training_pb2 import Settings, Training
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.memory import size_of
from neurond_server.jobs.judging import Judge
from neurond_server.jobs.recorder import Recorder
from neurond_server.jobs.reservation import CrowdedOutError, Reservation
from neurond_server.jobs.settings import core_options, inherit, tuning_budget, without_unchanged_shape
from neurond_server.jobs.start import Start, find_start
from neurond_server.jobs.training_data import TrainingData, read_training_data
from neurond_server.models.artifact import Artifact, check_size, column_uses, trained_artifact
from neurond_server.models.decisions import goal_of
from neurond_server.models.lineage import lineage_of
from neurond_server.models.messages import progress_message, weighting
from neurond_server.models.publishing import Incumbent, Promotion, Verdict, drafting
from neurond_server.models.scores import scores_message
from neurond_server.rows.sources import dataset_source
from neurond_server.store import TABLES, Assignment, Lease, Store
from neurond_server.store.datasets import content_id
from neurond_server.tables.footprint import metering
from nn_core import InputError, Model, Result, Stop
from nn_core.api import as_task, train_on
from nn_core.automl.constraints import DIRECTIONS
from nn_core.data.columns import row_count
from nn_core.errors import listed, quoted
from nn_core.model.targets import class_indices
from nn_core.training.progress import Outline
from nn_core.training.settings import Budget

_UNTUNED = "The version before was tuned, and this one has the default recipe. To search again, use tune."
_NO_THRESHOLD = "it cannot have a threshold, which needs scored rows of {} and of just one other class"


class _Work(NamedTuple):
    """What the store holds for a job, besides its rows."""

    assignment: Assignment
    promotion: Promotion
    lineage: Lineage
    start: Start
    incumbent: Incumbent


def run_job(store: Store, lease: Lease, recorder: Recorder) -> int:
    """Returns the most memory that the job was estimated to need, in MiB."""
    with Reservation(store.home, recorder.awaiting_memory) as reservation:
        while not _run_unless_crowded_out(store, lease, recorder, reservation):
            reservation.give_back()
            reservation.await_turn()
        reservation.give_back()  # before the next job is told that there is room
    return reservation.peak_mib


def _run_unless_crowded_out(store: Store, lease: Lease, recorder: Recorder, reservation: Reservation) -> bool:
    try:
        _run(store, lease, recorder, reservation)
    except CrowdedOutError:
        return False
    finally:
        recorder.on_begin = lambda _: None  # which refers to the tables
    return True


def _run(store: Store, lease: Lease, recorder: Recorder, reservation: Reservation) -> None:
    with recorder.watchdog.waiting():
        work = _read_work(store, lease)
    request, start, incumbent = work.assignment.request, work.start, work.incumbent
    base, earlier = start.base, start.earlier
    automatic = base is None or base.model.automatic
    if request.HasField("tuning") and not automatic:
        raise InputError(
            "its layers were given, and only an automatic network is tuned; use a new name", "network"
        )
    settings, remarks = inherit(request, earlier.overrides if earlier else Settings(), automatic=automatic)
    tables = {name: getattr(request, name) for name in TABLES}
    with recorder.watchdog.waiting():
        sources = {
            name: dataset_source(store, table, name) for name, table in tables.items() if table.dataset
        }
    remembered = base.schema if base and base.training and earlier else None

    def reserve(size: int) -> None:
        recorder.watchdog.step()
        reservation.grow_to(size)

    with metering(reserve, base_bytes := size_of(base, incumbent.artifact)):
        data = read_training_data(
            sources,
            settings,
            request.settings.columns,
            remembered,
            automatic=automatic,
            positive=start.positive,
        )
        judge = Judge(incumbent, data, sources, automatic=automatic)
    reservation.give_back()  # what reading has freed would otherwise add to the peak of encoding
    rows = row_count(data.dataset.inputs)
    remarks = [*data.remarks, *remarks]

    def begin(outline: Outline) -> None:
        needed = outline.memory + base_bytes + judge.set_aside(outline.inputs)
        _check_limits(outline, needed)
        data.dataset.inputs.clear()  # they take twice the room of their encoding
        reservation.give_back()
        reservation.resize(needed)
        recorder.on_reserve = lambda extra: reservation.try_grow_to(needed + extra)
        columns = column_uses(data.schema_with(outline.ignored), outline.features, data.settings)
        recorder.record(JobEvent(reading=Reading(rows=rows, task=outline.task or "", columns=columns)))

    options, definition = core_options(data.settings), work.assignment.network.definition
    if not definition.layers and definition.HasField("seed"):
        options.setdefault("seed", definition.seed)
    recorder.on_begin = begin
    if request.HasField("tuning"):
        budget = tuning_budget(request)  # a search may plan to fill all the memory that it is given
        result = _tune(data, options, replace(budget, memory=budget.memory - base_bytes), recorder)
    else:
        model = start.model(request)
        if model and model.automatic and earlier:
            options = without_unchanged_shape(options, earlier.overrides)
        result = train_on(data.dataset, model, as_task(settings.task), options, recorder)
        was_tuned = earlier is not None and earlier.progress.HasField("leaderboard")
        if was_tuned and not result.continued:
            remarks.append(_UNTUNED)

    decided = start.decision and result.model_for(goal_of(start.decision.goal), start.decision.positive)
    artifact = trained_artifact(decided or result.model, data.schema_with(result.ignored), base)
    remarks = [*_lone_classes(result.model, data), *result.remarks, *start.remarks, *remarks]
    remarks += _column_changes(base, artifact) if base and base.training and earlier else []
    lost = _NO_THRESHOLD.format(quoted(start.decision.positive)) if start.decision and not decided else ""
    if lost and work.promotion.promote:
        remarks.append(f"Dropped the goal: {lost}.")
    training = _training(result, data, job_id=lease.job_id, rows=rows, remarks=remarks)
    work.lineage.scored_rows_id = _scored_rows_id(request, data.settings, result)
    artifact, verdict = judge.judge(replace(artifact, training=training), result, work.lineage)
    if lost and not work.promotion.promote:
        verdict = verdict._replace(reasons=[*verdict.reasons, lost])
    recorder.conclude(lambda: _publish(store, lease, work, artifact, verdict, result.stop))


def _read_work(store: Store, lease: Lease) -> _Work:
    with store.read() as catalogue:
        assignment = catalogue.jobs.assignment(lease)
        request, promotion = assignment.request, Promotion.of(assignment.request)
        stored = promotion.incumbent(catalogue, assignment.network)
        lineage = lineage_of(request, assignment.token_name)
        lineage.sha256 = catalogue.datasets.checksum(request.inputs.dataset)
        lineage.validation_sha256 = catalogue.datasets.checksum(request.validation_inputs.dataset)
    start = find_start(store, assignment)
    if stored and stored.message.number == assignment.base_version and not promotion.promote:
        incumbent = Incumbent(stored.message, start.base)
    else:
        incumbent = Incumbent.load(store, stored, promotion)
    return _Work(assignment, promotion, lineage, start, incumbent)


def _publish(
    store: Store, lease: Lease, work: _Work, artifact: Artifact, verdict: Verdict, stop: Stop
) -> None:
    network = work.assignment.network
    with drafting(store, artifact, network.name, "train", work.lineage) as draft:
        cancelled = draft.catalogue.jobs.cancelling(lease) or stop is Stop.CANCELLED
        publication = draft.publish(network, work.promotion, verdict, cancelled=cancelled)
        draft.catalogue.jobs.finish(lease, publication, cancelled=cancelled)


def _tune(data: TrainingData, options: Mapping[str, Any], budget: Budget, recorder: Recorder) -> Result:
    from nn_core.tuning import tune_on  # Optuna is slow to import

    elsewhere = []
    if "ray" in sys.modules:  # this is one of its tasks
        from neurond_server.jobs.cluster import Cluster

        elsewhere = Cluster().executors()
    return tune_on(data.dataset, as_task(data.settings.task), options, budget, recorder, elsewhere)


def _check_limits(outline: Outline, size: int) -> None:
    check_size(outline.members)
    LIMITS.check("classes", outline.classes, f"the target has {outline.classes:,} classes")
    LIMITS.check("job_memory_mib", size / MIB, f"training needs about {-(-size // MIB):,} MiB")


def _scored_rows_id(request: TrainRequest, settings: Settings, result: Result) -> str:
    """A digest of which rows were scored, with which targets and weights."""
    validated = request.HasField("validation_inputs")
    names = [name for name in TABLES if name.startswith("validation") == validated]
    tables = [content_id(getattr(request, name).dataset) for name in names]
    meaning = result.model.head.task, result.model.head.targets, result.held_out, weighting(settings)
    return hashlib.sha256(
        repr((tables, meaning)).encode() + np.sort(result.scored_rows).tobytes()
    ).hexdigest()[:16]


def _lone_classes(model: Model, data: TrainingData) -> list[str]:
    """Among many rows, a class with only one is most often a misspelt label."""
    if not (model.automatic and model.head.classes):
        return []
    indices = class_indices(model.head, data.dataset.targets)
    counts = np.bincount(indices[indices >= 0])
    lone = [model.head.classes[index] for index in np.flatnonzero(counts == 1)]
    return [f"Classes with only one row: {listed(lone)}. Check their spelling."] if lone else []


def _column_changes(base: Artifact, new: Artifact) -> list[str]:
    before, after = (
        {each.name: each.kind for each in a.model.encoder.features if each.name} for a in (base, new)
    )
    changes = {
        "New columns": [name for name in after if name not in before],
        "Columns no longer used": [name for name in before if name not in after],
        "Columns read differently": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    return [f"{what}: {listed(names)}." for what, names in changes.items() if names]


def _training(result: Result, data: TrainingData, *, job_id: str, rows: int, remarks: list[str]) -> Training:
    overrides, used = Settings(), Settings()
    overrides.CopyFrom(data.settings)
    overrides.task = result.model.head.task or ""  # a retrain must not infer another
    for name in DIRECTIONS:  # a warm start keeps the model's, even where it inherits nothing
        getattr(overrides, name)[:] = result.settings.get(name, ())
    used.CopyFrom(overrides)
    for name in ("hidden", *DIRECTIONS):  # merging would append to these
        del getattr(used, name)[:]
    used.MergeFrom(Settings(**result.settings))
    return Training(
        job_id=job_id,
        rows=rows,
        overrides=overrides,
        settings=used,
        stop=result.stop,
        goal_reached=result.goal_reached,
        continued=result.continued,
        progress=progress_message(replace(result.progress, latest=None)),  # no raw row goes in a model file
        scores=scores_message(result.scores),
        baseline=scores_message(result.baseline),
        held_out=result.held_out,
        later_rows=result.later_rows,
        remarks=remarks,
    )
