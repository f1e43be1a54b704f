"""Jobs, their histories and checkpoints, and the leases that say who may run them."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from neurond.protocol.server_options import WorkerOptions
from neurond.v1 import resources_pb2 as pb
from neurond.v1.service_pb2 import TrainRequest
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.names import LIVE
from neurond_server.common.patterns import EVERYTHING, NamePattern
from neurond_server.common.times import timestamp
from neurond_server.store.networks import NetworkRecord, Networks, brief
from neurond_server.store.schema import checkpoints, job_events, jobs
from neurond_server.store.transaction import Row, Session, matching
from nn_core.errors import quoted

LEASE_SECONDS = WorkerOptions.lease_seconds
TABLES = ("inputs", "targets", "weights", "validation_inputs", "validation_targets")

_SILENT_LEASES = 6  # a worker that has said nothing for this many is taken to hang
_MOST_DEATHS = 5  # in a row, with no new checkpoint between them
_QUEUED, _RUNNING = jobs.c.state == pb.JOB_STATE_QUEUED, jobs.c.state == pb.JOB_STATE_RUNNING
ACTIVE = _QUEUED | _RUNNING
_UNPLACED = _RUNNING & (jobs.c.heard == 0)  # a server holds it, but to callers it is still in the queue


class Lease(NamedTuple):
    job_id: str
    claim: int


class LeaseLostError(Exception):
    """The job has ended, or passed to someone else."""


class Assignment(NamedTuple):
    request: TrainRequest
    network: NetworkRecord
    base_version: int
    token_name: str


def is_over(job: pb.Job) -> bool:
    return job.state not in (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING)


def datasets_of(request: TrainRequest) -> set[str]:
    return {getattr(request, table).dataset for table in TABLES} - {""}


class Jobs:
    def __init__(self, session: Session, networks: Networks, lease_seconds: float) -> None:
        self._session, self._networks, self._lease_seconds = session, networks, lease_seconds

    def create(
        self, network: NetworkRecord, request: TrainRequest, local_owner: str, token_name: str = ""
    ) -> pb.Job:
        now, job_id = self._session.now(), secrets.token_hex(6)
        message = pb.Job(id=job_id, network=network.name, create_time=timestamp(now), token_name=token_name)
        self._session.insert(
            jobs,
            id=job_id,
            network_id=network.id,
            network=network.name,
            state=pb.JOB_STATE_QUEUED,
            request=request.SerializeToString(),
            message=message.SerializeToString(),
            created=now,
            cancelling=False,
            local_owner=local_owner,
            live_moves=network.live_moves,
            lease_ends=now + self._lease_seconds,
            **dict.fromkeys(["base_version", "claims", "deaths", "last_event", "heard"], 0),
        )
        return self.get(job_id)

    def get(self, job_id: str, within: NamePattern = EVERYTHING) -> pb.Job:
        return _message(self._row(job_id, within))

    def page(
        self, network: str, size: int, token: str, within: NamePattern = EVERYTHING
    ) -> tuple[list[pb.Job], str]:
        query = sql.select(jobs).filter_by(network=network) if network else sql.select(jobs)
        query = query.where(matching(jobs.c.network, within))
        rows, token = self._session.page(query, jobs.c.created, size, token, descending=True)
        found = [_message(row) for row in rows]
        for job in found:
            if job.HasField("publication"):
                brief(job.publication.version)
        return found, token

    def events(self, job_id: str, after: int) -> list[pb.JobEvent]:
        query = sql.select(job_events.c.message).filter_by(job_id=job_id).where(job_events.c.sequence > after)
        rows = self._session.all(query.order_by(job_events.c.sequence).limit(1000))
        return [pb.JobEvent.FromString(row.message) for row in rows]

    def last_events(self, job_ids: Collection[str]) -> dict[str, int]:
        query = sql.select(jobs.c.id, jobs.c.last_event).where(jobs.c.id.in_(job_ids))
        return self._session.pairs(query)

    def queued(self) -> int:
        return self._session.count(jobs, _QUEUED | _UNPLACED)

    def running(self) -> int:
        return self._session.count(jobs, _RUNNING, ~_UNPLACED)

    def failed(self) -> int:
        return self._session.count(jobs, jobs.c.state == pb.JOB_STATE_FAILED)

    def any_active(self) -> bool:
        return bool(self._session.count(jobs, ACTIVE))

    def needed_datasets(self) -> set[str]:
        requests = [TrainRequest.FromString(row.request) for row in self._active()]
        return {dataset for request in requests for dataset in datasets_of(request)}

    def cancel(self, job_id: str) -> pb.Job:
        row = self._row(job_id)
        if _state(row) == pb.JOB_STATE_QUEUED and not self._session.one(checkpoints, job_id=job_id):
            self._end(row, pb.Job(state=pb.JOB_STATE_CANCELLED))
        else:
            self._session.update(jobs, jobs.c.id == job_id, ACTIVE, cancelling=True)
        return self.get(job_id)

    def abandon_all(self, network: NetworkRecord) -> None:
        for row in self._active(jobs.c.network_id == network.id):
            self._end(row, pb.Job(state=pb.JOB_STATE_CANCELLED))

    def delete(self, job_id: str) -> None:
        if not is_over(self.get(job_id)):
            raise ServiceError(Reason.IN_USE, f"job {job_id} is not over; cancel it first", "job_id")
        self._session.delete(jobs, jobs.c.id == job_id)

    # Handing jobs out.

    def claimable(self, local_owner: str) -> Row | None:
        """The oldest queued job whose network has no earlier one. A network's jobs run in order."""
        query = sql.select(jobs.c.id, jobs.c.network_id, jobs.c.state)
        query = query.where(_RUNNING | (_QUEUED & (jobs.c.local_owner == local_owner)))
        last_first = query.order_by(jobs.c.state, jobs.c.created.desc())  # a running job is ahead of all
        firsts = {row.network_id: row for row in self._session.all(last_first)}
        waiting = [r for r in firsts.values() if r.state == pb.JOB_STATE_QUEUED]
        return min((self._row(row.id) for row in waiting), key=lambda row: row.created, default=None)

    def claim(self, local_owner: str, *, placed: bool = True) -> Lease | None:
        """Lease the next job. Unless it is `placed` on a worker, it may wait for one indefinitely."""
        if (row := self.claimable(local_owner)) is None:
            return None
        now = self._session.now()
        changes = {
            "state": pb.JOB_STATE_RUNNING,
            "claims": row.claims + 1,
            "lease_ends": now + self._lease_seconds,
            "heard": now if placed else 0,
        }
        if not self._session.one(checkpoints, job_id=row.id):
            alias = TrainRequest.FromString(row.request).alias
            base = self._networks.first_of(self._networks.get(row.network), LIVE, alias)
            changes["base_version"] = base.message.number if base else 0
        self._session.update(jobs, jobs.c.id == row.id, **changes)
        return Lease(row.id, row.claims + 1)

    def held(self, leases: Collection[Lease]) -> set[Lease]:
        query = sql.select(jobs.c.id, jobs.c.claims).where(_among(leases))
        return {Lease(*row) for row in self._session.all(query)}

    def renew(self, leases: Collection[Lease], local_owner: str, *, forgiving: bool = False) -> None:
        """Extend leases. Unless `forgiving`, one whose worker has sent no heartbeats is left to expire."""
        now, mine = self._session.now(), _among(leases)
        if not forgiving:
            mine &= _UNPLACED | (jobs.c.heard > now - _SILENT_LEASES * self._lease_seconds)
        if local_owner:
            mine |= (jobs.c.local_owner == local_owner) & _QUEUED
        self._session.update(jobs, mine, lease_ends=now + self._lease_seconds)

    def release_expired(self) -> None:
        for row in self._active(
            _RUNNING | (jobs.c.local_owner != ""), jobs.c.lease_ends < self._session.now()
        ):
            if row.local_owner or not row.heard:
                self._release(row)
            else:
                hung = row.lease_ends - row.heard > _SILENT_LEASES * self._lease_seconds
                self.note_death(Lease(row.id, row.claims), "by hanging" if hung else "with its server")

    def release_local(self, local_owner: str) -> None:
        for row in self._active(jobs.c.local_owner == local_owner):
            self._release(row)

    def release(self, lease: Lease) -> None:
        """Give up a job. A server's job returns to the queue, and a local command's ends."""
        self._release(self._held(lease))

    def note_death(self, lease: Lease, how: str) -> None:
        row = self._held(lease)
        self._session.update(jobs, jobs.c.id == row.id, deaths=row.deaths + 1)
        if row.deaths + 1 >= _MOST_DEATHS:
            message = f"its worker died {_MOST_DEATHS} times, last {how}"
            if not how.startswith("on Ray"):  # which says its own cause
                message += "; try less data or more memory"
            self.fail(lease, pb.Failure(reason=Reason.WORKER_DIED, message=message))
        else:
            self._append(row, [pb.JobEvent(remark=f"The worker died {how}. Resuming with another.")])
            self._session.update(jobs, jobs.c.id == row.id, state=pb.JOB_STATE_QUEUED)

    # What only a lease's holder may do.

    def assignment(self, lease: Lease) -> Assignment:
        """What the job is to do, with its network's count of alias moves from when the job was accepted."""
        row = self._held(lease)
        network = self._networks.get(row.network)._replace(live_moves=row.live_moves)
        return Assignment(
            TrainRequest.FromString(row.request), network, row.base_version, _message(row).token_name
        )

    def note_life(self, lease: Lease) -> None:
        self._session.update(jobs, jobs.c.id == self._held(lease).id, heard=self._session.now())

    def cancelling(self, lease: Lease) -> bool:
        return bool(self._held(lease).cancelling)

    def record(self, lease: Lease, events: Sequence[pb.JobEvent]) -> None:
        self._append(self._held(lease), events)

    def checkpoints(self, lease: Lease) -> dict[int, str]:
        query = sql.select(checkpoints.c.member, checkpoints.c.blob).filter_by(job_id=self._held(lease).id)
        return self._session.pairs(query)

    def keep_checkpoint(self, lease: Lease, member: int, blob: str) -> None:
        job_id = self._held(lease).id
        self._session.delete(checkpoints, checkpoints.c.job_id == job_id, checkpoints.c.member == member)
        self._session.insert(checkpoints, job_id=job_id, member=member, blob=blob)
        self._session.update(jobs, jobs.c.id == job_id, deaths=0)

    def finish(self, lease: Lease, publication: pb.Publication | None, *, cancelled: bool) -> None:
        row = self._held(lease)
        if publication and publication.live:
            # The jobs in line behind it expect this move, so it must not count against them.
            behind = jobs.c.network_id == row.network_id, _QUEUED, jobs.c.live_moves == row.live_moves
            self._session.update(jobs, *behind, live_moves=row.live_moves + 1)
        state = pb.JOB_STATE_CANCELLED if cancelled else pb.JOB_STATE_SUCCEEDED
        self._end(row, pb.Job(state=state, publication=publication))

    def fail(self, lease: Lease, failure: pb.Failure) -> None:
        self._end(self._held(lease), pb.Job(state=pb.JOB_STATE_FAILED, failure=failure))

    def _row(self, job_id: str, within: NamePattern = EVERYTHING) -> Row:
        if (row := self._session.one(jobs, id=job_id)) and within.matches(row.network):
            return row
        raise ServiceError(
            Reason.NOT_FOUND, f"there is no job {quoted(job_id)}; `neurond jobs` lists them", "job_id"
        )

    def _held(self, lease: Lease) -> Row:
        if row := self._session.one(jobs, id=lease.job_id, claims=lease.claim, state=pb.JOB_STATE_RUNNING):
            return row
        raise LeaseLostError

    def _active(self, *conditions: sql.ColumnElement[bool]) -> Sequence[Row]:
        return self._session.all(sql.select(jobs).where(ACTIVE, *conditions))

    def _release(self, row: Row) -> None:
        if row.local_owner:
            message = "the local command that ran this job went away; train again, or use `neurond serve`"
            failure = pb.Failure(reason=Reason.INTERRUPTED, message=message)
            self._end(row, pb.Job(state=pb.JOB_STATE_INTERRUPTED, failure=failure))
        else:
            self._session.update(jobs, jobs.c.id == row.id, state=pb.JOB_STATE_QUEUED)

    def _append(self, row: Row, events: Sequence[pb.JobEvent]) -> None:
        job, entries = pb.Job.FromString(row.message), []
        for sequence, event in enumerate(events, row.last_event + 1):
            event.sequence = sequence
            entries.append({"job_id": row.id, "sequence": sequence, "message": event.SerializeToString()})
            if event.HasField("progress"):
                job.progress.CopyFrom(event.progress)
            elif event.HasField("finished"):
                job = event.finished
        if entries:
            self._session.connection.execute(sql.insert(job_events), entries)
            last_event = row.last_event + len(entries)
            self._session.update(
                jobs, jobs.c.id == row.id, message=job.SerializeToString(), last_event=last_event
            )

    def _end(self, row: Row, outcome: pb.Job) -> None:
        job = _message(row)
        job.MergeFrom(outcome)
        self._append(row, [pb.JobEvent(finished=job)])
        self._session.update(jobs, jobs.c.id == row.id, state=job.state)
        self._session.delete(checkpoints, checkpoints.c.job_id == row.id)
        if not self._active(jobs.c.network_id == row.network_id):
            self._networks.forget_if_unused(row.network_id)


def _among(leases: Collection[Lease]) -> sql.ColumnElement[bool]:
    return sql.tuple_(jobs.c.id, jobs.c.claims).in_(leases) & _RUNNING


def _state(row: Row) -> Any:
    return pb.JOB_STATE_QUEUED if row.state == pb.JOB_STATE_RUNNING and not row.heard else row.state


def _message(row: Row) -> pb.Job:
    job = pb.Job.FromString(row.message)
    job.state = _state(row)
    return job
