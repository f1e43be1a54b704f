"""The connection to the catalogue: transactions, and bringing an older store up to date."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

import sqlalchemy as sql

from neurond_server.common.errors import Reason, ServiceError
from neurond_server.store import schema
from neurond_server.store.transaction import Session


class Database(ABC):
    def __init__(self, url: sql.URL, **options: object) -> None:
        # Bound values are users' data, which must not reach the log in an error.
        self._engine = sql.create_engine(url, hide_parameters=True, **options)

    def close(self) -> None:
        self._engine.dispose()

    def table_names(self, connection: sql.Connection) -> set[str]:
        return set(sql.inspect(connection).get_table_names())

    @abstractmethod
    def read(self) -> AbstractContextManager[Session]:
        """Open a read transaction: a consistent view that blocks no writer."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Session]:
        """Open a write transaction. Writers take turns, and a commit is on the disk when it returns."""

    def location(self, session: Session) -> str:
        """An identifier that differs between this database and a clone of it, if the engine has one."""
        return ""

    def erase_deleted(self) -> None:
        """Clear old copies of rows out of the database's files, if the engine leaves that to its callers."""
        return

    def problems(self) -> list[str]:
        """The damage that the database can find in itself."""
        return []


def _is_current(database: Database, connection: sql.Connection) -> bool:
    tables = database.table_names(connection)
    if not tables:
        return False
    if not {"alembic_version", schema.overall.name} <= tables:
        raise ServiceError(Reason.NOT_READY, "the database holds other tables; give neurond one of its own")
    found = connection.scalar(sql.text("SELECT version_num FROM alembic_version"))
    if int(found) > int(schema.REVISION):
        raise ServiceError(Reason.NOT_READY, "the store was written by a newer release; upgrade neurond")
    return bool(found == schema.REVISION)


def migrate(database: Database) -> None:
    with database.read() as session:
        if _is_current(database, session.connection):
            return

    from alembic import command, config  # slow to import, and seldom needed

    with database.write() as session:  # whoever comes second finds nothing left to do
        settings = config.Config(attributes={"connection": session.connection})
        settings.set_main_option("script_location", "neurond_server.store:migrations")
        command.upgrade(settings, "head")
