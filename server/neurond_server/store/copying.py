"""Copying a local store into a shared one.

Blobs go first, and then every row in one transaction, so the copy appears whole or not at all.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sql

from neurond_server.errors import Reason, ServiceError
from neurond_server.limits import MIB
from neurond_server.store import schema
from neurond_server.store.store import CATALOGUE, Catalogue, Shared, Store, open_shared
from neurond_server.store.transaction import Row, Session
from nn_core.errors import InputError

_TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.overall]
_BATCH_ROWS = 200


class Copied(NamedTuple):
    networks: int
    versions: int
    datasets: int
    jobs: int
    blobs: int
    uploaded: int  # the others had arrived on an earlier run


def copy_store(home: Path, shared: Shared) -> Copied:
    if not (home / CATALOGUE).exists():
        raise InputError(f"there is no store in {home}", "home")
    with closing(Store(home)) as local, local.database.read() as source:
        database, bucket = open_shared(shared, home)
        with closing(database):
            bucket.check()
            wanted, blobs = _contents(source), sorted(Catalogue(source).blobs())

            def send(name: str) -> bool:
                """Upload a blob unless it is there already, and read it back."""
                digest = _digest(_chunks(path := local.blobs.path(name)))
                with suppress(FileNotFoundError):
                    if _digest(bucket.download(name)) == digest:
                        return False
                bucket.upload(name, path)
                if _digest(bucket.download(name)) != digest:
                    raise ServiceError(Reason.UNAVAILABLE, f"the bucket garbled blob {name}; copy again")
                return True

            with database.read() as target:
                _holds(target, wanted)
            uploaded = sum(map(send, blobs))
            with database.write() as target:
                if not _holds(target, wanted):
                    _copy_rows(source, target)
                    if _contents(target) != wanted:
                        raise ServiceError(Reason.INTERNAL, "the database garbled rows, so none were kept")
            # Until now, a server on the shared store could have swept old blobs away as nobody's.
            uploaded += sum(map(send, set(blobs) - bucket.ages().keys()))
        counts = map(source.count, (schema.networks, schema.versions, schema.datasets, schema.jobs))
        return Copied._make([*counts, len(blobs), uploaded])


def _holds(target: Session, wanted: int) -> bool:
    """Whether the copy is there already. Otherwise the target must be empty."""
    if (found := _contents(target)) not in (0, wanted):
        raise InputError("holds something other than this store; copy into an empty one", "database")
    return found == wanted != 0


def _copy_rows(source: Session, target: Session) -> None:
    for table in _TABLES:
        for rows in _batches(source, table):
            target.connection.execute(sql.insert(table), [row._asdict() for row in rows])
    hours = Catalogue(source).dataset_hours(None)
    target.update(schema.overall, dataset_hours=hours, changes=schema.overall.c.changes + 1)


def _contents(session: Session) -> int:
    """A digest of every row, in whatever order they come; 0 if there are none."""
    rows = (row for table in _TABLES for batch in _batches(session, table) for row in batch)
    return sum(int.from_bytes(_digest([repr(tuple(row)).encode()])) for row in rows)


def _batches(session: Session, table: sql.Table) -> Iterator[Sequence[Row]]:
    return session.connection.execute(sql.select(table).execution_options(yield_per=_BATCH_ROWS)).partitions()


def _chunks(path: Path) -> Iterator[bytes]:
    if not path.exists():
        raise InputError(f"{path} is gone; stop whatever is using the store, and copy again", "home")
    with path.open("rb") as file:
        yield from iter(partial(file.read, MIB), b"")


def _digest(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()
