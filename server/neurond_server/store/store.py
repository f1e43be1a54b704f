"""The store: a catalogue and a folder of blobs, which several processes may share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sql
from google.protobuf.message import Message

from neurond_server.store import schema
from neurond_server.store.blobs import Blobs
from neurond_server.store.database import Database
from neurond_server.store.datasets import Datasets
from neurond_server.store.jobs import Jobs
from neurond_server.store.networks import Networks
from neurond_server.store.transaction import Session
from nn_core.errors import InputError

Reply = TypeVar("Reply", bound=Message)

_RECEIPT_SECONDS = 24 * 3600
_ORPHAN_SECONDS = 3600


class Catalogue:
    """The catalogue as one transaction sees it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.networks = Networks(session)
        self.datasets = Datasets(session)
        self.jobs = Jobs(session, self.networks)

    def dataset_hours(self, hours: float | None) -> float:
        """Set or read how long datasets are kept. It is the store's, so that local commands abide by it."""
        if hours is not None:
            self._session.update(schema.overall, dataset_hours=hours)
        return float(self._session.all(sql.select(schema.overall.c.dataset_hours))[0][0])

    def once(self, request_id: str, network: str, reply_type: type[Reply], act: Callable[[], Reply]) -> Reply:
        """Act, unless this request has been carried out already: then give the same reply again."""
        if len(request_id) > 100:
            raise InputError(f"must be at most 100 characters, not {len(request_id):,}", "request_id")
        if not request_id:
            return act()
        key = f"{reply_type.__name__} {network} {request_id}"
        if receipt := self._session.one(schema.receipts, key=key):
            return reply_type.FromString(receipt.reply)
        reply = act()
        self._session.insert(schema.receipts, key=key, reply=reply.SerializeToString(), created=time.time())
        return reply

    def expire_receipts(self) -> None:
        self._session.delete(schema.receipts, schema.receipts.c.created < time.time() - _RECEIPT_SECONDS)

    def blobs(self) -> set[str]:
        """Every blob that some row refers to."""
        holders = [sql.select(table.c.blob) for table in schema.metadata.sorted_tables if "blob" in table.c]
        return set(self._session.connection.scalars(sql.union(*holders)))


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.blobs = Blobs(home / "blobs")
        self._database = Database(home / "catalogue.sqlite")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def read(self) -> Iterator[Catalogue]:
        with self._database.read() as connection:
            yield Catalogue(Session(connection))

    @contextmanager
    def write(self, *, adopting: str = "") -> Iterator[Catalogue]:
        """`adopting` is a new blob, which is deleted unless a row comes to refer to it."""
        adopted, committing = [adopting] if adopting else [], False
        try:
            with self._database.write() as connection:
                session = Session(connection, list(adopted))
                yield Catalogue(session)
                committing = True
        except BaseException as error:
            # A commit that failed may yet have reached the disk, unless that had no room for it.
            if not committing or isinstance(error, OSError):
                self.blobs.delete(adopted)
            raise
        self.blobs.delete(session.dropped_blobs)

    def tidy(self, dataset_hours: float | None) -> None:
        """Drop datasets and receipts that are past their time, and blobs that nothing refers to."""
        with self.read() as catalogue:
            referenced = catalogue.blobs()
        self.blobs.sweep(referenced, _ORPHAN_SECONDS)  # first, since it needs no room on the disk
        with self.write() as catalogue:
            hours = catalogue.dataset_hours(dataset_hours)
            catalogue.datasets.expire(3600 * hours, catalogue.jobs.needed_datasets())
            catalogue.expire_receipts()
