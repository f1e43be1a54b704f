"""Rows to learn from: encoding them, weighting them, and choosing which to hold out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import (
    UNNAMED,
    Categories,
    Column,
    Label,
    as_categories,
    as_column,
    as_table,
    kind_of,
    place,
    row_count,
)
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import InputError, listed, quoted
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.model.outputs import OutputHead, Task
from nn_core.model.targets import in_trained_order, known_class_indices, target_values, values_for
from nn_core.networks.network import read_only
from nn_core.training.copies import first_copies
from nn_core.training.trainer import Subset

BALANCED = "balanced"

_PERIODS = 10
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Dataset:
    """Inputs and targets, each a table or an array, and what else is known about the rows.

    Scores are for the rows of `validation` if given, else for the latest by `times`, else for whole
    `groups`, else for rows spread evenly.
    """

    inputs: Any
    targets: Any
    weights: Any = None
    class_weights: Mapping[Any, float] | str | None = None  # by label, or "balanced"
    groups: Any = None
    times: Any = None
    validation: "Dataset | None" = None
    forced: frozenset[str] = field(default_factory=frozenset)  # columns never to take for ids or for text
    texts: frozenset[str] = field(default_factory=frozenset)  # columns always to take for text
    positive: Label | None = None  # the class that constraints are for, if it is one of two

    def __post_init__(self) -> None:
        if self.targets is None:
            raise InputError("give the answers to learn, one for each row of inputs", "target")
        for name in ("inputs", "targets"):
            object.__setattr__(self, name, as_table(getattr(self, name)))
        rows = row_count(self.inputs)
        if not self.inputs or not rows:
            raise InputError("there is nothing to learn from; give at least one row and one input column")
        if row_count(self.targets) != rows:
            raise InputError(
                f"{rows:,} rows of inputs need as many targets, not {row_count(self.targets):,}", "target"
            )
        for name in ("weights", "groups", "times"):
            if getattr(self, name) is not None:
                column = as_column(getattr(self, name))
                if name != "groups" and isinstance(column, Categories) and column.are_numbers:
                    column = column.as_numbers()  # such as nanoseconds since 1970
                object.__setattr__(self, name, column)
                if len(column) != rows or kind_of(column).has_width:
                    raise InputError(f"give one value for each of the {rows:,} rows", name)
        if self.weights is not None and not kind_of(self.weights).is_numeric:
            raise InputError("must be one number a row", "weights")
        if self.weights is not None and not self.weights.any():
            raise InputError("every row has the weight zero", "weights")
        if sum(way is not None for way in (self.groups, self.times, self.validation)) > 1:
            raise InputError("choose one way to validate: by group, by time or on other rows", "validation")


@dataclass(frozen=True)
class Prepared:
    """A dataset encoded as the arrays that the kernels read."""

    source: Dataset
    head: OutputHead
    examples: Examples
    truth: NDArray[Any]  # class indices (rows,), or targets (rows, outputs) in their own units
    rows: Indices  # those that have a target and some weight
    blank: int  # rows left out for having no target
    validation: "Prepared | None"
    numbers: int  # how many of an encoded row's values are numbers
    times: Column | None  # each row's, where scores are to be for the latest

    @classmethod
    def of(
        cls, data: Dataset, encoder: Encoder, head: OutputHead, left_out: Sequence[Indices] = ()
    ) -> "Prepared":
        """`left_out` are rows to treat as if they had no target: the dataset's, then its validation's."""
        truth: NDArray[Any]
        targets = in_trained_order(head, data.targets)
        if head.task is Task.CLASSIFICATION:
            truth = known_class_indices(head, targets)
            y, given = target_values(targets) if head.signed else truth[:, None], truth >= 0
        else:
            truth = values_for(head, targets, len(head.outputs))
            with np.errstate(over="ignore"):  # refused below
                y = (truth - head.centres) / head.spreads if head.centres else truth
            given = np.asarray(~np.isnan(truth).any(axis=1))
        blank = int((~given).sum())
        if left_out:
            given[left_out[0]], y[left_out[0]] = False, 0
        if not given.any():
            raise InputError("no row has a target", "target")
        if np.abs(y[given]).max() > np.finfo(np.float32).max:
            raise InputError("a target is too large for 32 bits; scale it", "target")
        weights = weights_for(data, head, truth, given).astype(np.float32)
        x, _, bags = encoder.encode(data.inputs)
        rows = np.flatnonzero(given & (weights > 0) if len(weights) else given)
        try:
            other = data.validation
            validation = cls.of(other, encoder, head, left_out[1:]) if other else None
        except InputError as error:
            raise InputError(error.problem, "validation") from None
        examples = Examples(
            read_only(x), read_only(np.ascontiguousarray(y, np.float32)), read_only(weights), bags
        )
        return cls(data, head, examples, truth, rows, blank, validation, encoder.numbers, data.times)

    def subset(self, rows: Indices | None = None) -> Subset:
        return Subset(self.examples, self.rows if rows is None else rows)

    def weights_of(self, rows: Indices) -> Floats | None:
        return self.examples.weights[rows] if len(self.examples.weights) else None

    @cached_property
    def copies(self) -> Indices:
        """For each of `rows`, the position among them of its first copy, which may be itself."""
        return first_copies(self.examples, self.rows, self.numbers)

    @property
    def ungrouped(self) -> int:
        """How many rows lack a group, where there are groups."""
        return 0 if self.source.groups is None else int(np.count_nonzero(self._named_groups < 0))

    def clusters(self, rows: Indices) -> Indices:
        """A number from 0 for each of these rows, shared by those of one group, and otherwise by copies."""
        labels = self.copies if self.source.groups is None else self._groups
        return np.unique(labels[np.searchsorted(self.rows, rows)], return_inverse=True)[1]

    def periods(self, rows: Indices) -> Indices:
        """`clusters` for the latest rows, which err alike within a stretch of time."""
        stretches = stretches_of(np.asarray(self.times)[rows], _PERIODS)
        found, periods = np.unique(stretches, return_inverse=True)
        return periods if len(found) >= _PERIODS / 2 else self.clusters(rows)

    def folds(self, count: int, fraction: float, seed: int) -> list[tuple[Subset, Subset]]:
        """Training and held-out rows for `count` folds, which differ where the data allows."""
        if self.validation:
            return [(self.subset(), self.validation.subset())] * count
        if self.source.groups is None:
            held_out = self._spread_evenly(count, fraction, seed)
        else:
            groups = int(self._groups.max()) + 1
            ranks = (np.random.default_rng(seed).permutation(groups)[self._groups] + 0.5) / groups
            held_out = _intervals(ranks, count, max(fraction, 1 / groups))  # at least one whole group
        return self._splits(held_out, count)

    def by_time(self, fraction: float) -> tuple[Subset, Subset]:
        """The earlier rows, and the latest."""
        if not isinstance(self.times, np.ndarray):
            raise InputError("must hold dates or numbers", "times")
        times = self.times[self.rows]
        if self.source.times is not None and (times != times).any():
            raise InputError(f"{place(UNNAMED, self.rows[(times != times).argmax()])} has no time", "times")
        known = np.sort(times[times == times])
        cut = known[-max(1, round(len(times) * fraction))]
        return self._splits([times >= cut if cut > known[0] else times > cut], 1)[0]

    def _splits(self, held_out: list[Mask], count: int) -> list[tuple[Subset, Subset]]:
        usable = []
        for held in held_out:
            # A copy in another group or at another time must not be scored, and cannot be learned from.
            scored = held & ~np.isin(self.copies, self.copies[~held], kind="table")
            if scored.any() and not held.all():
                usable.append((self.subset(self.rows[~held]), self.subset(self.rows[scored])))
        if not usable:
            problem = "too few distinct rows, groups or times to hold some out for validation"
            raise InputError(f"{problem}; give more, or validation rows of their own")
        return [usable[fold % len(usable)] for fold in range(count)]

    @cached_property
    def _groups(self) -> Indices:
        """Rows with no group are not one group, which could be most of the table. Only copies share one."""
        labels = np.where(self._named_groups < 0, -1 - self.copies, self._named_groups)
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def _named_groups(self) -> Indices:
        column = as_categories(self.source.groups)
        return Vocabulary.of(column).index(column)[self.rows].astype(np.int64)

    def _spread_evenly(self, count: int, fraction: float, seed: int) -> list[Mask]:
        """Folds with a fair share of each class, in which a row goes where its first copy does."""
        firsts, originals = np.unique(self.copies, return_inverse=True)
        strata = self.truth[self.rows[firsts]] if self.truth.ndim == 1 else np.zeros(len(firsts), int)
        spare = np.flatnonzero(np.bincount(strata)[strata] > 1)  # a class's only row is never held out
        folds = []
        for fold, within in enumerate(_intervals(_ranks(strata, seed), count, fraction)):
            held = np.zeros(len(firsts), bool)
            held[spare] = within[spare]
            if len(spare) and not held.any():
                held[spare[fold % len(spare)]] = True
            folds.append(held[originals])
        return folds


def stretches_of(times: NDArray[Any], count: int) -> Indices:
    """Each row's stretch of time, of `count` that hold about equally many rows."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def _ranks(strata: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each row, evenly spread, so that any interval is a fair sample.

    Appending rows leaves the earlier numbers alone, which suits a warm start.
    """
    ranks, order = np.empty(len(strata)), np.argsort(strata, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        start = np.random.default_rng([seed, int(strata[members[0]])]).random()
        ranks[members] = (start + np.arange(len(members)) * (5**0.5 - 1) / 2) % 1  # golden-ratio steps
    return ranks


def _intervals(ranks: NDArray[np.float64], count: int, fraction: float) -> list[Mask]:
    return [(ranks - fold * fraction) % 1 < fraction for fold in range(count)]


def weights_for(
    data: Dataset, head: OutputHead, truth: NDArray[Any], given: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Each row's weight, averaging 1; or an empty array, where all are equal."""
    if data.weights is None and not data.class_weights:
        return np.zeros(0)
    weights = np.where(given, 1.0 if data.weights is None else data.weights, 0.0).astype(np.float64)
    if (bad := ~((weights >= 0) & np.isfinite(weights))).any():
        row = int(bad.argmax())
        if np.isnan(weights[row]):
            problem = "has no weight; give every row one, or train with no weight column"
        else:
            problem = f"has the weight {weights[row]}; give 0 or more"
        raise InputError(f"{place(UNNAMED, row)} {problem}", "weights")
    if data.class_weights:
        weights *= _class_weights(data.class_weights, head, truth[given], weights[given])[truth]
    if not weights.any():
        raise InputError("every row has the weight zero", "weights")
    weights /= weights.max()
    return np.asarray(weights / weights[weights > 0].mean())


def _class_weights(
    asked: Mapping[Label, float] | str, head: OutputHead, classes: NDArray[Any], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    if head.task is not Task.CLASSIFICATION:
        raise InputError("apply to classification only", "class_weights")
    if isinstance(asked, str):
        if asked != BALANCED:
            raise InputError(f"give {BALANCED!r} or a weight by label, not {quoted(asked)}", "class_weights")
        totals = np.bincount(classes, weights, len(head.classes))
        return np.asarray(np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0))
    factors = np.ones(len(head.classes))
    for label, weight in asked.items():
        if head.vocabulary.find(label) < 0:
            raise InputError(f"{quoted(label)} is not one of {listed(head.classes)}", "class_weights")
        if not 0 <= weight < np.inf:
            raise InputError(f"{quoted(label)} needs a weight of 0 or more, not {weight}", "class_weights")
        factors[head.vocabulary.find(label)] = weight
    return factors
