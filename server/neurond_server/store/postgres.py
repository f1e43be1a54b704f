"""The catalogue on PostgreSQL, for any number of machines."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
import sqlalchemy as sql

from neurond_server.common.errors import Reason, ServiceError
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
_EXTENSIONS_TABLES = """SELECT relname FROM pg_class JOIN pg_depend ON objid = pg_class.oid
    WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND pg_table_is_visible(pg_class.oid)"""
_SEVERAL_HOSTS = re.compile(r"([\w+]+://(?:[^@]*@)?+)([^/?]*,[^/?]*)(.*)")


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__(_parse(url), pool_size=4, max_overflow=6, pool_timeout=_ANSWER_SECONDS)
        sql.event.listen(self._engine, "do_connect", _connect)
        sql.event.listen(self._engine, "checkin", _drop_if_read_only)
        self._outage = Outage(lambda: self._run("SELECT 1"))
        migrate(self)

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction(_READ)

    def write(self) -> AbstractContextManager[Session]:
        return self._transaction(_WRITE)

    def location(self, session: Session) -> str:
        return str(session.connection.exec_driver_sql(_LOCATION).scalar_one())

    def table_names(self, connection: sql.Connection) -> set[str]:
        """The database's tables, except those of extensions such as PostGIS, which some hosts always add."""
        return super().table_names(connection) - set(connection.exec_driver_sql(_EXTENSIONS_TABLES).scalars())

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
            if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
                self._engine.dispose()  # after a failover, only new connections lead to the new primary
            message = f"the database cannot be used: {' '.join(str(cause).splitlines()[0].split())}"
            if error.connection_invalidated or not getattr(cause, "sqlstate", None):
                raise self._outage.begin(message) from error
            raise ServiceError(Reason.UNAVAILABLE, message) from error


class _Connection(psycopg.Connection[Any]):
    """A connection that times out on a silent server. TCP does not, while a proxy accepts the packets."""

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


def _drop_if_read_only(connection: _Connection | None, entry: sql.pool.ConnectionPoolEntry) -> None:
    """Discard a read-only connection, which would keep refusing writes after a failover."""
    settings = ("in_hot_standby", "default_transaction_read_only")
    if connection and not connection.closed and "on" in map(connection.info.parameter_status, settings):
        entry.invalidate()


def _parse(text: str) -> sql.URL:
    """Parse the database's URL. Errors never quote it, since it may hold a password."""
    form = "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ in the password as %40"
    try:
        if several := _SEVERAL_HOSTS.fullmatch(text):
            url = _with_hosts(sql.make_url(several[1] + several[3]), several[2].split(","))
        else:
            url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        raise InputError(form, "database") from None
    if url.get_backend_name() not in ("postgresql", "postgres") or text.count("@") > 1:
        raise InputError(form, "database")
    return url.set(drivername="postgresql+psycopg")


def _with_hosts(url: sql.URL, addresses: list[str]) -> sql.URL:
    """SQLAlchemy takes libpq's list of hosts only as parameters. The one that accepts writes is used."""
    parsed = [sql.make_url(f"postgresql://{address}") for address in addresses]
    hosts = ",".join(each.host or "" for each in parsed)
    ports = ",".join(str(each.port or "") for each in parsed)
    return url.set(query={"target_session_attrs": "read-write", **url.query, "host": hosts, "port": ports})
