"""The automatic recipe: which members to train on a table. Each design is trained on the same folds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nn_core.automl import sparse_inputs
from nn_core.automl.amounts import are_amounts, check_amounts, ranked_losses
from nn_core.automl.codes import with_statistics
from nn_core.automl.constraints import DIRECTIONS, asked_directions, kept_constraints
from nn_core.automl.defaults import is_wide, member_settings, suits_long_run, usual_folds
from nn_core.automl.designs import Design, base_designs, constrained, with_links
from nn_core.automl.links import Link
from nn_core.automl.plans import MemberPlan, Plan
from nn_core.errors import InputError
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import Indices
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.networks.log_link import LOG_LINKS, LogLinkNetwork
from nn_core.resources import available_cores
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.dataset import Prepared
from nn_core.training.epochs import MOST_CELLS
from nn_core.training.settings import Settings, check_number
from nn_core.training.trainer import Subset

SHAPE_CHOICES = ("members", "hidden", "embeddings", "statistics", *sparse_inputs.CHOICES)

_CHOICES = (*SHAPE_CHOICES, "backtest", *DIRECTIONS)
_LATER_SHARE = 0.2  # errors grow with the time since training, and this costs the published members no rows
_MULTIPLICATIONS_A_SECOND = 6e10  # on one core, cautiously


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that shape an automatic network, and those that say how to train it."""
    choices = {name: value for name, value in options.items() if name in _CHOICES}
    check_number("members", choices.get("members", 1), 1, 65, whole=True)
    for size in choices.get("hidden", ()):
        check_number("hidden", size, 1, 100_000, whole=True)
    sparse_inputs.check_choices(choices)
    asked_directions(choices)
    return choices, {name: value for name, value in options.items() if name not in _CHOICES}


def plan(
    encoder: Encoder,
    data: Prepared,
    options: Mapping[str, Any],
    folds: int = 0,
    losses: tuple[str, ...] = (),
    cross_fitting: CrossFitting | None = None,
) -> Plan:
    """`folds` is how many members each family has, if time allows. `losses` are an earlier plan's."""
    choices, options = split_options(options)
    wide = is_wide(encoder)
    choices = {"hidden": (384, 192) if wide else (96, 96, 96), "embeddings": not wide} | choices
    choices = sparse_inputs.default_choices(encoder, data) | choices
    settings = _checked(member_settings(encoder, data).overridden(options), data)
    designs = base_designs(encoder, data, choices)
    if settings.loss in LOG_LINKS:
        designs = [replace(design, link=Link.of(settings.loss, data)) for design in designs]
    elif "loss" not in options and are_amounts(data):
        losses = losses or ranked_losses(designs[1].architecture, settings, data)
        designs = with_links(designs, losses, data)
    if cross_fitting and choices.setdefault("statistics", True):
        shape = with_statistics(designs[0].architecture, cross_fitting.statistics)
        designs.append(replace(designs[0], architecture=shape, cross_fitting=cross_fitting))
    if suits_long_run(encoder, data, {*options, *choices}):
        designs.append(replace(designs[0], trains_long=True))
    designs = [constrained(design, encoder, data) for design in designs]
    folds = _affordable_folds(designs, settings, data, folds or usual_folds(data))
    count = choices.setdefault("members", len(designs) * folds)
    splits = data.folds(math.ceil(count / len(designs)), settings.validation_fraction, settings.seed)
    members = [
        MemberPlan(
            design.architecture,
            design.settings(settings),
            split,
            index,
            design.kind,
            _clusters(data, split[1]),
            link=design.link,
            cross_fitting=design.cross_fitting,
        )
        for split in splits
        for index, design in enumerate(designs)
    ][:count]
    if data.times is not None:
        share = options.get("validation_fraction", _LATER_SHARE)
        members = [*_backtests(members[: len(designs)], data, share), *members]
    return Plan(members, settings, choices, losses)


def plan_warm_start(
    start: Model, data: Prepared, options: Mapping[str, Any], cross_fitting: CrossFitting | None
) -> Plan:
    """Plan to train each member further at a quarter of the usual rate, holding out the same fold."""
    shapes = [network.architecture for network in start.members]
    choices, options = split_options(options)
    for name in SHAPE_CHOICES:
        if name in choices and (name, choices[name]) != ("members", len(shapes)):
            raise InputError("a warm start keeps the members as they are; train afresh to change them", name)
    constraints = kept_constraints(start.encoder, choices, data.source.inputs)
    defaults = member_settings(start.encoder, data)
    defaults = replace(defaults, learning_rate=defaults.learning_rate / 4, sparsity=0)
    settings = _checked(defaults.overridden(options), data)
    folds, members = start.folds or max(map(shapes.count, shapes)), []
    splits = data.folds(folds, settings.validation_fraction, settings.seed)
    designs = [(member.architecture, member.kind) for member in start.members]
    if settings.loss in LOG_LINKS and any(kind != settings.loss for _, kind in designs):
        raise InputError("a warm start keeps each member's link; train afresh to change it", "loss")
    for index, (shape, kind) in enumerate(designs):
        twin, fold = divmod(designs[:index].count((shape, kind)), folds)  # tuned families may look alike
        family, split = designs.index((shape, kind)) + twin * len(shapes), splits[fold]
        earlier = start.members[index]
        link = Link.of(kind, data).keeping(earlier) if isinstance(earlier, LogLinkNetwork) else None
        reads = cross_fitting if start.reads_statistics(earlier) else None
        clusters = _clusters(data, split[1])
        members.append(
            MemberPlan(shape, settings, split, family, kind, clusters, link=link, cross_fitting=reads)
        )
    return Plan(members, settings, {"members": len(members), **constraints})


def _clusters(data: Prepared, held_out: Subset) -> Indices | None:
    cells = len(held_out.rows) * len(data.head.classes or data.head.outputs)
    is_scored = data.times is None
    return (data.validation or data).clusters(held_out.rows) if is_scored and cells <= MOST_CELLS else None


def _backtests(first_fold: Sequence[MemberPlan], data: Prepared, fraction: float) -> list[MemberPlan]:
    """These members as they would have been trained before the latest rows arrived."""
    earlier, later = data.by_time(fraction)
    training, held_out = (np.intersect1d(each.rows, earlier.rows) for each in first_fold[0].split)
    split = (
        (data.subset(training), data.subset(held_out))
        if len(training) and len(held_out)
        else (earlier, earlier)
    )
    return [replace(member, split=split, later_rows=later.rows) for member in first_fold]


def _checked(settings: Settings, data: Prepared) -> Settings:
    if not (settings.validation_fraction or data.validation):
        raise InputError("an automatic network needs held-out rows; give more than 0", "validation_fraction")
    check_amounts(settings.loss, data)
    if settings.loss == "pinball":
        raise InputError("every regressor gives quantiles; ask for them when you predict", "loss")
    if (settings.loss == "cross_entropy") == (data.head.task is Task.REGRESSION):
        raise InputError(f"an automatic network cannot use {settings.loss} for {data.head.task}", "loss")
    if not (settings.epochs or settings.max_rows or settings.time_limit):
        raise InputError("an automatic network needs a cap on epochs or rows, or a time limit", "epochs")
    for name in ("restarts", "report_epochs", "report_rows"):
        if getattr(settings, name):
            raise InputError("applies only to a network whose layers were given", name)
    return settings


def _affordable_folds(designs: Sequence[Design], settings: Settings, data: Prepared, most: int) -> int:
    """Under a time limit, a few members trained well beat many that are hurried."""
    if not settings.time_limit:
        return most
    rows, backtests = len(data.rows), int(data.times is not None)
    fold = 3 * rows * settings.epochs * sum(each.architecture.work for each in designs)
    affordable = settings.time_limit * available_cores() * _MULTIPLICATIONS_A_SECOND
    return int(np.clip(affordable // max(fold, 1) - backtests, 1, most))
