"""The gate: the reasons to think that a new version, or its data, is worse than the one before.

Losses are judged as shares of a constant guess's. To count, a rise must be beyond noise, and also large:
beside the old loss, or beside the old version's lead over the constant.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neurond.results.text import cell
from neurond.v1.resources_pb2 import Version
from neurond_server.models.artifact import Artifact
from neurond_server.models.messages import weighting
from neurond_server.models.profile import GROUPS, LATER, Halves, Performance, Profile
from nn_core import Model, Task
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import listed, quoted
from nn_core.evaluation.comparison import Difference, Estimate

_SIGMAS = 3.0  # standard errors, beyond which a difference is not noise
_SHARE_SIGMAS = 4.0  # for the share of one class among many
_UNCONFIRMED = 1.6  # times as many, for a fall in the scores that nothing else shows
_FEWEST_ROWS = 20  # below which a standard error is itself too noisy
_ROWS_LEFT = 0.5
_JUMP = 2.0  # the factor by which odds must change, for a number's halves and for classes in dated rows
_CLASS_JUMP, _SAME_ROWS_JUMP = 1.5, 1.25  # for classes otherwise: in other rows, and in the same ones
_LEAST_APART = 0.1  # the same rows count as this far apart, since a few labels may have been corrected
_LEAST_LEAD = 0.005  # over a constant guess
_NOTABLE = 0.2  # of an even share: among many classes, rarer ones come and go
_MATTERS = 0.05  # of the variance in a version's answers
_RESCALED = 10  # a column is on another scale if its typical value and its spread both change by this factor


class _Margin(NamedTuple):
    """The least rise in a relative loss that counts: the smaller of two shares."""

    of_lead: float
    of_loss: float
    floor: float  # under the second, since a loss near 0 varies by multiples from one training to the next
    sigmas: float = _SIGMAS

    def passed(self, rise: Estimate, before: float) -> bool:
        least = min(self.of_lead * max(1 - before, 0.05), max(self.of_loss * before, self.floor))
        return rise.value > max(least, self.sigmas * rise.error)


_SAME_ROWS = _Margin(1 / 5, 0.1, 0.02)
_LEARNED_ROWS = _Margin(1 / 4, 0.25, 0.06)
_OTHER_ROWS = _Margin(1 / 3, 0.4, 0.06)
_NEW_ROWS = _Margin(1 / 3, 1.0, 0.2)  # for the old version, which any drift makes somewhat worse
_UNITS = _Margin(1 / 20, 0.1, 0.005, sigmas=2)  # tried only where a column's values have plainly moved
_OTHER_PERIOD = _Margin(2 / 3, 1.5, 0.3)  # rows of one period err together, which no standard error shows


class LostColumns(NamedTuple):
    names: list[str]
    how: str  # such as "has gone blank"
    reliance: float  # the share of the variance in the old version's answers that came from them


class Rescaling(NamedTuple):
    """The old version's losses on the new rows, with some columns scaled anew and then as they are."""

    names: list[str]
    losses: Difference
    constant: float


class Paired(NamedTuple):
    """The old version's loss and the new one's, on rows that neither learned."""

    losses: Difference
    constant: float
    squares_agree: bool  # for regression, whether the new one's squared errors are larger too


@dataclass
class Trial:
    """How the old version did on the new table. What could not be measured is left out."""

    on_new_rows: Performance | None = None  # or on all rows, if it cannot tell which are new
    on_known_rows: Performance | None = None
    false_matches: float = 0.0  # the share of the known rows that are in truth new
    paired: Paired | None = None
    lost_columns: list[LostColumns] = field(default_factory=list)
    rescaling: Rescaling | None = None
    halves: Halves | None = None  # by the old version's median
    same_scored_rows: bool = False  # whether both versions' held-out scores are for the same rows
    overlap: float = 0.0  # the share of the table that the old version learned
    has_copies: bool = False  # whether many rows are repeated


def reasons_to_hold(old: Artifact, new: Artifact, name: str, trial: Trial) -> list[str]:
    """`name` is what to call the old version. With an empty `trial`, only their records are compared."""
    reasons = [rescaling(old.model, new.model)]
    if can_judge(old, new.model) and old.training and new.training:
        before = old.profile or Profile.from_scores(old.training)
        after = new.profile or Profile.from_scores(new.training)
        gate = _Gate(
            before, after, trial, name, "MAE" if new.model.head.task is Task.REGRESSION else "log loss"
        )
        if not new.training.continued:  # a warm start may be given only the rows that are new
            reasons += gate.rows_gone()
        reasons += [*gate.shares_jumped(), *gate.yeses_jumped(), *gate.targets_moved(), *gate.columns_lost()]
        if weighting(old.training.overrides) == weighting(new.training.overrides):
            reasons += [*gate.data_changed(), *gate.worse()]
    return [reason for reason in reasons if reason]


def can_judge(old: Artifact, new: Model) -> bool:
    """Whether both are automatic models of the same thing."""
    heads = old.model.head, new.head
    same = len({(head.task, len(head.outputs), frozenset(head.targets)) for head in heads}) == 1
    return same and old.model.automatic and new.automatic


@dataclass(frozen=True)
class _Gate:
    before: Profile
    after: Profile
    trial: Trial
    name: str
    metric: str

    def rows_gone(self) -> Iterator[str]:
        if self.after.rows < _ROWS_LEFT * self.before.rows:
            counts = f"it had {self.after.rows:,}, and {self.name} had {self.before.rows:,}"
            yield f"most of the rows are gone: {counts}"

    def shares_jumped(self) -> Iterator[str]:
        """Among the classes that both have. A new one is fine, and a lost one is incompatible."""
        labels, counts = Vocabulary(list(self.after.class_counts)), list(self.after.class_counts.values())
        shared = {
            label: (count, counts[index])
            for label, count in self.before.class_counts.items()
            if (index := labels.find(label)) >= 0
        }
        if jump := self._class_jump(shared):
            yield f"the classes' shares have jumped: {quoted(jump.name)} {jump}"

    def yeses_jumped(self) -> Iterator[str]:
        before, after = self.before, self.after
        for name in filter(after.yes_counts.__contains__, before.yes_counts):
            yes = before.yes_counts[name], after.yes_counts[name]
            if jump := self._class_jump({"yes": yes, "no": (before.rows - yes[0], after.rows - yes[1])}):
                yield f"the share of yeses has jumped: in {quoted(name)}, {jump.name} {jump}"
                return

    def targets_moved(self) -> Iterator[str]:
        """For a number, the rows above and below the old median stand in for classes."""
        if (before := self.before.halves) and (now := self.trial.halves):
            counts = {"above": (before.above, now.above), "at or below": (before.below, now.below)}
            if jump := _largest_jump(counts, _JUMP**2 if self.after.scored_on == LATER else _JUMP):
                yield f"the targets have jumped: the share {jump.name} {cell(before.median)} {jump}"

    def columns_lost(self) -> Iterator[str]:
        for lost in self.trial.lost_columns:
            if lost.reliance >= _MATTERS:
                yield (
                    f"a column that mattered {lost.how}: {listed(lost.names)} gave "
                    f"{min(lost.reliance, 1):.0%} of the variance in {self.name}'s answers"
                )

    def data_changed(self) -> Iterator[str]:
        """The old version no longer fits the data, although it may be possible to learn from."""
        record, now, rescaled = self.before.held_out, self.trial.on_new_rows, self.trial.rescaling
        if not record:
            return
        if not self._has_skill:  # its loss on new rows then says nothing of them
            now = None
        margin = _OTHER_PERIOD if self._is_dated else _NEW_ROWS
        if now and self._rose(record, now, margin) and (self._records_compare or now.loss > now.constant):
            how = "worse than a constant guess" if now.loss > now.constant else "far worse than before"
            yield f"{self.name} does {how} on this data: its {self._change(record, now)}"
        elif change := self._known_rows_changed():
            yield f"rows that {self.name} learned seem to have other targets now: its {change}"
        # In dated rows, values move with the season, and scaling them back may help by chance.
        if rescaled and now and (margin is _NEW_ROWS or self._rose(record, now, _SAME_ROWS)):
            losses = rescaled.losses
            if _UNITS.passed(_relative(losses, rescaled.constant), record.relative.value):
                yield (
                    f"the numbers in {listed(rescaled.names)} seem to be in other units: "
                    f"{self.name}'s {self.metric} is {cell(losses.second)}, "
                    f"but {cell(losses.first)} once they are scaled back"
                )

    def worse(self) -> Iterator[str]:
        record, now, paired = self.before.held_out, self.after.held_out, self.trial.paired
        if paired and self._loses(paired):
            losses = paired.losses
            yield (
                f"it is worse than {self.name} on {losses.rows:,} rows that neither learned: {self.metric} "
                f"{cell(losses.second)} against {cell(losses.first)}, "
                f"a difference of {cell(losses.second - losses.first)} ± {cell(losses.uncertainty)}"
            )
        elif record and now and self._has_skill and self._records_compare:
            if self.trial.same_scored_rows:  # most of the noise is then the same in both
                if self._rose(record, now, _SAME_ROWS, noise=0.5):
                    change = self._change(record, now)
                    yield f"it is worse than {self.name} on the same held-out rows: the {change}"
            elif self._learned_less(record, now):
                yield f"far less can be learned from this data: the held-out {self._change(record, now)}"

    def _class_jump(self, counts: dict[str, tuple[int, int]]) -> "_Jump | None":
        """The rows that both tables hold add neither noise nor drift to a change in shares."""
        if self._is_dated:
            return _largest_jump(counts, _JUMP)
        before, after = self.before.rows, self.after.rows
        apart = 1 - 2 * min(self.trial.overlap * after, before) / max(before + after, 1)
        factor = _SAME_ROWS_JUMP + apart * (_CLASS_JUMP - _SAME_ROWS_JUMP)
        return _largest_jump(counts, factor, noise=math.sqrt(max(apart, _LEAST_APART)))

    @property
    def _is_dated(self) -> bool:
        return LATER in (self.before.scored_on, self.after.scored_on)

    @property
    def _has_skill(self) -> bool:
        record = self.before.held_out
        return record is not None and record.relative.value + min(2 * record.error, 0.1) < 0.99

    @property
    def _records_compare(self) -> bool:
        """Whether rows were held out alike. Before profiles, copied rows flattered scores."""
        flattered = self.trial.has_copies and not self.before.fit
        return self.before.scored_on == self.after.scored_on and not flattered

    def _rose(self, before: Performance, now: Performance, margin: _Margin, noise: float = 1.0) -> bool:
        """The loss itself must rise too, and not only its share of a constant's that happens to be low."""
        # A lucky sample lacks large losses, so its own standard error is too low as well.
        error = np.clip(now.error * math.sqrt(now.rows / before.rows), before.error, 1.5 * before.error)
        rise = now.relative.less(Estimate(before.relative.value, float(error)))
        enough = now.rows >= _FEWEST_ROWS and now.loss > before.loss
        return enough and margin.passed(Estimate(rise.value, noise * rise.error), before.relative.value)

    def _learned_less(self, record: Performance, now: Performance) -> bool:
        """One lucky score must not block every later version, so the old one should bear the fall out."""
        margin, tried = (
            _OTHER_PERIOD if self.after.scored_on == LATER else _OTHER_ROWS,
            self.trial.on_new_rows,
        )
        borne_out = (tried and self._rose(record, tried, _OTHER_ROWS)) or self._known_rows_changed()
        return self._rose(record, now, margin, noise=1 if borne_out else _UNCONFIRMED)

    def _known_rows_changed(self) -> str:
        fit, record, now = self.before.fit, self.before.held_out, self.trial.on_known_rows
        if not (fit and record and now) or (mixed := self.trial.false_matches) > 0.5:
            return ""
        new = self.trial.on_new_rows or record
        expected = (1 - mixed) * fit.relative.value + mixed * new.relative.value
        rise = now.relative.less(Estimate(expected, fit.error))
        if fit.rows >= 0.9 * self.before.rows:  # the rows that both samples hold add no noise
            rise = Estimate(
                rise.value, rise.error * math.sqrt(max(0.2, 1 - now.rows * (1 - mixed) / fit.rows))
            )
        margin = _OTHER_ROWS if self.before.scored_on == LATER else _LEARNED_ROWS
        before = (record if self._has_skill else fit).relative.value
        changed = now.rows >= _FEWEST_ROWS and now.loss > fit.loss and margin.passed(rise, before)
        return self._change(fit, now) if changed else ""

    def _loses(self, paired: Paired) -> bool:
        record, now, new = self.before.held_out, self.after.held_out, self.trial.on_new_rows
        rise, margin = _relative(paired.losses, paired.constant), _SAME_ROWS
        if record and new:
            # A row looks new if one cell changes, as an age does. The old version then does too well.
            too_good = record.relative.less(new.relative)
            rise = Estimate(rise.value - max(0.0, too_good.value - too_good.error), rise.error)
        if self.after.scored_on in (LATER, GROUPS):
            # The old version has learned from the days, or the groups, that were held out of the new one.
            margin = _OTHER_ROWS
            if record and now and self._records_compare and now.relative.value <= record.relative.value:
                return False
        enough = paired.losses.rows >= _FEWEST_ROWS and paired.squares_agree
        return enough and margin.passed(rise, paired.losses.first / paired.constant)

    def _change(self, before: Performance, now: Performance) -> str:
        return (
            f"{self.metric} went from {cell(before.loss)} to {cell(now.loss)} on {now.rows:,} rows, "
            f"and a constant guess's from {cell(before.constant)} to {cell(now.constant)}"
        )


class _Jump(NamedTuple):
    name: str
    before: float
    now: float

    def __str__(self) -> str:
        return f"was {self.before:.1%} of the rows, and is {self.now:.1%}"


def _largest_jump(counts: dict[str, tuple[int, int]], factor: float, noise: float = 1.0) -> _Jump | None:
    """Of counts before and now, the one whose odds have changed most, if by `factor` and beyond noise."""
    table = np.array(list(counts.values()))
    if len(table) < 2 or not table.sum(axis=0).all():
        return None
    own, others = table + 0.5, table.sum(axis=0) - table + 0.5  # Haldane's correction, for counts of 0
    change = np.abs(np.diff(np.log(own / others), axis=1))[:, 0]
    error, shares = np.sqrt((1 / own + 1 / others).sum(axis=1)), table / table.sum(axis=0)
    notable = (shares.max(axis=1) >= _NOTABLE / len(table)) | (len(table) == 2)
    sigmas = _SIGMAS if len(table) == 2 else _SHARE_SIGMAS
    jumped = notable & (change >= math.log(factor)) & (change > sigmas * noise * error)
    index = int(np.argmax(change * jumped))
    return _Jump(list(counts)[index], *shares[index]) if jumped.any() else None


def _relative(losses: Difference, constant: float) -> Estimate:
    return Estimate((losses.second - losses.first) / constant, losses.error / constant)


def rescaling(live: Model, new: Model) -> str:
    """A reason not to go live, if some columns seem to be in other units than before; otherwise empty."""
    before = _magnitudes(live)
    changed = [
        name
        for name, now in _magnitudes(new).items()
        if name in before and min(*now, *before[name]) > 0
        if (ratios := np.divide(now, before[name])).min() >= _RESCALED or ratios.max() <= 1 / _RESCALED
    ]
    return f"the numbers in {listed(changed)} are on another scale than before" if changed else ""


def _magnitudes(model: Model) -> dict[str, tuple[float, float]]:
    """The size of each column's typical value, and of its spread. A plain network knows neither."""
    found = dict(
        zip(model.head.outputs, zip(model.head.centres, model.head.spreads, strict=True), strict=False)
    )
    if scaling := model.encoder.scaling:
        numbers = {feature.name for feature in model.encoder.features if feature.has_unit}
        columns = zip(model.encoder.owners(), scaling.centres, scaling.factors, strict=False)
        found |= {
            name: (centre, 1 / factor) for name, centre, factor in columns if factor and name in numbers
        }
    return {name: (abs(centre), spread) for name, (centre, spread) in found.items()}


def fell_to_guessing(old: Version, new: Version) -> bool:
    """Whether the old version clearly beat a constant guess, and the new one does not."""
    scored = new.training.HasField("scores")
    return scored and _beats_guessing(old, sigmas=2) and not _beats_guessing(new, sigmas=0)


def _beats_guessing(version: Version, sigmas: float) -> bool:
    training = version.training
    scores, guess = training.scores, training.baseline
    loss, guess_loss = scores.log_loss + scores.rmse, guess.log_loss + guess.rmse  # one of each is unset
    if version.automatic and (errors := scores.standard_errors):
        error = errors.get("log_loss", 0) + errors.get("rmse", 0)
        return loss + sigmas * error < (1 - _LEAST_LEAD) * guess_loss
    # Plain networks and older versions are scored on the rows that chose their best epoch, which flatters.
    margin = min(0.2, _LEAST_LEAD + 4 / max(scores.rows, 1)) if training.held_out else _LEAST_LEAD
    # A plain network's outputs need not be probabilities, so its accuracy counts as well.
    return loss < (1 - margin) * guess_loss or scores.accuracy > guess.accuracy + 2 * margin
