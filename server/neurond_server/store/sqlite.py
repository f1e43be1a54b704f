"""The catalogue as a file, for the processes of one machine; and as a copy in memory."""

import errno
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock, Timeout

from neurond_server.common.errors import DamagedError, Reason, ServiceError
from neurond_server.store.database import Database, migrate
from neurond_server.store.reserve import is_nearly_full, using_reserve
from neurond_server.store.storage import make_private
from neurond_server.store.transaction import Session
from neurond_server.store.wal import has_foreign_log, mark_commit

_WAIT_SECONDS = 30
_PAGE_BYTES = 4096
_READERS_SECONDS = 0.25  # for which emptying the log waits for them, while writers wait for it
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Sqlite(Database):
    def __init__(self, path: Path, *, new: bool) -> None:
        """Only a `new` catalogue may be absent or empty."""
        self._path = path
        # In this mode SQLite never makes a new, empty file in place of one that has gone.
        url = sql.URL.create("sqlite", database=path.absolute().as_uri(), query={"mode": "rw", "uri": "true"})
        super().__init__(url, connect_args={"timeout": _WAIT_SECONDS}, max_overflow=-1)
        sql.event.listen(self._engine, "connect", _configure)
        self._lock = FileLock(path.with_suffix(".lock"), _WAIT_SECONDS, mode=0o600)
        # The lock is for turning on the write-ahead log, which waits for nobody.
        with using_reserve(path.parent), self._turn():
            if new and not path.exists():
                path.touch(0o600)  # SQLite gives its other files the same permissions
            for suffix in ("", "-wal", "-shm"):
                make_private(path.with_name(path.name + suffix))
            self._inode, self._filled = path.stat().st_ino if path.exists() else None, not new
            self._check_in_place()
            if has_foreign_log(path):
                raise DamagedError(
                    f"{path}-wal holds the last writes of another copy of the catalogue, and would corrupt "
                    f"this one. Nothing has been changed. Put that copy back; or to use this one, move "
                    f"{path.name}-wal and {path.name}-shm aside, and keep them with that copy"
                )
            migrate(self)

    @staticmethod
    def is_blank(path: Path) -> bool:
        """Whether the file is absent or has no room for a table. Opening such a one would wipe its log."""
        log = path.with_name(path.name + "-wal")
        size, log_size = (each.stat().st_size if each.exists() else 0 for each in (path, log))
        return size == 0 or size + log_size <= _PAGE_BYTES

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._turn():
            with self._transaction("BEGIN IMMEDIATE") as session:
                driver: Any = session.connection.connection.driver_connection
                changes = driver.total_changes
                yield session
                is_first = driver.total_changes != changes and mark_commit(session.connection)
            if is_first:  # until then, the log would pass for that of any unmarked copy
                with suppress(sql.exc.DatabaseError), self._engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def erase_deleted(self) -> None:
        """Empty the write-ahead log. A long read prevents that, and on a full disk the log keeps its room."""
        if is_nearly_full(self._path.parent):
            return
        with self._turn(), self._engine.connect() as connection:
            self._check_in_place()
            connection.detach()  # so that no transaction inherits the short wait
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _READERS_SECONDS:.0f}")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def problems(self) -> list[str]:
        with self.read() as session:
            findings = session.connection.exec_driver_sql("PRAGMA integrity_check(3)").scalars()
            return [str(self._damaged(each)) for each in findings if each != "ok"]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """SQLite up to 3.51.2 can lose a commit that resets the log while another connection checkpoints it.

        Its own lock does not cover the checkpoint that follows a commit. This one does.
        """
        try:
            turn = self._lock.acquire(poll_interval=0.002)
        except Timeout:
            raise ServiceError(Reason.UNAVAILABLE, "another writer held the store; try again") from None
        with turn:
            yield

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        self._check_in_place()
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield Session(connection, time.time)
        except sql.exc.DatabaseError as error:
            if isinstance(error, sql.exc.IntegrityError | sql.exc.ProgrammingError):
                raise
            code = getattr(error.orig, "sqlite_errorname", "").removeprefix("SQLITE_").partition("_")[0]
            if code == "FULL" or (code in ("IOERR", "CANTOPEN") and is_nearly_full(self._path.parent)):
                raise OSError(errno.ENOSPC, "the store's disk is full; free some space") from error
            if code in ("CORRUPT", "NOTADB"):
                raise self._damaged(str(error.orig)) from error
            raise ServiceError(Reason.UNAVAILABLE, f"the store cannot be used: {error.orig}") from error

    def _check_in_place(self) -> None:
        """An open connection would go on writing to a file that nobody will open again."""
        with suppress(FileNotFoundError):
            if (status := self._path.stat()).st_ino == self._inode and (status.st_size or not self._filled):
                self._filled = bool(status.st_size)
                return
        raise DamagedError(
            f"{self._path} was moved, emptied or replaced while in use; put it back, or restart the server"
        )

    def _damaged(self, finding: str) -> DamagedError:
        return DamagedError(
            f"{self._path} is damaged ({' '.join(finding.split())[:200]}). In a new NEUROND_HOME, "
            f"`neurond restore` a backup, or `neurond load` the models in {self._path.with_name('blobs')}"
        )


class InMemory(Database):
    """A catalogue for one caller: empty, or from the bytes of an SQLite file."""

    def __init__(self, content: bytes = b"") -> None:
        options = {"poolclass": sql.StaticPool, "connect_args": {"check_same_thread": False}}
        super().__init__(sql.URL.create("sqlite"), **options)
        if content:
            self._driver().deserialize(content)
        migrate(self)

    def read(self) -> AbstractContextManager[Session]:
        return self.write()

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._engine.begin() as connection:
            yield Session(connection, time.time)

    def content(self) -> bytes:
        return bytes(self._driver().serialize())

    def _driver(self) -> Any:
        with self._engine.connect() as connection:
            return connection.connection.driver_connection


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions late, or not at all
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
