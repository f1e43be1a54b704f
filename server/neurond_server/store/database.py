"""The connection to the catalogue: transactions, and bringing an older store up to date."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from neurond_server.errors import Reason, ServiceError
from neurond_server.store import schema


class Database:
    def __init__(self, path: Path) -> None:
        url = sql.URL.create("sqlite", database=str(path))
        # Bound values are users' data, which must not reach the log in an error.
        self._engine = sql.create_engine(
            url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True
        )
        sql.event.listen(self._engine, "connect", _configure)
        with FileLock(path.with_suffix(".lock")), self.write() as connection:
            _migrate(connection)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sql.Connection]:
        """A consistent view, which holds up no writer."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sql.Connection]:
        """All or nothing, one writer at a time, and on the disk by the time it ends."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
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


def _migrate(connection: sql.Connection) -> None:
    if sql.inspect(connection).has_table("alembic_version"):
        found = connection.scalar(sql.text("SELECT version_num FROM alembic_version"))
        if found == schema.REVISION:
            return
        if int(found) > int(schema.REVISION):
            raise ServiceError(Reason.NOT_READY, "the store was written by a newer release; upgrade neurond")

    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "neurond_server.store:migrations")
    command.upgrade(settings, "head")
