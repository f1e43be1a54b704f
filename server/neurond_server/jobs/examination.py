"""What the gate judges by: the new version's track record, and how the old one does on the new table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from neurond.v1.training_pb2 import Settings
from neurond_server.jobs.sample import Sample, SetAside
from neurond_server.models import track_record
from neurond_server.models.artifact import Artifact
from neurond_server.models.gate.trial import MATTERS, LostColumns, Paired, Rescaling, Trial
from neurond_server.models.track_record import Halves, Performance, TrackRecord
from nn_core import Dataset, InputError, Model, Result
from nn_core.data.columns import Column, Doubles, Table, row_count, take_rows
from nn_core.data.hashing import row_hashes
from nn_core.data.known_rows import FALSE_MATCHES
from nn_core.evaluation.comparison import Difference, Estimate, losses_on
from nn_core.evaluation.distributions import QUANTILES, Correlations, growth, quantiles_of, swapped_pairs
from nn_core.evaluation.evaluate import truth_of
from nn_core.evaluation.probing import fold_models, moved_columns, reliance, with_scales
from nn_core.evaluation.scores import Answered, constant_guess, is_regression, row_losses
from nn_core.features.kinds import Feature
from nn_core.features.profile import ColumnProfile
from nn_core.kernels.layout import Indices
from nn_core.model.outputs import OutputHead
from nn_core.model.targets import in_trained_order
from nn_core.training.dataset import Mask, weights_for

_ENOUGH_ROWS = 30  # to judge a column's cells by
_NEWLY_BLANK = 0.3  # the rise in a column's share of missing cells that makes it suspect
_NEWLY_UNKNOWN = 0.9
_MOST_RESCALED = 6  # columns that are tried one at a time
_RESCALED_ROWS = 2000
_OTHER_UNIT = 1.5  # the least factor between two units that counts by itself
_FENCE = 3  # how far a target may lie beyond the middle 98%, in multiples of their range
_SHUFFLED = "no longer goes with the others, as if it were shuffled"


class _Targets(NamedTuple):
    """A table's targets, as one model understands them."""

    table: Table
    truth: NDArray[Any]
    weights: Doubles  # 0 for a row with no target, a class that the model lacks, or a wild value
    guess: Doubles
    head: OutputHead

    @classmethod
    def of(cls, model: Model, data: Dataset) -> Self:
        truth, usable = truth_of(model, in_trained_order(model.head, data.targets))
        if truth.ndim == 1:
            usable = truth >= 0
        else:  # one absurd value would swamp the model's loss and the constant's alike
            low = np.quantile(truth[usable], 0.01, axis=0, method="higher")
            high = np.quantile(truth[usable], 0.99, axis=0, method="lower")
            reach = np.where(high > low, _FENCE * (high - low), np.inf)
            usable &= ((truth >= low - reach) & (truth <= high + reach)).all(axis=1)
        if not usable.any():
            raise InputError("no row has a target that the model knows", "target")
        weights = weights_for(data, model.head, np.maximum(truth, 0) if truth.ndim == 1 else truth, usable)
        weights = weights if len(weights) else usable.astype(float)
        guess = constant_guess(model.head, truth[usable], weights[usable].astype(np.float32))
        return cls(data.targets, truth, weights, guess, model.head)

    def constant_losses(self, rows: Indices) -> Doubles:
        if self.truth.ndim == 1:
            return np.asarray(-np.log(self.guess[self.truth[rows]]))
        return self.judged(row_losses(self.head, Answered(self.guess[None], self.truth[rows])))

    def halves(self, median: float | None = None) -> Halves | None:
        if not is_regression(self.head, self.truth):
            return None
        values = self.truth[self.weights > 0, 0]
        if median is None:  # halfway to the next value, so that a slight change moves no tied rows across it
            middle = np.median(values)
            higher = values[values > middle]
            median = float((middle + higher.min()) / 2 if len(higher) else middle)
        return Halves.of(values, median)

    def judged(self, losses: Doubles) -> Doubles:
        """The core's losses as the gate takes them: squared errors become absolute ones."""
        return np.sqrt(losses) if is_regression(self.head, self.truth) else losses

    def performance(self, rows: Indices, losses: Doubles) -> Performance | None:
        kept = self.weights[rows] > 0
        return Performance.of(
            self.judged(losses[kept]), self.constant_losses(rows[kept]), self.weights[rows[kept]]
        )


@dataclass(frozen=True)
class _Bench:
    """A sample with its targets, on which models can be tried."""

    sample: Sample
    targets: _Targets
    inputs: Table

    @classmethod
    def of(cls, model: Model, sample: Sample, data: Dataset) -> Self:
        """A column that the sample lacks is blank."""
        blank = (each for each in model.encoder.features if each.name not in sample.inputs)
        count = len(sample.rows)
        gone = {
            each.name: np.full((count, each.width) if each.kind.has_width else count, np.nan)
            for each in blank
        }
        return cls(sample, _Targets.of(model, data), {**sample.inputs, **gone})

    def usable(self, chosen: Mask) -> Indices:
        return np.flatnonzero(chosen & (self.targets.weights[self.sample.rows] > 0))

    def losses(self, model: Model, places: Indices) -> Doubles:
        return losses_on(
            model, take_rows(self.inputs, places), take_rows(self.targets.table, self.sample.rows[places])
        )

    def performance(self, model: Model, chosen: Mask) -> Performance | None:
        if not len(places := self.usable(chosen)):
            return None
        return self.targets.performance(self.sample.rows[places], self.losses(model, places))

    def difference(self, places: Indices, first: Doubles, second: Doubles) -> tuple[Difference, float]:
        """The difference of two models' losses, and a constant guess's loss on the same rows."""
        targets, rows = self.targets, self.sample.rows[places]
        constant = Estimate.mean(targets.constant_losses(rows), targets.weights[rows]).value
        return Difference.of(first, second, targets.weights[rows]), constant


def track_record_of(result: Result, data: Dataset, settings: Settings, aside: SetAside) -> TrackRecord:
    model, sample = result.model, aside.training
    bench = _Bench.of(model, sample, data)
    truth, given = truth_of(model, in_trained_order(model.head, data.targets))
    scored = _Targets.of(model, data.validation) if data.validation else bench.targets
    return TrackRecord(
        rows=int(given.sum()),
        class_counts=track_record.class_counts(model.head, truth[given]) if model.head.classes else {},
        yes_counts=track_record.yes_counts(model.head, truth[given]),
        halves=bench.targets.halves(),
        scored_on=_scored_on(result, data, settings),
        held_out=scored.performance(result.scored_rows, result.row_losses) if result.held_out else None,
        fit=bench.performance(model, sample.even),
        # A warm start also knows the rows of every training before it, which are not at hand.
        known_rows=None if result.continued else aside.known_rows,
    )


def try_old_version(old: Artifact, result: Result, data: Dataset, aside: SetAside) -> Trial:
    trial, sample, model = Trial(has_copies=aside.has_copies), aside.training, old.model
    trial.overlap = sample.overlap
    with suppress(InputError):  # it cannot read this table, which the check of compatibility will say
        bench = _Bench.of(model, sample, data)
        recognises = bool(sample.known.any() or sample.new.any())
        fresh = sample.new if recognises else sample.even
        trial.lost_columns = list(_lost_columns(old, bench, dated=result.later_rows))
        trial.on_new_rows = bench.performance(model, fresh)
        trial.on_known_rows = bench.performance(model, known := sample.known & sample.even)
        expected = np.count_nonzero(sample.new & sample.even) * FALSE_MATCHES / (1 - FALSE_MATCHES)
        trial.false_matches = min(1.0, float(expected) / max(int(known.sum()), 1))
        if old.track_record and old.track_record.halves:
            trial.halves = bench.targets.halves(old.track_record.halves.median)
        trial.rescaling = _rescaling(model, bench, fresh)
        if aside.validation and data.validation:
            if set(old.inputs) <= aside.validation.inputs.keys():
                trial.paired = _paired([model], _Bench.of(model, aside.validation, data.validation), result)
        elif not trial.lost_columns:  # which would make the rows that it learned look new
            trial.paired = _paired(fold_models(model), bench, result)
    return trial


def _scored_on(result: Result, data: Dataset, settings: Settings) -> str:
    if data.validation:
        return track_record.VALIDATION
    if result.later_rows:
        return track_record.LATER
    return track_record.GROUPS if settings.group_column else track_record.RANDOM


def _paired(parts: list[Model], bench: _Bench, result: Result) -> Paired | None:
    """`parts` are the old version, cut into ensembles like those that scored the new one."""
    sample, judged = bench.sample, bench.targets.judged
    places = bench.usable(sample.new & np.isin(sample.rows, result.scored_rows))
    if len(places) < 2 or len(result.model.head.classes) != len(parts[0].head.classes):
        return None
    order = np.argsort(result.scored_rows)
    new = result.row_losses[order[np.searchsorted(result.scored_rows, sample.rows[places], sorter=order)]]
    old = np.array([bench.losses(part, places) for part in parts])
    losses, constant = bench.difference(places, judged(old).mean(axis=0), judged(new))
    squares = bench.difference(places, old.mean(axis=0), new)[0]
    return Paired(losses, constant, squares.second > squares.first) if constant > 0 else None


def _rescaling(model: Model, bench: _Bench, fresh: Mask) -> Rescaling | None:
    """The columns whose scaling anew would help the old version most.

    That helps if their unit has changed, and does harm if the rows truly have larger or smaller values.
    """
    places = bench.usable(fresh)
    places = places[:: len(places) // _RESCALED_ROWS + 1]
    inputs = take_rows(bench.inputs, places)
    if len(places) < _ENOUGH_ROWS or not (moved := moved_columns(model, inputs)):
        return None
    choices = [{name: moved[name]} for name in list(moved)[:_MOST_RESCALED]] + (
        [moved] if len(moved) > 1 else []
    )
    judged = bench.targets.judged
    as_given = judged(bench.losses(model, places))
    tried = [
        (
            scales,
            *bench.difference(places, judged(bench.losses(with_scales(model, scales), places)), as_given),
        )
        for scales in choices
    ]
    scales, losses, constant = min(tried, key=lambda each: each[1].first)
    if constant <= 0:
        return None
    return Rescaling(list(scales), losses, constant, _is_multiplied(model, inputs, scales))


def _is_multiplied(model: Model, inputs: Table, scales: dict[str, tuple[float, float]]) -> bool:
    before = model.profile.columns if model.profile else {}
    for feature in (each for each in model.encoder.features if each.name in scales):
        now = quantiles_of(np.array(feature.to_numbers(feature.checked(inputs[feature.name])), float))
        earlier = before[feature.name].quantiles(QUANTILES) if feature.name in before else ()
        if 1 / _OTHER_UNIT < growth(earlier, now) < _OTHER_UNIT:
            return False
    x, _, bags = with_scales(model, scales).encoder.encode(inputs)
    return reliance(model, x, scales, bags, scales) >= MATTERS


def _lost_columns(old: Artifact, bench: _Bench, *, dated: bool) -> Iterator[LostColumns]:
    model, sample = old.model, bench.sample
    before = model.profile.columns if model.profile else {}
    inputs = take_rows(model.encoder.bind(bench.inputs), np.flatnonzero(sample.even))
    correlations = Correlations(model.encoder, model.encoder.encode(inputs).x)
    quantities = [each for each in model.encoder.features if each.has_unit and each.name in before]
    earlier = {each.name: before[each.name].quantiles(QUANTILES) for each in quantities}
    now = {
        each.name: quantiles_of(np.array(each.to_numbers(inputs[each.name]), float)) for each in quantities
    }
    rows = min(row_count(inputs), old.track_record.rows if old.track_record else 0) or 1
    swapped = {name for pair in swapped_pairs(earlier, now, rows) for name in pair}
    lost: dict[str, list[str]] = {}
    for feature in model.encoder.features:
        name = feature.name
        column = feature.checked(bench.inputs[name])
        how = _how_lost(feature, column, before.get(name), sample) if name in sample.inputs else "is gone"
        if not how and name in swapped:
            how = "seems to have changed places with another"
        # Columns may go together in one season and not in the next.
        if not (how or dated) and name in before and correlations.has_lost(name, before[name].ties):
            how = _SHUFFLED
        if how:
            lost.setdefault(how, []).append(name)
    rng = np.random.default_rng(0)
    for how, names in lost.items():
        drawn = {name: rng.choice(own, row_count(inputs)) for name in names if (own := earlier.get(name))}
        x, _, bags = model.encoder.encode({**inputs, **drawn})
        yield LostColumns(names, how, reliance(model, x, names, bags, names if how == _SHUFFLED else drawn))


def _how_lost(feature: Feature, column: Column, before: ColumnProfile | None, sample: Sample) -> str:
    """With no profile from `before`, all that is known is that the column varied."""
    cells = np.count_nonzero(sample.even)
    missing = track_record.missing_cells(column[sample.even]).mean()
    if missing == 1:
        return "has gone blank"
    if before and cells >= _ENOUGH_ROWS:
        if missing > before.missing_share + _NEWLY_BLANK:
            return "has gone blank in many rows"
        new = track_record.missing_cells(column[sample.new]) if sample.new.any() else np.empty(0)
        if len(new) >= _ENOUGH_ROWS and new.mean() > before.missing_share + 2 * _NEWLY_BLANK:
            return "is blank in the new rows"
    varied = 1 - max(*before.counts, before.missing) / max(before.rows, 1) if before else 0.0
    commonest = np.unique(row_hashes({"": column[sample.even]}), return_counts=True)[1].max() / cells
    if 1 - commonest <= 0.1 * varied and cells >= _ENOUGH_ROWS:
        return "now holds one value"
    if feature.code_sizes and feature.to_codes(column[sample.even])[1] >= _NEWLY_UNKNOWN * cells:
        return "holds only values that are new"
    return ""
