"""The automatic recipe: which networks to train on a table, and how.

No one network suits every table, so members come in families that suit different ones. Each family
is trained on the same folds, and the held-out rows then say how far to trust it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nn_core.automl import sparse_inputs
from nn_core.automl.amounts import Link, are_amounts, check_amounts, ranked_losses
from nn_core.automl.codes import as_quantities, with_statistics
from nn_core.errors import InputError
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import Indices
from nn_core.kernels.simd import QUAD
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.binning import coarse_embeddings, fine_embeddings
from nn_core.networks.log_link import LOG_LINKS
from nn_core.networks.network import Network
from nn_core.resources import available_cores
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.dataset import Prepared
from nn_core.training.epochs import MOST_CELLS
from nn_core.training.settings import Settings, check_number
from nn_core.training.trainer import Subset

SHAPE_CHOICES = ("members", "hidden", "embeddings", "statistics", *sparse_inputs.CHOICES)

_CHOICES = (*SHAPE_CHOICES, "backtest")
_WIDE = 256  # numbers, above which they are taken for pixels or embeddings: alike, and all of some use
_SMALL = 1000  # rows, below which a tenth is too few to choose an epoch by, and more folds cost little
_LATER_SHARE = 0.2  # errors grow with the time since training, and this costs the published members no rows
_BINNED_ROWS = 100_000
_MULTIPLICATIONS_A_SECOND = 6e10  # on one core, cautiously


@dataclass(frozen=True)
class MemberPlan:
    """How to train one member: its shape, its settings, and its training and held-out rows."""

    architecture: Architecture
    settings: Settings
    split: tuple[Subset, Subset]
    family: int
    kind: str = Network.kind  # a key of MEMBER_TYPES
    clusters: Indices | None = None  # of its held-out rows, if their say in its best epoch must be undone
    # A backtest learns only from earlier rows, and is scored on these. It is not published.
    later_rows: Indices | None = None
    link: Link | None = None  # if its network gives the logarithm of an amount
    cross_fitting: CrossFitting | None = None  # if it reads target statistics

    @property
    def inputs(self) -> tuple[Subset, Subset]:
        """`split` as the member reads it. Statistics are counted when first asked for."""
        return self.cross_fitting.split(*self.split) if self.cross_fitting else self.split


@dataclass(frozen=True)
class Plan:
    members: list[MemberPlan]
    settings: Settings
    choices: dict[str, Any]
    losses: tuple[str, ...] = ()  # for amounts, those that held-out rows found worth a family, the best first

    @property
    def folds(self) -> int:
        return sum(member.family == 0 for member in self.published)

    @property
    def rounds(self) -> int:
        """How many times each family is trained: on each fold, and before those in any backtest."""
        return sum(member.family == 0 for member in self.members)

    @property
    def published(self) -> list[MemberPlan]:
        return [member for member in self.members if member.later_rows is None]

    @property
    def parameter_count(self) -> int:
        return sum(member.architecture.parameter_count for member in self.members)


@dataclass(frozen=True)
class _Family:
    architecture: Architecture
    sparse: bool = False  # whether `sparsity` applies, to shut out the columns that only add noise
    kind: str = Network.kind
    link: Link | None = None
    cross_fitting: CrossFitting | None = None


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that shape an automatic network, and those that say how to train it."""
    choices = {name: value for name, value in options.items() if name in _CHOICES}
    check_number("members", choices.get("members", 1), 1, 65, whole=True)
    for size in choices.get("hidden", ()):
        check_number("hidden", size, 1, 100_000, whole=True)
    sparse_inputs.check_choices(choices)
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
    wide = encoder.numbers > _WIDE
    choices = {"hidden": (384, 192) if wide else (96, 96, 96), "embeddings": not wide} | choices
    choices = sparse_inputs.default_choices(encoder, data) | choices
    settings = _checked(_default_settings(data, wide).overridden(options), data)
    families = _families(encoder, data, choices["hidden"], choices["embeddings"])
    families = _with_sparse_inputs(families, encoder, data, choices)
    families = [
        replace(each, architecture=as_quantities(each.architecture, encoder, all_of_them=index > 0))
        for index, each in enumerate(families)
    ]
    usual, spared = 5 if len(data.rows) < _SMALL else 3, 0
    if settings.loss in LOG_LINKS:
        families = [replace(family, link=Link.of(settings.loss, data)) for family in families]
    elif "loss" not in options and are_amounts(data):
        losses = losses or ranked_losses(families[1].architecture, settings, data)
        families, spared = _with_links(families, losses, data), len(losses) > 1
    if cross_fitting and choices.setdefault("statistics", True):
        shape = with_statistics(families[0].architecture, cross_fitting.statistics)
        families.append(replace(families[0], architecture=shape, cross_fitting=cross_fitting))
    folds = folds or usual - spared  # a further family takes the place of a fold
    folds = _affordable_folds(families, settings, data, folds)
    count = choices.setdefault("members", len(families) * folds)
    splits = data.folds(math.ceil(count / len(families)), settings.validation_fraction, settings.seed)
    members = [
        MemberPlan(
            family.architecture,
            settings if family.sparse else replace(settings, sparsity=0),
            split,
            index,
            family.kind,
            _clusters(data, split[1]),
            link=family.link,
            cross_fitting=family.cross_fitting,
        )
        for split in splits
        for index, family in enumerate(families)
    ][:count]
    if data.times is not None:
        share = options.get("validation_fraction", _LATER_SHARE)
        members = [*_backtests(members[: len(families)], data, share), *members]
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
    defaults = _default_settings(data, start.encoder.numbers > _WIDE)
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
        link = Link.of(kind, data) if kind in LOG_LINKS else None
        plan = MemberPlan(shape, settings, split, family, kind, _clusters(data, split[1]), link=link)
        members.append(
            replace(
                plan, cross_fitting=cross_fitting if start.reads_statistics(start.members[index]) else None
            )
        )
    return Plan(members, settings, {"members": len(members)})


def _with_sparse_inputs(
    families: Sequence[_Family], encoder: Encoder, data: Prepared, choices: Mapping[str, Any]
) -> list[_Family]:
    """Give large categories sparse updates, and put first the families that read any text."""
    shapes = [sparse_inputs.with_sparse_updates(each.architecture, noisy=each.sparse) for each in families]
    usual = [replace(family, architecture=shape) for family, shape in zip(families, shapes, strict=True)]
    readers = sparse_inputs.text_families(data, choices, *shapes[:2]) if encoder.terms else []
    return [*map(_Family, readers), *(usual if encoder.numbers or encoder.code_sizes else ())]


def _with_links(families: Sequence[_Family], losses: Sequence[str], data: Prepared) -> list[_Family]:
    """Add a twin of the first family that has the best link. If links won, the sparse one gets one too."""
    links = [Link.of(loss, data) for loss in losses if loss in LOG_LINKS]
    if not links:
        return list(families)
    ahead = links[: losses.index("squared_error")][:2]
    others = [replace(each, link=ahead[-1]) if ahead and each.sparse else each for each in families]
    first = replace(families[0], link=links[0])
    return [first, *others[1:], others[0]] if ahead else [*others, first]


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


def _default_settings(data: Prepared, wide: bool) -> Settings:
    rows = len(data.rows)
    # At least 16 steps an epoch, in multiples of the kernels' 8 rows.
    batch = 256 if rows > 30_000 else max(4, min(128, rows // 128 * 8))
    # A large table needs fewer passes, and a small one enough steps.
    epochs = max(round(32 * min(1, math.sqrt(20_000 / rows))), math.ceil(1500 * batch / rows), 3)
    return Settings(
        loss="squared_error" if data.head.task is Task.REGRESSION else "cross_entropy",
        learning_rate=0.002 if wide else 0.01,
        beta2=0.95,
        schedule="cosine",
        warmup=0.05,
        batch_size=batch,
        weight_decay=0.1 if wide else 0.05,
        dropout=0.25 if wide else 0.0,
        sparsity=round(0.05 / math.sqrt(rows), 6),
        averaging=min(2.0, epochs / 16),
        epochs=epochs,
        patience=patience_for(epochs),
        validation_fraction=0.2 if rows < _SMALL else min(0.1, round(20_000 / rows, 3) + 0.001),
    )


def patience_for(epochs: int) -> int:
    return max(epochs * 2 // 5, 4)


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


def _families(encoder: Encoder, data: Prepared, hidden: Sequence[int], embeds: bool) -> list[_Family]:
    head = data.head
    ending = "softmax" if head.classes else "sigmoid" if head.task is Task.MULTILABEL else "linear"
    last = Layer(len(head.classes or head.outputs), ending)
    levels = [
        Embedding(column, size, 2 * QUAD if 6 < size <= 1000 else QUAD)
        for column, size in enumerate(encoder.code_sizes, encoder.numbers)
    ]
    levels += sparse_inputs.bag_embeddings(encoder)

    def shape(sizes: Sequence[int], bins: Sequence[Embedding] = (), *, gated: bool = True) -> Architecture:
        layers = (*(Layer(size, "silu") for size in sizes), last)
        return Architecture(encoder.numbers, layers, (*levels, *bins), gated or bool(levels))

    narrower = [max(1, size * 2 // 3) for size in hidden]
    if not embeds:
        return [
            _Family(shape(hidden, gated=False)),
            _Family(shape(narrower), sparse=True),
            _Family(shape(())),
        ]
    sample = data.examples.x[data.rows[:: len(data.rows) // _BINNED_ROWS + 1], : encoder.numbers]
    fine, coarse = fine_embeddings(sample), coarse_embeddings(sample)
    return [_Family(shape(hidden, fine)), _Family(shape(narrower, coarse), sparse=True)]


def _affordable_folds(families: Sequence[_Family], settings: Settings, data: Prepared, most: int) -> int:
    """Under a time limit, a few members trained well beat many that are hurried."""
    if not settings.time_limit:
        return most
    rows, backtests = len(data.rows), int(data.times is not None)
    fold = 3 * rows * settings.epochs * sum(family.architecture.work for family in families)
    affordable = settings.time_limit * available_cores() * _MULTIPLICATIONS_A_SECOND
    return int(np.clip(affordable // max(fold, 1) - backtests, 1, most))
