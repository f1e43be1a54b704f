"""The catalogue on PostgreSQL, for any number of machines."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
import sqlalchemy as sql

from neurond_server.errors import Reason, ServiceError
from neurond_server.store.database import Database, migrate
from neurond_server.store.outage import Outage
from neurond_server.store.transaction import Session
from nn_core.errors import InputError

_CONNECT_SECONDS = 3
_STALL_SECONDS = 4  # a transaction whose process says nothing for this long is ended
_LOCK_SECONDS = 6
_ANSWER_SECONDS = 8

# Settings last for one transaction, as the lock does, so a pooler may stand in between.
_PATIENCE = f"SET LOCAL idle_in_transaction_session_timeout = '{_STALL_SECONDS}s'"
_READ = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_PATIENCE}"
_WRITERS_LOCK = int.from_bytes(b"nrnd")
# At a stricter level the snapshot would be taken before the lock, and miss the last writer's work.
_WRITE = f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_PATIENCE};
    SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"""
# A process that stalls halfway through sending a statement does not count as idle, so no timeout ends it.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = {_WRITERS_LOCK} AND granted AND datname = current_database()
    AND wait_event_type = 'Client' AND state_change < now() - interval '{_STALL_SECONDS}s'"""
# A failover keeps all three. A dump restored elsewhere, or a database made from a template, changes one.
_LOCATION = """SELECT concat_ws('/', system_identifier, pg_database.oid, 'overall'::regclass::oid)
    FROM pg_control_system(), pg_database WHERE datname = current_database()"""
_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__(_parse(url), pool_size=4, max_overflow=6, pool_timeout=_ANSWER_SECONDS)
        sql.event.listen(self._engine, "do_connect", _connect)
        self._outage = Outage(lambda: self._run("SELECT 1"))
        migrate(self)

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction(_READ)

    def write(self) -> AbstractContextManager[Session]:
        return self._transaction(_WRITE)

    def location(self, session: Session) -> str:
        return str(session.connection.exec_driver_sql(_LOCATION).scalar_one())

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        self._outage.check()
        with self._connection() as connection:
            connection.exec_driver_sql(begin)
            yield Session(connection, lambda: float(connection.exec_driver_sql(_NOW).scalar_one()))

    def _run(self, statement: str) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql(statement)

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.TimeoutError as error:
            raise ServiceError(Reason.UNAVAILABLE, "the database is too busy; try again") from error
        except sql.exc.DBAPIError as error:
            cause = error.orig
            if isinstance(cause, psycopg.errors.LockNotAvailable):
                self._run(_EVICT)
                raise ServiceError(Reason.UNAVAILABLE, "another writer held the store; try again") from error
            if isinstance(cause, psycopg.IntegrityError | psycopg.DataError):
                raise
            message = f"the database cannot be used: {' '.join(str(cause).splitlines()[0].split())}"
            if error.connection_invalidated or not getattr(cause, "sqlstate", None):
                raise self._outage.begin(message) from error
            raise ServiceError(Reason.UNAVAILABLE, message) from error


class _Connection(psycopg.Connection[Any]):
    """Gives up on a silent server. TCP's own timeouts would not, while a proxy takes the packets."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or _ANSWER_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"it gave no answer in {_ANSWER_SECONDS} s") from None


def _connect(_dialect: object, _record: object, arguments: Any, given: dict[str, Any]) -> _Connection:
    settings: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, "application_name": "neurond"} | given
    settings["client_encoding"] = "utf8"
    return _Connection.connect(*arguments, prepare_threshold=None, **settings)


def _parse(text: str) -> sql.URL:
    """No error quotes the URL, which may hold a password."""
    form = "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ in the password as %40"
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        raise InputError(form, "database") from None
    if url.get_backend_name() not in ("postgresql", "postgres") or text.count("@") > 1:
        raise InputError(form, "database")
    return url.set(drivername="postgresql+psycopg")
