"""Takes users' data out of the records that outlive it: finished jobs, and saved replies.

A job's events quote training rows, which go when one of its datasets does, or its network. The job also
has a copy of the version that it made, which goes with the network. A job's `request` is emptied once
the first is done, and its `network_id` once the second is.
"""

from typing import Any, NamedTuple

import sqlalchemy as sql

from neurond.v1 import resources_pb2 as pb
from neurond.v1.service_pb2 import LoadResponse, ResetNetworkResponse, TrainRequest
from neurond.v1.thresholds_pb2 import SetThresholdResponse
from neurond.v1.training_pb2 import Progress
from neurond_server.store.database import Database
from neurond_server.store.jobs import ACTIVE, datasets_of
from neurond_server.store.networks import brief
from neurond_server.store.schema import datasets, job_events, jobs, networks, receipts
from neurond_server.store.transaction import Session

_EVENTS_AT_ONCE = 1000  # so that other writers get their turns, and a nearly full disk has room
_GONE = "the reasons were deleted with the network"


class _Due(NamedTuple):
    job_id: str
    last_event: int
    network_is_gone: bool


def forget_in_jobs(database: Database) -> None:
    """If this is interrupted, the next call finishes the work."""
    with database.read() as session:
        due = _due(session)
    for job in due:
        for after in range(0, max(job.last_event, 1), _EVENTS_AT_ONCE):
            with database.write() as session:
                _forget_in_events(session, job, after)
                if after + _EVENTS_AT_ONCE >= job.last_event:
                    _forget_in_record(session, job)


def forget_in_replies(session: Session, network: str) -> None:
    """The receipts themselves stay, so that a late retry does not act again."""
    for reply_type in (LoadResponse, ResetNetworkResponse, SetThresholdResponse):
        start = f"{reply_type.__name__} {network} "
        found = sql.select(receipts).where(sql.func.substr(receipts.c.key, 1, len(start)) == start)
        for row in session.all(found):
            saved = reply_type.FromString(row.reply)
            reply = reply_type(publication=_redact(saved.publication))
            session.update(receipts, receipts.c.key == row.key, reply=reply.SerializeToString())


def _due(session: Session) -> list[_Due]:
    is_gone = jobs.c.network_id.not_in(sql.select(networks.c.id))
    query: Any = sql.select(jobs.c.id, jobs.c.last_event, jobs.c.request, is_gone.label("is_gone"))
    rows = session.all(query.where(~ACTIVE, jobs.c.network_id != "", is_gone | (jobs.c.request != b"")))
    stored = set(session.column(datasets.c.id))
    return [
        _Due(row.id, row.last_event, row.is_gone)
        for row in rows
        if row.is_gone or datasets_of(TrainRequest.FromString(row.request)) - stored
    ]


def _forget_in_events(session: Session, job: _Due, after: int) -> None:
    own, sequence = job_events.c.job_id == job.job_id, job_events.c.sequence
    changes = []
    for message in session.column(
        job_events.c.message, own, sequence.between(after + 1, after + _EVENTS_AT_ONCE)
    ):
        event = pb.JobEvent.FromString(message)
        if event.plane.HasField("points"):
            event.plane.points.shape[0], event.plane.points.data = 0, b""
        if job.network_is_gone:
            for index in range(len(event.plane.labels)):
                event.plane.labels[index] = f"class {index + 1}"
            for column in event.reading.columns:
                column.ClearField("reason")  # which may quote cells
        _drop_latest_row(event.progress)
        if event.HasField("finished"):
            _forget(event.finished, job)
        if (left := event.SerializeToString()) != message:
            changes.append({"number": event.sequence, "message": left})
    if changes:
        update = sql.update(job_events).where(own, sequence == sql.bindparam("number"))
        session.connection.execute(update, changes)


def _forget_in_record(session: Session, job: _Due) -> None:
    if row := session.one(jobs, id=job.job_id):  # unless it was deleted meanwhile
        _forget(message := pb.Job.FromString(row.message), job)
        network_id = "" if job.network_is_gone else row.network_id
        session.update(
            jobs, jobs.c.id == row.id, message=message.SerializeToString(), request=b"", network_id=network_id
        )


def _forget(message: pb.Job, job: _Due) -> None:
    _drop_latest_row(message.progress)
    _drop_latest_row(message.publication.version.training.progress)  # as release 0.1.0 kept it
    if job.network_is_gone and message.HasField("publication"):
        _redact(message.publication)


def _drop_latest_row(progress: Progress) -> None:
    if progress.HasField("latest"):  # clearing would mark an absent message as present
        progress.ClearField("latest")


def _redact(publication: pb.Publication) -> pb.Publication:
    """Drop all that could name a class or quote a cell. The overall scores stay."""
    version = brief(publication.version)
    version.ClearField("decision")
    if version.held_back:
        publication.held_back = version.held_back = _GONE
    if version.HasField("training"):
        training = version.training
        del training.remarks[:]
        training.overrides.class_weights.clear()
        training.settings.class_weights.clear()
        _drop_latest_row(training.progress)
    return publication
