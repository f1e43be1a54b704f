"""A store as it stood at one moment. `neurond backup`, `restore` and `share` each copy one."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sql

from neurond_server.common.errors import DamagedError, Reason, ServiceError
from neurond_server.common.logs import tolerating
from neurond_server.store import schema
from neurond_server.store.blobs import Digest
from neurond_server.store.sqlite import InMemory
from neurond_server.store.store import Catalogue, Store
from neurond_server.store.transaction import Row, Session

# What users have put in a store. The other tables say how this one catalogue keeps its blobs, and
# which browsers are signed in to it.
CONTENT = [
    table
    for table in schema.metadata.sorted_tables
    if table not in (schema.overall, schema.blobs, schema.stamps, schema.backups, schema.console_passes)
]

_BATCH_ROWS = 200
_HOLD_SECONDS = 600  # for which deletions wait for a copier that has gone silent


@dataclass
class Snapshot:
    catalogue: InMemory
    read: Callable[[str], Iterator[bytes]]  # a blob's content, and then DamagedError unless it was whole
    left_out: list[str] = field(default_factory=list)

    def blobs(self) -> dict[str, Digest | None]:
        """The blobs that the rows refer to. One that has no digest was never found intact."""
        with self.catalogue.read() as session:
            digests = {row.name: Digest(row.size, row.checksum) for row in session.all(schema.blobs.select())}
            return {name: digests.get(name) for name in sorted(session.referenced_blobs())}

    @contextmanager
    def copying(self, blob: str) -> Iterator[None]:
        """A damaged dataset, checkpoint or log file is left out. A damaged version fails the whole copy."""
        try:
            yield
        except DamagedError as error:
            with self.catalogue.write() as session:
                if session.one(schema.versions, blob=blob):
                    raise
                for table in (schema.datasets, schema.checkpoints, schema.log_segments):
                    session.delete(table, table.c.blob == blob)
            self.left_out.append(error.subject)

    def counts(self) -> dict[str, int]:
        tables = schema.networks, schema.versions, schema.datasets, schema.jobs
        with self.catalogue.read() as session:
            return {table.name: session.count(table) for table in tables}


@contextmanager
def snapshot_of(store: Store) -> Iterator[Snapshot]:
    """The store stays in use. No blob is deleted until the block ends."""
    with closing(DeletionHold(store)) as hold, closing(InMemory()) as catalogue:
        store.blobs.record_all()
        hold.renew()
        with store.database.read() as source, catalogue.write() as target:
            copy_rows(source, target, [*CONTENT, schema.blobs])
            recorded = set(target.column(schema.blobs.c.name))

        def read(name: str) -> Iterator[bytes]:
            for chunk in store.blobs.read(name):
                hold.renew()
                yield chunk
            if name not in recorded:
                raise ServiceError(
                    Reason.UNAVAILABLE, f"the store could not record the file {name}; try again"
                )

        yield Snapshot(catalogue, read)


class DeletionHold:
    """A row that keeps blobs from being deleted, for as long as it is renewed."""

    def __init__(self, store: Store) -> None:
        self._store, self._id, self._due = store, uuid.uuid4().hex, 0.0

    def renew(self) -> None:
        if time.monotonic() >= self._due:
            with self._store.urgently(), self._store.database.write() as session:
                self._drop(session)
                session.insert(schema.backups, id=self._id, ends=session.now() + _HOLD_SECONDS)
            self._due = time.monotonic() + _HOLD_SECONDS / 10

    def close(self) -> None:
        with (
            tolerating("could not end a backup's hold on the store, which will lapse"),
            self._store.urgently(),
        ):
            with self._store.database.write() as session:
                self._drop(session)
            self._store.blobs.sweep()

    def _drop(self, session: Session) -> None:
        backups = schema.backups
        session.delete(backups, (backups.c.id == self._id) | (backups.c.ends < session.now()))


def copy_rows(source: Session, target: Session, tables: Sequence[sql.Table]) -> None:
    for table in tables:
        for rows in batches(source, table):
            target.connection.execute(sql.insert(table), [row._asdict() for row in rows])
    hours = Catalogue(source).dataset_hours(None)
    target.update(schema.overall, dataset_hours=hours)
    target.count_change()


def batches(session: Session, table: sql.Table) -> Iterator[Sequence[Row]]:
    return session.connection.execute(sql.select(table).execution_options(yield_per=_BATCH_ROWS)).partitions()
