"""Summaries of live traffic: counts by version and hour, to which any number of servers add."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from neurond.v1.monitoring_pb2 import DriftVerdict, NetworkTraffic, TrafficPeriod
from neurond_server.common.names import LIVE
from neurond_server.common.patterns import NamePattern
from neurond_server.common.times import DAY, HOUR, timestamp
from neurond_server.store.aliases import is_on_top
from neurond_server.store.schema import alias_moves, drift_verdicts, networks, receipts, traffic, versions
from neurond_server.store.transaction import Session, matching
from nn_core.kernels.bins import COUNTS, FAR

KEPT_DAYS, _DAYS_BY_HOUR = 90, 3
_MOST_MERGED = 500  # hours in one transaction


class VersionKey(NamedTuple):
    network: str
    number: int
    blob: str  # which tells it from a version of a later network of the same name


class Summary(NamedTuple):
    start: int
    seconds: int
    counts: NDArray[np.int64]  # as `Meter.count` fills them

    @property
    def end(self) -> int:
        return self.start + self.seconds

    @property
    def rows(self) -> int:
        return int(self.counts[-1, :FAR].sum())


class Traffic:
    def __init__(self, session: Session) -> None:
        self._session = session

    def add(
        self, writer: str, sequence: int, hours: Mapping[tuple[VersionKey, int], NDArray[np.int64]]
    ) -> None:
        """Add counts by version and start, unless this is a repeat of the writer's latest addition."""
        key, mark = f"traffic {writer}", str(sequence).encode()
        if (receipt := self._session.one(receipts, key=key)) and receipt.reply == mark:
            return
        self._session.delete(receipts, receipts.c.key == key)
        self._session.insert(receipts, key=key, reply=mark, created=self._session.now())
        for (version, start), counts in hours.items():
            if keys := self._keys_of(version):
                self._add(keys, Summary(start, HOUR, counts))

    def periods(self, version: VersionKey) -> list[TrafficPeriod]:
        query = sql.select(traffic.c.start, traffic.c.seconds, traffic.c.answered)
        return [
            TrafficPeriod(start_time=timestamp(start), hours=seconds // HOUR, rows=rows)
            for start, seconds, rows in self._session.all(
                query.where(self._is_of(traffic, version)).order_by(traffic.c.start)
            )
        ]

    def window(self, version: VersionKey, seconds: float | None) -> tuple[list[Summary], list[Summary]]:
        """The summaries of a window, the oldest first, and those of the day before it.

        By default the window is the day that ends with the version's latest rows.
        """
        own, end = self._is_of(traffic, version), traffic.c.start + traffic.c.seconds
        if seconds is None:
            since = (self._session.all(sql.select(sql.func.max(end)).where(own))[0][0] or 0) - DAY
        else:
            since = int(max(self._session.now() - seconds, 0))
        query = sql.select(traffic).where(own, end > since - DAY).order_by(traffic.c.start)
        found = [Summary(row.start, row.seconds, _unpacked(row.counts)) for row in self._session.all(query)]
        return [each for each in found if each.end > since], [each for each in found if each.end <= since]

    def verdict(self, version: VersionKey) -> DriftVerdict | None:
        stored = self._session.column(drift_verdicts.c.message, self._is_of(drift_verdicts, version))
        return DriftVerdict.FromString(stored[0]) if stored else None

    def set_verdict(self, version: VersionKey, verdict: DriftVerdict) -> None:
        if keys := self._keys_of(version):
            self._session.delete(drift_verdicts, self._is_of(drift_verdicts, version))
            self._session.insert(drift_verdicts, **keys, message=verdict.SerializeToString())

    def live_verdicts(self) -> dict[str, tuple[int, DriftVerdict | None]]:
        """By the name of each network that has a live version, that version's number and its verdict."""
        moves, verdicts = alias_moves.c, drift_verdicts.c
        on_top = is_on_top(sql.select(networks.c.id).correlate(None))
        judged = (verdicts.network_id == moves.network_id) & (verdicts.version == moves.version)
        query = sql.select(networks.c.name, moves.version, verdicts.message).select_from(
            networks.join(alias_moves).outerjoin(drift_verdicts, judged)
        )
        return {
            name: (number, None if message is None else DriftVerdict.FromString(message))
            for name, number, message in self._session.all(query.where(moves.alias == LIVE, on_top))
        }

    def page(self, size: int, token: str, within: NamePattern) -> tuple[list[NetworkTraffic], str]:
        """It takes three queries, however many networks there are."""
        query = sql.select(networks.c.id, networks.c.name, networks.c.created).where(
            matching(networks.c.name, within)
        )
        rows, token = self._session.page(query, networks.c.name, size, token)
        first = int(self._session.now()) // HOUR * HOUR + HOUR - DAY
        hourly = defaultdict[str, list[int]](lambda: [0] * (DAY // HOUR))
        recent = sql.select(traffic.c.network_id, traffic.c.start, traffic.c.answered).where(
            traffic.c.start >= first, traffic.c.network_id.in_([row.id for row in rows])
        )
        for network_id, start, answered in self._session.all(recent):
            hour = min(start - first, DAY - 1) // HOUR  # a server's clock may be ahead
            hourly[network_id][hour] += answered
        live, found = self.live_verdicts(), []
        for network_id, name, created in rows:
            (number, verdict), own = live.get(name, (0, None)), hourly[network_id]
            found.append(
                NetworkTraffic(
                    network=name,
                    version=number,
                    rows=sum(own),
                    hourly_rows=own,
                    verdict=verdict,
                    create_time=timestamp(created),
                )
            )
        return found, token

    def compact(self) -> None:
        """Drop the oldest days, and merge some old hours into their days."""
        today = int(self._session.now()) // DAY * DAY
        self._session.delete(traffic, traffic.c.start < today - KEPT_DAYS * DAY)
        old = traffic.c.start < today - _DAYS_BY_HOUR * DAY, traffic.c.seconds == HOUR
        query = sql.select(traffic).where(*old).order_by(*traffic.primary_key).limit(_MOST_MERGED)
        days = defaultdict[tuple[str, int, int], dict[int, NDArray[np.int64]]](dict)
        for row in self._session.all(query):
            days[row.network_id, row.version, row.start // DAY * DAY][row.start] = _unpacked(row.counts)
        for (network_id, number, start), hours in days.items():
            keys = {"network_id": network_id, "version": number}
            self._session.delete(traffic, *_matches(keys), *old, traffic.c.start.in_(hours))
            self._add(keys, Summary(start, DAY, np.sum(list(hours.values()), axis=0)))

    def _add(self, keys: Mapping[str, object], summary: Summary) -> None:
        keys = {**keys, "start": summary.start, "seconds": summary.seconds}
        if row := self._session.one(traffic, **keys):
            summary = summary._replace(counts=summary.counts + _unpacked(row.counts))
        values = {
            "answered": summary.rows,
            "counts": zlib.compress(summary.counts.astype("<i8").tobytes(), 1),
        }
        if row:
            self._session.update(traffic, *_matches(keys), **values)
        else:
            self._session.insert(traffic, **keys, **values)

    def _keys_of(self, version: VersionKey) -> dict[str, object]:
        """Empty if the version has been deleted."""
        found = self._session.all(_network_id(version))
        return {"network_id": found[0][0], "version": version.number} if found else {}

    @staticmethod
    def _is_of(table: sql.Table, version: VersionKey) -> sql.ColumnElement[bool]:
        return (table.c.network_id == _network_id(version).scalar_subquery()) & (
            table.c.version == version.number
        )


def _network_id(version: VersionKey) -> sql.Select[tuple[str]]:
    same = networks.c.name == version.network, versions.c.number == version.number
    return sql.select(networks.c.id).join(versions).where(*same, versions.c.blob == version.blob)


def _matches(keys: Mapping[str, object]) -> list[sql.ColumnElement[bool]]:
    return [traffic.c[name] == value for name, value in keys.items()]


def _unpacked(packed: bytes) -> NDArray[np.int64]:
    return np.frombuffer(zlib.decompress(packed), "<i8").reshape(-1, COUNTS)
