"""The gate's rules on the table itself: rows or columns that are gone, and targets that have jumped."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurond.results.text import cell
from neurond_server.models.gate.trial import MATTERS, SIGMAS, Evidence
from neurond_server.models.track_record import LATER
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import listed, quoted

_SHARE_SIGMAS = 4.0  # for the share of one class among many
_ROWS_LEFT = 0.5
_JUMP = 2.0  # the factor by which odds must change, for a number's halves and for classes in dated rows
_CLASS_JUMP, _SAME_ROWS_JUMP = 1.5, 1.25  # for classes otherwise: in other rows, and in the same ones
_LEAST_APART = 0.1  # the same rows count as this far apart, since a few labels may have been corrected
_NOTABLE = 0.2  # of an even share: among many classes, rarer ones come and go


class TableRules(Evidence):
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
            if lost.reliance >= MATTERS:
                yield (
                    f"a column that mattered {lost.how}: {listed(lost.names)} gave "
                    f"{min(lost.reliance, 1):.0%} of the variance in {self.name}'s answers"
                )

    def _class_jump(self, counts: dict[str, tuple[int, int]]) -> "_Jump | None":
        """The rows that both tables hold add neither noise nor drift to a change in shares."""
        if self.is_dated:
            return _largest_jump(counts, _JUMP)
        before, after = self.before.rows, self.after.rows
        apart = 1 - 2 * min(self.trial.overlap * after, before) / max(before + after, 1)
        factor = _SAME_ROWS_JUMP + apart * (_CLASS_JUMP - _SAME_ROWS_JUMP)
        return _largest_jump(counts, factor, noise=math.sqrt(max(apart, _LEAST_APART)))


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
    sigmas = SIGMAS if len(table) == 2 else _SHARE_SIGMAS
    jumped = notable & (change >= math.log(factor)) & (change > sigmas * noise * error)
    index = int(np.argmax(change * jumped))
    return _Jump(list(counts)[index], *shares[index]) if jumped.any() else None
