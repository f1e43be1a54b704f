"""Telling whether a write-ahead log belongs to the SQLite file beside it, which SQLite does not check.

Each commit leaves a random mark in the database's header, beside the mark that it replaces. So a log names
every state that its own file can be in. The layouts are those of sqlite.org/fileformat.html.
"""

import secrets
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sql

_LOG_HEADER = struct.Struct(">8xI4x8s8x")  # the page size and the salts
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # the page number and the salts
_MARKS = struct.Struct(">60xI4xI")  # user_version and application_id, in page 1


def mark_commit(connection: sql.Connection) -> bool:
    """Give a write transaction its mark. Returns whether it is the catalogue's first."""
    previous = connection.exec_driver_sql("PRAGMA user_version").scalar()
    connection.exec_driver_sql(f"PRAGMA application_id = {previous}")
    connection.exec_driver_sql(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")
    return not previous


def has_foreign_log(path: Path) -> bool:
    marks = _marks_in(path.with_name(path.name + "-wal"))
    # A crash in a checkpoint can leave the file unreadable without its log.
    own = _mark_of(path, "immutable=1") if marks else None
    # A crash in a commit can leave a torn frame, which SQLite ignores.
    return own is not None and own not in marks and own != _mark_of(path, "mode=ro")


def _marks_in(log: Path) -> set[int]:
    marks: set[int] = set()
    with suppress(FileNotFoundError, struct.error), log.open("rb") as file:
        page_size, salts = _LOG_HEADER.unpack(file.read(_LOG_HEADER.size))
        while frame := file.read(_FRAME_HEADER.size + min(page_size, 1 << 16)):
            if _FRAME_HEADER.unpack_from(frame) == (1, salts):  # other salts are from before a reset
                marks.update(_MARKS.unpack_from(frame, _FRAME_HEADER.size))
    return marks


def _mark_of(path: Path, access: str) -> int | None:
    """Read through SQLite, since closing a descriptor of our own would drop this process's locks."""
    uri = f"{path.absolute().as_uri()}?{access}"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])
    return None
