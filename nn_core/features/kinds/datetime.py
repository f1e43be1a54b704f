"""Columns of dates and of times of day."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Column, Kind, kind_of, place
from nn_core.data.zones import NO_CLOCK, ZonedTimes, local_time, zones_of
from nn_core.errors import CellError, InputError
from nn_core.features.kinds.base import Feature, Unusable, without_variation
from nn_core.features.profile import ColumnProfile

_EPOCH, _SECOND, _DAY = np.datetime64(0, "s"), np.timedelta64(1, "s"), 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY / 12, 365.2425 * _DAY)
_CYCLE_ROUNDING = 1e-9  # more than a phase loses to the whole turns before it


class TemporalFeature(Feature, frozen=True):
    """Fills number slots with its seconds, and then a phase, a sine and a cosine for each cycle."""

    takes_cells: ClassVar[bool] = True
    follows_clock: ClassVar[bool] = True

    periods: tuple[float, ...] = ()  # of its cycles, in seconds

    def checked(self, column: Column) -> Column:
        if isinstance(column, Categories):
            raise self._wrong_kind(column)
        if column.dtype.kind == "f" and np.isnan(column).all():  # missing values alone look like numbers
            column = np.full(len(column), "NaT", self.kind.dtype)
        if kind_of(column) is not self.kind:
            raise self._wrong_kind(column)
        return self._with_right_width(column)

    @property
    def numbers(self) -> int:
        return 1 + 3 * len(self.periods)

    @property
    def rounding(self) -> tuple[float, ...]:
        return (0.0, *(_CYCLE_ROUNDING,) * (self.numbers - 1))

    def to_numbers(self, column: Column) -> NDArray[Any]:
        seconds = _seconds(column)[:, None]
        phases = seconds / self.periods % 1
        angles = 2 * np.pi * phases
        return np.concatenate([seconds, phases, np.sin(angles), np.cos(angles)], axis=1)


class DateFeature(TemporalFeature, frozen=True, tag=Kind.DATE.value):
    """A date. It has each daily, weekly, monthly or yearly cycle that the training data can show."""

    kind: ClassVar[Kind] = Kind.DATE

    zones: tuple[str, ...] | None = None  # the time zones that its clock may be in; None converts to UTC

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        seconds = _seconds(column)
        if unusable := without_variation(seconds):
            return unusable
        distinct = np.unique(seconds[~np.isnan(seconds)])
        step, span = np.diff(distinct).min(initial=np.inf), distinct[-1] - distinct[0]
        periods = tuple(period for period in _PERIODS if 2 * step < period <= span)
        return cls(name, periods=periods, zones=zones_of(np.asanyarray(column)))

    def checked(self, column: Column) -> Column:
        return super().checked(self._on_own_clock(column) if isinstance(column, ZonedTimes) else column)

    def _on_own_clock(self, times: ZonedTimes) -> NDArray[Any]:
        clocks = np.array(times)
        if self.zones in ((times.zone,), NO_CLOCK):
            return clocks
        microseconds = clocks.view(np.int64)
        for row, clock, offset in times.with_offsets():
            try:
                microseconds[row] = local_time(clock, offset, self.zones)
            except CellError as error:
                raise InputError(f"{place(self.name, row)} {error}") from None
        return clocks

    def reading_text(self, reading: float) -> str:
        return str(np.datetime64(int(np.clip(reading, -1e15, 1e15) // _DAY), "D"))

    def moves_on(self, readings: NDArray[np.float64], rows: int) -> bool:
        return True

    def usual_range(self, profile: ColumnProfile) -> tuple[float, float]:
        return profile.usual_range[0], np.inf  # later dates are what live rows have


class TimeFeature(TemporalFeature, frozen=True, tag=Kind.TIME.value):
    """A time of day, which has the daily cycle."""

    kind: ClassVar[Kind] = Kind.TIME

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        return without_variation(_seconds(column)) or cls(name, periods=(_DAY,))

    def reading_text(self, reading: float) -> str:
        return "{:02}:{:02}".format(*divmod(int(np.clip(reading, 0, _DAY)) // 60, 60))


def _seconds(column: Column) -> NDArray[np.float64]:
    """Seconds since 1970 for dates, and since midnight for times."""
    values = np.asarray(column)
    elapsed = values - _EPOCH if values.dtype.kind == "M" else values
    return np.asarray(elapsed / _SECOND)
