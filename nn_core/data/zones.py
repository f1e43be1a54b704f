"""Time zones. A date column holds local clock times, so that a model's daily cycle follows the sun."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from nn_core.errors import CellError

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
DAY = 86_400_000_000  # microseconds
ANYWHERE = "*"  # among a column's zones: its rows came from many places, so each keeps its own clock
NO_CLOCK = (ANYWHERE, "UTC")  # the zones of a column of whole days, for which no zone matters

# Hours from UTC. CST, IST and BST each name several zones, so their times are taken as they stand.
_ABBREVIATIONS = {
    "Z UT UTC GMT WET": 0, "CET WEST": 1, "CEST EET SAST": 2, "EEST MSK": 3, "HKT SGT AWST": 8, "JST KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST CDT": -5, "MDT": -6,
    "MST PDT": -7, "PST AKDT": -8, "AKST": -9, "HST": -10,
}  # fmt: skip
_HOURS = {name: hours for names, hours in _ABBREVIATIONS.items() for name in names.split()}
_WEEK = 7 * DAY
_SAMPLED_OFFSETS = 300
_PLACE = re.compile(r"UTC|[A-Z]\w+/[\w/+-]+")


class ZonedTimes(np.ndarray[Any, np.dtype[np.datetime64]]):
    """A date column whose times came with zones. It holds each one's own clock time."""

    offsets: NDArray[np.timedelta64] | None = None  # from UTC, with NaT where a time had none
    zone = ""  # the IANA name of all its times' zone, if that is known

    @classmethod
    def of(cls, clocks: Any, offsets: Any, zone: str = "") -> Self:
        times = np.asarray(clocks, "M8[us]").view(cls)
        times.offsets, times.zone = np.asarray(offsets, "m8[us]"), zone if _PLACE.fullmatch(zone) else ""
        return times

    def __getitem__(self, rows: Any) -> Any:
        clocks = np.asarray(self)[rows]
        if self.offsets is None or not clocks.ndim:
            return clocks
        return self.of(clocks, self.offsets[rows], self.zone)

    def with_offsets(self) -> list[tuple[int, int, int]]:
        """The row, the clock time and the offset of each time that has one, in microseconds."""
        if self.offsets is None:
            return []
        rows = np.flatnonzero(~np.isnat(self.offsets))
        clocks, offsets = (each[rows].view(np.int64).tolist() for each in (np.asarray(self), self.offsets))
        return list(zip(rows.tolist(), clocks, offsets, strict=True))


def zones_of(dates: NDArray[Any]) -> tuple[str, ...]:
    """The zones that the clock of a training column may be in."""
    if isinstance(dates, ZonedTimes):
        if dates.zone:
            return (dates.zone,)
        if timed := dates.with_offsets():
            return possible_zones([(clock - offset, offset) for _, clock, offset in timed])
    return () if (dates > dates.astype("M8[D]")).any() else NO_CLOCK


@lru_cache(maxsize=1024)
def zone_named(name: str) -> tzinfo | None:
    """The zone of "PDT", "-04:00" or "Europe/Oslo". None if the name is not that of one zone."""
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    try:
        if parts := re.fullmatch(r"([-+])(\d\d?):?(\d\d)?", name):
            offset = timedelta(hours=int(parts[2]), minutes=int(parts[3] or 0))
            return timezone(-offset if parts[1] == "-" else offset)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def offset_at(name: str, instant: int) -> int | None:
    """A zone's offset from UTC at an instant, both in microseconds."""
    instant = max(min(instant, 400_000 * _WEEK), -100_000 * _WEEK)  # Python's dates end at the year 9999
    zone = zone_named(name)
    offset = (
        (EPOCH.replace(tzinfo=UTC) + instant * MICROSECOND).astimezone(zone).utcoffset() if zone else None
    )
    return None if offset is None else offset // MICROSECOND


def possible_zones(offsets: Sequence[tuple[int, int]]) -> tuple[str, ...]:
    """The zones in which all these (instant, offset) pairs could have been written, without duplicates."""
    offsets = offsets[:: len(offsets) // _SAMPLED_OFFSETS + 1]
    local = [pair for pair in offsets if pair[1]]
    if not local:
        return ("UTC",)
    names = sorted(name for name in available_timezones() if "/" in name)
    last = max(instant for instant, _ in offsets)
    for pairs in (offsets, local):  # some of a place's times may have been exported in UTC
        fitting = [name for name in names if all(offset_at(name, at) == offset for at, offset in pairs)]
        by_rules = {
            tuple(offset_at(name, last + week * _WEEK) for week in range(54)): name for name in fitting
        }
        if by_rules:
            return tuple(by_rules.values())
    return (ANYWHERE,) if len(local) == len(offsets) else (ANYWHERE, "UTC")


def local_time(clock: int, offset: int, zones: tuple[str, ...] | None) -> int:
    """A time that was written with an offset, on the clock of a column that has these zones."""
    instant = clock - offset
    if zones is None:
        return instant
    if not zones:
        raise CellError("has a time zone, but the column's times had none; send the local time without it")
    if ANYWHERE in zones and (offset or "UTC" in zones):
        return clock
    possible = {each for zone in zones if (each := offset_at(zone, instant)) is not None}
    if offset in possible:
        return clock
    if len(possible) != 1:
        raise CellError(
            "is not in the column's time zone, which is known only by its offsets; send local time"
        )
    return instant + possible.pop()
