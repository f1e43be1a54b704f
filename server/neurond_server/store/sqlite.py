"""The catalogue as a file, for the processes of one machine."""

import errno
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from neurond_server.errors import Reason, ServiceError
from neurond_server.store.database import Database, migrate
from neurond_server.store.transaction import Session


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        url = sql.URL.create("sqlite", database=str(path))
        super().__init__(url, connect_args={"timeout": 30}, max_overflow=-1)
        sql.event.listen(self._engine, "connect", _configure)
        with FileLock(path.with_suffix(".lock")):  # turning on the write-ahead log waits for nobody
            migrate(self)

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield Session(connection, time.time)
        except sql.exc.DatabaseError as error:
            if isinstance(error, sql.exc.IntegrityError | sql.exc.ProgrammingError):
                raise
            if getattr(error.orig, "sqlite_errorname", "") == "SQLITE_FULL":
                raise OSError(errno.ENOSPC, "the store's disk is full") from error
            raise ServiceError(Reason.UNAVAILABLE, f"the store cannot be used: {error.orig}") from error


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions late, or not at all
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
