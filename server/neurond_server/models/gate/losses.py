"""The gate's rules on losses: the old version's on the new data, and the new version's beside it.

Losses are judged as shares of a constant guess's. To count, a rise must be beyond noise, and also large:
beside the old loss, or beside the old version's lead over the constant.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurond.results.text import cell
from neurond_server.models.gate.trial import SIGMAS, Evidence, Paired
from neurond_server.models.track_record import GROUPS, LATER, Performance
from nn_core.errors import listed
from nn_core.evaluation.comparison import Difference, Estimate

_UNCONFIRMED = 1.6  # times as many, for a fall in the scores that nothing else shows
_FEWEST_ROWS = 20  # below which a standard error is itself too noisy


class _Margin(NamedTuple):
    """The least rise in a relative loss that counts: the smaller of two shares."""

    of_lead: float
    of_loss: float
    floor: float  # under the second, since a loss near 0 varies by multiples from one training to the next
    sigmas: float = SIGMAS

    def least(self, before: float) -> float:
        return min(self.of_lead * max(1 - before, 0.05), max(self.of_loss * before, self.floor))

    def passed(self, rise: Estimate, before: float) -> bool:
        return rise.value > max(self.least(before), self.sigmas * rise.error)


_SAME_ROWS = _Margin(1 / 5, 0.1, 0.02)
_LEARNED_ROWS = _Margin(1 / 4, 0.25, 0.06)
_OTHER_ROWS = _Margin(1 / 3, 0.4, 0.06)
_NEW_ROWS = _Margin(1 / 3, 1.0, 0.2)  # for the old version, which any drift makes somewhat worse
_UNITS = _Margin(1 / 20, 0.1, 0.005, sigmas=2)  # tried only where a column's values have plainly moved
_OTHER_PERIOD = _Margin(2 / 3, 1.5, 0.3)  # rows of one period err together, which no standard error shows


class LossRules(Evidence):
    def data_changed(self) -> Iterator[str]:
        """The old version no longer fits the data, although it may be possible to learn from."""
        record, now = self.before.held_out, self.trial.on_new_rows
        if not record:
            return
        if not self._has_skill:  # its loss on new rows then says nothing of them
            now = None
        margin = _OTHER_PERIOD if self.is_dated else _NEW_ROWS
        if now and self._rose(record, now, margin) and (self._records_compare or now.loss > now.constant):
            how = "worse than a constant guess" if now.loss > now.constant else "far worse than before"
            yield f"{self.name} does {how} on this data: its {self._change(record, now)}"
        elif change := self._known_rows_changed():
            yield f"rows that {self.name} learned seem to have other targets now: its {change}"

    def other_units(self, *, has_other_reasons: bool) -> Iterator[str]:
        """The old version does better once some columns are scaled back to how they were.

        That also softens other faults, such as swapped columns or shifted targets, since it shifts or damps
        the answers. So beside another reason, units are blamed only if scaling back undoes the harm.

        The old version may shrug off a unit that would mislead the new one. So where values are a plain
        multiple of before, it is enough that scaling back does no harm, as it would if they had truly grown.
        """
        record, now, rescaled = self.before.held_out, self.trial.on_new_rows, self.trial.rescaling
        if not (record and now and rescaled and self._has_skill):
            return
        if self.is_dated and not self._rose(record, now, _SAME_ROWS):
            return  # values move with the season, and scaling them back may help by chance
        losses, before = rescaled.losses, record.relative
        left = Estimate(losses.first / rescaled.constant - before.value, before.error)
        is_lost = self.trial.lost_names.issuperset(rescaled.names)
        if has_other_reasons and (is_lost or _OTHER_ROWS.passed(left, before.value)):
            return
        gain, units = _relative(losses, rescaled.constant), f"the numbers in {listed(rescaled.names)}"
        is_harmless = gain.error - gain.value < _UNITS.least(before.value)
        if _UNITS.passed(gain, before.value):
            yield (
                f"{units} seem to be in other units: {self.name}'s {self.metric} is {cell(losses.second)}, "
                f"but {cell(losses.first)} once they are scaled back"
            )
        elif rescaled.is_multiplied and is_harmless and not (has_other_reasons or self.is_dated):
            yield (
                f"{units} seem to be in other units: they are a multiple of what they were, "
                f"and {self.name} does as well once they are scaled back"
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

    @property
    def _has_skill(self) -> bool:
        record = self.before.held_out
        return record is not None and record.relative.value + min(2 * record.error, 0.1) < 0.99

    @property
    def _records_compare(self) -> bool:
        """Whether rows were held out alike. Copied rows flattered the scores of a version with no `fit`."""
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
        margin = _OTHER_PERIOD if self.after.scored_on == LATER else _OTHER_ROWS
        tried = self.trial.on_new_rows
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


def _relative(losses: Difference, constant: float) -> Estimate:
    return Estimate((losses.second - losses.first) / constant, losses.error / constant)
