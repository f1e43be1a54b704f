"""Each network's log of predictions and outcomes: its settings, and the list of its files."""

import uuid
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sql

from neurond.v1.outcomes_pb2 import PredictionLog
from neurond_server.common.times import DAY, timestamp
from neurond_server.store.schema import blobs, datasets, log_segments, networks, prediction_logs
from neurond_server.store.transaction import Row, Session

_SNAPSHOT = "-log"  # is in the id of a dataset that was copied from a log, for a job
_SNAPSHOT_SECONDS = 60  # for which one is kept before its job is


class Log(NamedTuple):
    id: str  # new each time that the log is turned on
    id_column: str
    days: float

    @property
    def snapshot_mark(self) -> str:
        return _SNAPSHOT + self.id[:12]


class Entries(StrEnum):
    PREDICTIONS = "predictions"
    OUTCOMES = "outcomes"


class Segment(NamedTuple):
    """One file of a log."""

    blob: str
    kind: str  # one of Entries
    entries: int
    size: int
    oldest: float  # the time of its first entry, with which it all expires


class PredictionLogs:
    def __init__(self, session: Session) -> None:
        self._session = session

    def find(self, network_id: str) -> Log | None:
        row = self._session.one(prediction_logs, network_id=network_id)
        return _log(row) if row else None

    def by_network_name(self, names: Collection[str]) -> dict[str, Log]:
        query = sql.select(prediction_logs, networks.c.name).join(networks).where(networks.c.name.in_(names))
        return {row.name: _log(row) for row in self._session.all(query)}

    def ids(self) -> frozenset[str]:
        return frozenset(self._session.column(prediction_logs.c.id))

    def network_ids(self) -> frozenset[str]:
        """Of the networks that have one."""
        return frozenset(self._session.column(prediction_logs.c.network_id))

    def describe(self, network_id: str) -> PredictionLog | None:
        if not (row := self._session.one(prediction_logs, network_id=network_id)):
            return None
        segments = self.segments(_log(row))
        return PredictionLog(
            id_column=row.id_column,
            days=row.days,
            create_time=timestamp(row.created),
            predictions=sum(each.entries for each in segments if each.kind == Entries.PREDICTIONS),
            size_bytes=sum(each.size for each in segments),
            without_id=row.without_id,
            dropped=row.dropped,
        )

    def set(self, network_id: str, id_column: str, days: float) -> None:
        settings = {"id_column": id_column, "days": days}
        if not self._session.update(prediction_logs, prediction_logs.c.network_id == network_id, **settings):
            new = {"id": uuid.uuid4().hex, "created": self._session.now(), "without_id": 0, "dropped": 0}
            self._session.insert(prediction_logs, network_id=network_id, **settings, **new)
        self._session.count_change()

    def delete(self, network_id: str, needed_datasets: Collection[str]) -> None:
        if log := self.find(network_id):
            self._session.delete(log_segments, log_segments.c.log_id == log.id)
            self._session.delete(prediction_logs, prediction_logs.c.id == log.id)
            self._delete_snapshots(needed_datasets, datasets.c.id.endswith(log.snapshot_mark))
            self._session.count_change()

    def expire(self, needed_datasets: Collection[str]) -> None:
        """Delete every log's expired entries, and the copies that jobs have finished with."""
        for log in map(_log, self._session.all(sql.select(prediction_logs))):
            self._session.delete(log_segments, log_segments.c.log_id == log.id, ~self._is_current(log))
        self._delete_snapshots(needed_datasets, datasets.c.used < self._session.now() - _SNAPSHOT_SECONDS)

    def segments(self, log: Log) -> list[Segment]:
        """Those that have not expired, the oldest first."""
        query = sql.select(*(log_segments.c[name] for name in Segment._fields)).filter_by(log_id=log.id)
        query = query.where(self._is_current(log)).order_by(log_segments.c.oldest, log_segments.c.blob)
        return [Segment(*row) for row in self._session.all(query)]

    def add(self, log: Log, segment: Segment, replacing: Collection[str] = ()) -> None:
        """Does nothing if the log has been turned off, or a blob in `replacing` has gone, meanwhile."""
        if not replacing and self._holds_copy(log, segment):  # a commit that seemed to fail went through
            return
        replaced = log_segments.c.blob.in_(replacing)
        is_on = self._session.one(prediction_logs, id=log.id)
        if is_on and self._session.count(log_segments, replaced) == len(replacing):
            self._session.delete(log_segments, replaced)
            self._session.insert(log_segments, log_id=log.id, **segment._asdict())

    def count_unlogged(self, log: Log, without_id: int, dropped: int) -> None:
        self._session.update(
            prediction_logs,
            prediction_logs.c.id == log.id,
            without_id=prediction_logs.c.without_id + without_id,
            dropped=prediction_logs.c.dropped + dropped,
        )

    def _holds_copy(self, log: Log, segment: Segment) -> bool:
        alike = sql.select(log_segments.c.blob).filter_by(log_id=log.id, oldest=segment.oldest)
        checksum = sql.select(blobs.c.checksum).filter_by(name=segment.blob).correlate(None).scalar_subquery()
        return bool(self._session.count(blobs, blobs.c.name.in_(alike), blobs.c.checksum == checksum))

    def _is_current(self, log: Log) -> sql.ColumnElement[bool]:
        return log_segments.c.oldest >= self._session.now() - log.days * DAY

    def _delete_snapshots(self, needed: Collection[str], condition: sql.ColumnElement[bool]) -> None:
        ids = datasets.c.id
        self._session.delete(datasets, ids.contains(_SNAPSHOT), ids.not_in(needed), condition)


def _log(row: Row) -> Log:
    return Log(row.id, row.id_column, row.days)
