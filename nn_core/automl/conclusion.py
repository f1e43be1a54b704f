"""Turning a blend into a result: the model with its statistics, trend and quantiles, and its scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from nn_core.automl.blending import Blend, HeldOut
from nn_core.automl.constraints import remarks_on_constraints
from nn_core.automl.problem import Problem
from nn_core.automl.quantiles import with_quantiles
from nn_core.automl.trend import find_trend, improved, inherited_trend, with_trend
from nn_core.data.columns import Doubles
from nn_core.errors import quoted
from nn_core.evaluation.profiling import with_profile
from nn_core.kernels.layout import Indices
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.networks.log_link import LOG_LINKS
from nn_core.training.result import Result, remarks_on, score_with_baseline


def conclude(
    problem: Problem, held_out: HeldOut, blended: Blend, blends_without: Sequence[Blend], **how: Any
) -> Result:
    """Build the model from `blended`, and score each part of the rows by the blend chosen without it."""
    rows, model = held_out.rows, _model(problem, blended, problem.data.rows)
    answer = held_out.cross_fitted(blends_without, blended)
    # Members that go on from earlier weights may have learned, back then, the rows they hold out now.
    is_held_out = problem.start is None or problem.data.validation is not None
    if model.head.task is Task.REGRESSION:
        model, answers = _with_trend(problem, model, blended, rows, answer(slice(None)))
        answer = answers.__getitem__
        if is_held_out:
            seed = how["settings"]["seed"]
            model = replace(
                model, head=with_quantiles(model.head, problem.encoder, problem.scored, rows, answers, seed)
            )
    scored = score_with_baseline(problem.data, rows, answer, held_out.clusters if is_held_out else None)
    model = replace(model, head=msgspec.structs.replace(model.head, curves=scored["curves"]))
    examples = problem.data.examples
    return Result(
        model=with_profile(model, examples.x, examples.bags, problem.data.rows, answer, len(rows)),
        continued=problem.start is not None,
        ignored=problem.ignored,
        remarks=(*remarks_on(problem.data), *problem.remarks, *_remarks_on(model)),
        **scored,
        **how,
    )


def _model(problem: Problem, blended: Blend, rows: Indices) -> Model:
    """The blend as a model, with any target statistics counted from these rows."""
    head = problem.data.head
    members, shares, temperatures = zip(*blended.weighted_members, strict=True)
    extended = any(member.architecture.inputs > problem.encoder.numbers for member in members)
    return Model(
        problem.encoder,
        members,
        head,
        shares,
        folds=max(len(family.members) for family in blended.families),
        temperatures=() if head.task is Task.REGRESSION else temperatures,
        statistics=problem.cross_fitting.table(rows) if problem.cross_fitting and extended else None,
    )


def _with_trend(
    problem: Problem, model: Model, blended: Blend, rows: Indices, answers: Doubles
) -> tuple[Model, Doubles]:
    """The model and its answers for the scored rows, with a trend if later rows support one."""
    data = problem.data
    inherited = inherited_trend(problem.start, data) if problem.start else None
    if not (trend := inherited or find_trend(model, data, data.rows)):
        return model, answers
    if data.validation:
        along = improved(model, trend, data.validation, rows)
    elif data.times is not None:
        earlier = np.setdiff1d(data.rows, rows, assume_unique=True)
        backtest = _model(problem, blended.backtest, earlier)
        along = improved(backtest, find_trend(backtest, data, earlier, trend.slot), data, rows)
    else:
        return with_trend(model, trend), answers
    return (model, answers) if along is None else (with_trend(model, trend), answers + along)


def _remarks_on(model: Model) -> Iterator[str]:
    yield from remarks_on_constraints(model.encoder, model.head)
    linked = defaultdict[str, float](float)
    for member, share, _ in model.weighted_members:
        if member.kind in LOG_LINKS:
            linked[member.kind] += share
    if linked:
        shares = ", ".join(f"{loss} {share:.0%}" for loss, share in linked.items())
        yield f"Losses with a log link, and their shares of the blend: {shares}."
    if trend := model.head.trend:
        yield f"The trend in {quoted(model.encoder.owners()[trend.slot])} goes on past the last date."
