"""The store: a catalogue and its blobs, which several processes may share."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import sqlalchemy as sql
from google.protobuf.message import Message

from neurond.protocol.server_options import WorkerOptions
from neurond_server.common import extras
from neurond_server.common.logs import tolerating
from neurond_server.common.times import DAY, HOUR
from neurond_server.store import schema
from neurond_server.store.blobs import Blobs
from neurond_server.store.database import Database
from neurond_server.store.datasets import Datasets
from neurond_server.store.forgetting import forget_in_jobs, forget_in_replies
from neurond_server.store.jobs import LEASE_SECONDS, Jobs
from neurond_server.store.networks import NetworkRecord, Networks
from neurond_server.store.ownership import lost_catalogue
from neurond_server.store.passes import Passes
from neurond_server.store.reserve import using_reserve
from neurond_server.store.sqlite import Sqlite
from neurond_server.store.storage import Folder, Storage
from neurond_server.store.tokens import Tokens
from neurond_server.store.traffic import Traffic
from neurond_server.store.transaction import Session
from nn_core.errors import InputError

Reply = TypeVar("Reply", bound=Message)

CATALOGUE, BLOBS = "catalogue.sqlite", "blobs"

_RECEIPT_SECONDS = DAY


@dataclass(frozen=True, repr=False)  # either may hold a password
class Shared:
    """The URLs of a store that machines share."""

    database: str
    blobs: str
    cache_mib: int = WorkerOptions.disk_cache_mib  # of blobs, on each machine's disk


class Catalogue:
    """The catalogue as one transaction sees it."""

    def __init__(self, session: Session, lease_seconds: float = LEASE_SECONDS) -> None:
        self._session = session
        self.networks = Networks(session)
        self.datasets = Datasets(session)
        self.traffic = Traffic(session)
        self.logs = self.networks.logs
        self.tokens = Tokens(session)
        self.passes = Passes(session)
        self.jobs = Jobs(session, self.networks, lease_seconds)

    def dataset_hours(self, hours: float | None) -> float:
        """Set or read how long datasets are kept. It is stored, so that local commands follow it too."""
        if hours is not None:
            self._session.update(schema.overall, dataset_hours=hours)
        return float(self._session.all(sql.select(schema.overall.c.dataset_hours))[0][0])

    def delete_network(self, network: NetworkRecord) -> None:
        """End its jobs, and delete it with its versions and its log."""
        self.jobs.abandon_all(network)
        self.logs.delete(network.id, self.jobs.needed_datasets())
        self.networks.delete(network)
        forget_in_replies(self._session, network.name)

    def once(self, request_id: str, subject: str, reply_type: type[Reply], act: Callable[[], Reply]) -> Reply:
        """Run `act` and save its reply. If the request id was seen before, return the saved reply instead."""
        if not check_request_id(request_id):
            return act()
        key = _receipt_key(request_id, subject, reply_type.__name__)
        if receipt := self._session.one(schema.receipts, key=key):
            return reply_type.FromString(receipt.reply)
        reply = act()
        self._session.insert(
            schema.receipts, key=key, reply=reply.SerializeToString(), created=self._session.now()
        )
        return reply

    def has_reply(self, request_id: str, subject: str, reply_name: str) -> bool:
        """Whether `once` would return a saved reply."""
        key = _receipt_key(request_id, subject, reply_name)
        return bool(request_id and self._session.one(schema.receipts, key=key))

    def expire_receipts(self) -> None:
        self._session.delete(
            schema.receipts, schema.receipts.c.created < self._session.now() - _RECEIPT_SECONDS
        )

    def blobs(self) -> set[str]:
        """Every blob that some row refers to."""
        return self._session.referenced_blobs()


def check_request_id(request_id: str) -> str:
    if len(request_id) > 100:
        raise InputError(f"must be at most 100 characters, not {len(request_id):,}", "request_id")
    return request_id


def _receipt_key(request_id: str, subject: str, reply_name: str) -> str:
    return f"{reply_name} {subject} {request_id}"


class Store:
    """A catalogue and its blobs, in the folder `home`. A `shared` store keeps only a cache there."""

    def __init__(
        self, home: Path, shared: Shared | None = None, lease_seconds: float = LEASE_SECONDS
    ) -> None:
        self.home, self.shared, self.lease_seconds = home, shared, lease_seconds
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database, storage = _open_shared(shared, home) if shared else _open_local(home)
        self.blobs = Blobs(self.database, storage)

    @classmethod
    def from_options(cls, options: WorkerOptions) -> Self:
        database, blobs = options.database, options.blobs
        shared = Shared(database, blobs, options.disk_cache_mib) if database and blobs else None
        return cls(options.home, shared, options.lease_seconds)

    def close(self) -> None:
        self.database.close()

    def check(self) -> None:
        """Raise unless the catalogue and its blobs can both be reached, and belong together."""
        self.blobs.storage.check()
        self.blobs.ownership.confirm()

    @contextmanager
    def read(self) -> Iterator[Catalogue]:
        with self.database.read() as session:
            yield Catalogue(session, self.lease_seconds)

    @contextmanager
    def write(self, *, adopting: str = "") -> Iterator[Catalogue]:
        """Open a write transaction. `adopting` is a new blob, which is deleted unless a row refers to it."""
        kept = False
        try:
            with self.database.write() as session:
                yield Catalogue(session, self.lease_seconds)
                dropped = self.blobs.settle(session)
                kept = adopting in session.adopted_blobs  # a commit that fails may yet have reached the disk
        except OSError:  # unless that had no room for it
            kept = False
            raise
        finally:
            if adopting and not kept:
                self.blobs.discard(adopting)
        with tolerating("could not delete blobs, which will be swept up later"):
            self.blobs.delete(dropped)

    def urgently(self) -> AbstractContextManager[None]:
        """Let small writes, such as deleting and rolling back, work on a full disk during the block."""
        return nullcontext() if self.shared else using_reserve(self.home)

    def tidy(self, dataset_hours: float | None) -> None:
        """Delete the expired datasets, saved replies, summaries of traffic and blobs."""
        if self.shared:  # so that a running clone of the database soon finds out that it is one
            self.blobs.ownership.stamp()
        with self.urgently():
            self.blobs.sweep()
            with self.write() as catalogue:
                hours = catalogue.dataset_hours(dataset_hours)
                catalogue.datasets.expire(HOUR * hours, catalogue.jobs.needed_datasets())
                catalogue.logs.expire(catalogue.jobs.needed_datasets())
                catalogue.expire_receipts()
                catalogue.traffic.compact()
        self.forget_deleted()
        self.blobs.record_all()

    def forget_deleted(self) -> None:
        """Erase what jobs, and the catalogue's own files, still hold of deleted datasets and networks."""
        with tolerating("could not erase deleted rows, which the next clean-up will"), self.urgently():
            forget_in_jobs(self.database)
            self.database.erase_deleted()


def _open_local(home: Path) -> tuple[Database, Storage]:
    folder = Folder(home / BLOBS)
    if (is_blank := Sqlite.is_blank(home / CATALOGUE)) and folder.sizes():
        raise lost_catalogue(folder, "is empty" if (home / CATALOGUE).exists() else "is missing")
    return Sqlite(home / CATALOGUE, new=is_blank), folder


def _open_shared(shared: Shared, home: Path) -> tuple[Database, Storage]:
    """Open a shared store. The first server to open a database creates its folder in the bucket."""
    extras.require("database", "blobs")
    from neurond_server.store.bucket import Bucket
    from neurond_server.store.postgres import Postgres

    database, overall = Postgres(shared.database), schema.overall
    while True:
        with database.read() as session:
            identity = session.column(overall.c.identity)[0]
        folder = identity or uuid.uuid4().hex
        bucket = Bucket(shared.blobs, folder, home / "cache", shared.cache_mib)
        if identity:
            return database, bucket
        bucket.mark()
        with database.write() as session:
            session.update(overall, overall.c.identity == "", identity=folder)
