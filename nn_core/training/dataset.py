"""Rows to learn from: encoding them, weighting them, and choosing which to hold out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
from nn_core.model.targets import in_trained_order, known_class_indices, target_values
from nn_core.networks.network import read_only
from nn_core.training.trainer import Subset

BALANCED = "balanced"


@dataclass(frozen=True)
class Dataset:
    """Inputs and targets, each a table or an array, and what else is known about the rows.

    Validation rows come from `validation` if given, else are the latest by `times`, else are whole
    `groups`, else are spread evenly.
    """

    inputs: Any
    targets: Any
    weights: Any = None
    class_weights: Mapping[Any, float] | str | None = None  # by label, or "balanced"
    groups: Any = None
    times: Any = None
    validation: "Dataset | None" = None
    forced: frozenset[str] = field(default_factory=frozenset)  # columns never to take for ids or free text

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
                object.__setattr__(self, name, column := as_column(getattr(self, name)))
                if len(column) != rows or kind_of(column).has_width:
                    raise InputError(f"give one value for each of the {rows:,} rows", name)
        if self.weights is not None and not kind_of(self.weights).is_numeric:
            raise InputError("must be one number a row", "weights")
        if self.weights is not None and not self.weights.any():
            raise InputError("every row has the weight 0", "weights")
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

    @classmethod
    def of(cls, data: Dataset, encoder: Encoder, head: OutputHead) -> "Prepared":
        truth: NDArray[Any]
        targets = in_trained_order(head, data.targets)
        if head.task is Task.CLASSIFICATION:
            truth = known_class_indices(head, targets)
            y, given = target_values(targets) if head.signed else truth[:, None], truth >= 0
        else:
            truth = target_values(targets)
            if truth.shape[1] != len(head.outputs):
                raise InputError(f"give {len(head.outputs)} targets a row, not {truth.shape[1]}", "target")
            with np.errstate(over="ignore"):  # refused below
                y = (truth - head.centres) / head.spreads if head.centres else truth
            given = np.asarray(~np.isnan(truth).any(axis=1))
        if not given.any():
            raise InputError("no row has a target", "target")
        if np.abs(y[given]).max() > np.finfo(np.float32).max:
            raise InputError("a target is too large for 32 bits; scale it", "target")
        weights = weights_for(data, head, truth, given).astype(np.float32)
        arrays = encoder.encode(data.inputs).x, np.ascontiguousarray(y, np.float32), weights
        rows = np.flatnonzero(given & (weights > 0) if len(weights) else given)
        try:
            other = data.validation
            validation = cls.of(other, encoder, head) if other else None
        except InputError as error:
            raise InputError(error.problem, "validation") from None
        return cls(
            data, head, Examples(*map(read_only, arrays)), truth, rows, int((~given).sum()), validation
        )

    def subset(self, rows: Indices | None = None) -> Subset:
        return Subset(self.examples, self.rows if rows is None else rows)

    def weights_of(self, rows: Indices) -> Floats | None:
        return self.examples.weights[rows] if len(self.examples.weights) else None

    def splits(self, count: int, fraction: float, seed: int) -> list[tuple[Subset, Subset]]:
        """Training and validation rows for `count` folds, which differ where the data allows."""
        if self.validation:
            return [(self.subset(), self.validation.subset())] * count
        if self.source.times is not None:
            held_out = [self._latest(self.source.times, fraction)] * count
        else:
            ranks = self._ranks(seed)
            if self.source.groups is not None:
                fraction = max(fraction, 1 / len(np.unique(ranks)))  # at least one whole group
            held_out = [(ranks - fold * fraction) % 1 < fraction for fold in range(count)]
            if self.source.groups is None:
                held_out = [
                    self._without_single_row_classes(held, fold) for fold, held in enumerate(held_out)
                ]
        usable = [held for held in held_out if held.any() and not held.all()]
        if not usable:
            problem = "too few rows, groups or distinct times to hold some out for validation"
            raise InputError(f"{problem}; give more, or validation rows of their own")
        chosen = (usable[fold % len(usable)] for fold in range(count))
        return [(self.subset(self.rows[~held]), self.subset(self.rows[held])) for held in chosen]

    def _ranks(self, seed: int) -> NDArray[np.float64]:
        """A number in [0, 1) for each row, evenly spread, so that any interval is a fair sample.

        Appending rows, but not groups, leaves the earlier numbers alone, which suits a warm start.
        """
        if self.source.groups is not None:
            column = as_categories(self.source.groups)
            groups, codes = np.unique(Vocabulary.of(column).index(column)[self.rows], return_inverse=True)
            return np.asarray(
                (np.random.default_rng(seed).permutation(len(groups))[codes] + 0.5) / len(groups)
            )
        strata = self.truth[self.rows] if self.truth.ndim == 1 else np.zeros(len(self.rows), int)
        ranks, order = np.empty(len(strata)), np.argsort(strata, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            start = np.random.default_rng([seed, int(strata[members[0]])]).random()
            ranks[members] = (start + np.arange(len(members)) * (5**0.5 - 1) / 2) % 1  # golden-ratio steps
        return ranks

    def _without_single_row_classes(self, held: NDArray[np.bool_], fold: int) -> NDArray[np.bool_]:
        """The held-out rows, less any that is its class's only row. At least one is still held out."""
        spare = np.ones(len(held), bool)
        if self.truth.ndim == 1:
            classes = self.truth[self.rows]
            spare = np.bincount(classes)[classes] > 1
        held = held & spare
        if spare.any() and not held.any():
            held[np.flatnonzero(spare)[fold % spare.sum()]] = True
        return held

    def _latest(self, column: Column, fraction: float) -> NDArray[np.bool_]:
        if isinstance(column, Categories):
            raise InputError("must hold dates or numbers", "times")
        times = column[self.rows]
        if (times != times).any():
            raise InputError(f"{place(UNNAMED, self.rows[(times != times).argmax()])} has no time", "times")
        cut = np.sort(times)[-max(1, round(len(times) * fraction))]
        return np.asarray(times >= cut if cut > times.min() else times > cut)


def weights_for(
    data: Dataset, head: OutputHead, truth: NDArray[Any], given: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Each row's weight, averaging 1; or an empty array, where all are equal."""
    if data.weights is None and not data.class_weights:
        return np.zeros(0)
    weights = np.where(given, 1.0 if data.weights is None else data.weights, 0.0).astype(np.float64)
    if (bad := ~((weights >= 0) & np.isfinite(weights))).any():
        row = int(bad.argmax())
        raise InputError(f"{place(UNNAMED, row)} has the weight {weights[row]}; give 0 or more", "weights")
    if data.class_weights:
        weights *= _class_weights(data.class_weights, head, truth[given], weights[given])[truth]
    if not weights.any():
        raise InputError("every row has the weight 0", "weights")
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
