"""A trend in time that goes on past the last date that a regressor learned from."""

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Floats


class Trend(msgspec.Struct, frozen=True):
    """The networks answer a later row as if it were of the last date, and the trend is added to that.

    Dates are values of one slot of the encoded row, and time is measured by `unclipped`.
    """

    slot: int
    last: float
    horizon: float  # the date after which the trend stays level
    slopes: tuple[float, ...]  # each target's change in a unit of time, in its own units
    rates: tuple[float, ...]  # and as a share of the row's answer
    leads: tuple[float, ...]  # the time by which the networks, which flatten near the last date, lag behind

    def fits(self, numbers: int, outputs: int) -> bool:
        sized = len(self.slopes) == len(self.rates) == len(self.leads) == outputs
        return sized and 0 <= self.slot < numbers and -3 < self.last <= self.horizon < 3

    def held_back(self, x: Floats) -> Floats:
        """A copy of the rows, with no date past the last."""
        held = x.copy()
        held[:, self.slot] = np.minimum(x[:, self.slot], np.float32(self.last))
        return held

    def continued(self, answers: Doubles, x: Floats) -> Doubles:
        """The answers for `held_back(x)`, moved on to the rows' own dates."""
        dates = np.clip(x[:, [self.slot]].astype(np.float64), self.last, self.horizon)
        elapsed = unclipped(dates) - unclipped(np.array(self.last)) + (dates > self.last) * self.leads
        return np.asarray(answers + elapsed * (answers * self.rates + self.slopes))


def unclipped(scaled: Doubles) -> Doubles:
    """Undo the encoder's soft clip, which leaves a date's slot in proportion to time."""
    return np.asarray(scaled / np.sqrt(1 - scaled * scaled / 9))


def clipped(times: Doubles) -> Doubles:
    return np.asarray(times / np.sqrt(1 + times * times / 9))
