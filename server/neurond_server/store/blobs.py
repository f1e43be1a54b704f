"""Blobs: the immutable files that hold a store's models, datasets and checkpoints.

The catalogue records each blob's size and checksum before the blob is stored, and both are verified whenever
it is read. A blob is deleted only on the strength of its record, never for the lack of one.
"""

import errno
import hashlib
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.common.logs import tolerating
from neurond_server.common.times import DAY
from neurond_server.store import schema
from neurond_server.store.database import Database
from neurond_server.store.holders import holder_of
from neurond_server.store.ownership import Ownership
from neurond_server.store.scratch import staged
from neurond_server.store.storage import Storage, chunks_of
from neurond_server.store.transaction import Session

_ADOPTION_SECONDS = DAY  # for a row to refer to a new blob, after which its writer is taken for dead

_records = schema.blobs


class Digest(NamedTuple):
    size: int
    checksum: str  # SHA-256, in hexadecimal

    @classmethod
    def of(cls, chunks: Iterable[bytes]) -> Self:
        digester = Digester(chunks)
        for _ in digester:
            pass
        return cls(*digester.digest)

    def mismatch(self, found: "Digest") -> str:
        """How some content differs from this, as the end of a sentence about it; empty if it does not."""
        if found.size != self.size:
            return f"has {found.size:,} bytes instead of {self.size:,}"
        return "" if found.checksum == self.checksum else "does not match its checksum"


class Digester:
    """Passes chunks through, and computes their size and checksum on the way."""

    def __init__(self, chunks: Iterable[bytes], sha256: "hashlib._Hash | None" = None) -> None:
        self._chunks, self._size, self._hash = chunks, 0, sha256 or hashlib.sha256()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self._size += len(chunk)
            self._hash.update(chunk)
            yield chunk

    @property
    def digest(self) -> Digest:
        return Digest(self._size, self._hash.hexdigest())


class Blobs:
    """Reading a blob raises DamagedError unless it is whole, and GoneError if it has just been deleted.

    Every method may be slow, so none is for use within a transaction unless it takes the session.
    """

    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self.storage = database, storage
        self.ownership = Ownership(database, storage)

    @property
    def folder(self) -> Path:
        """A folder on the local disk, for temporary files."""
        return self.storage.folder

    def put(self, chunks: Iterable[bytes], label: str, sha256: "hashlib._Hash | None" = None) -> str:
        """Store a new blob, and return its name. `label` begins the name, to help whoever must find it.

        A caller that needs the content's hash passes a new `sha256`, in which the checksum is then computed.
        """
        self.write(name := f"{label}-{uuid.uuid4().hex}", chunks, sha256)
        return name

    def write(self, name: str, chunks: Iterable[bytes], sha256: "hashlib._Hash | None" = None) -> None:
        """Store a blob that no row refers to yet."""
        self.ownership.stamp()
        digester = Digester(chunks, sha256)
        with staged(self.folder, digester) as path:
            with self._database.write() as session:
                self.expect(session, name, digester.digest)
            self.storage.put(name, path)

    def path(self, name: str) -> Path:
        """A local file with the blob's content."""
        expected = self.digest(name)
        with self._reading(name):
            if not expected.mismatch(Digest.of(chunks_of(path := self.storage.path(name)))):
                return path
            path = self.storage.path(name, cached=False)  # the damage may be to a cached copy alone
            self._compare(name, expected, Digest.of(chunks_of(path)))
        return path

    def read(self, name: str) -> Iterator[bytes]:
        """The content as it is stored, whatever a cache holds. Damage shows only after the last chunk."""
        expected = self.digest(name)
        with self._reading(name):
            yield from (digester := Digester(self.storage.read(name)))
        self._compare(name, expected, digester.digest)

    def verify(self, name: str) -> int:
        """Read a blob through, and return its size."""
        return sum(map(len, self.read(name)))

    def digest(self, name: str) -> Digest:
        with self._database.read() as session:
            record = session.one(_records, name=name)
        return Digest(record.size, record.checksum) if record and record.checksum else self._record(name)

    def record_all(self) -> None:
        """Give a record to each intact blob that was stored before the catalogue kept any."""
        with self._database.read() as session:
            unrecorded = session.referenced_blobs() - set(session.column(_records.c.name))
        for name in unrecorded:
            with suppress(DamagedError, GoneError):
                self._record(name)

    def expect(self, session: Session, name: str, digest: Digest) -> None:
        """Record a blob that a row is about to refer to."""
        session.delete(_records, _records.c.name == name)
        session.insert(_records, name=name, **digest._asdict(), free_at=session.now() + _ADOPTION_SECONDS)

    def settle(self, session: Session) -> list[str]:
        """Record which blobs a transaction has adopted and dropped. Returns those to delete after it."""
        for name in session.adopted_blobs:
            session.update(_records, _records.c.name == name, free_at=None)
        if not session.dropped_blobs:
            return []
        free_at = session.now() + self.storage.grace_seconds
        for name in session.dropped_blobs:
            if not session.update(_records, _records.c.name == name, free_at=free_at):
                session.insert(_records, name=name, size=0, checksum="", free_at=free_at)
        return [] if self.storage.grace_seconds or _backing_up(session) else session.dropped_blobs

    def delete(self, names: Collection[str]) -> None:
        """Delete blobs that this catalogue has dropped, unless a copy of it has claimed them."""
        if names:
            self.storage.delete(set(names) - self.ownership.claimed())

    def discard(self, name: str) -> None:
        """Delete a new blob that no row came to refer to."""
        with tolerating("could not delete a blob, which will be swept up later"):
            self.storage.delete([name])

    def sweep(self) -> None:
        """Delete the blobs that are due for deletion, and their records."""
        with self._database.read() as session:
            in_use, is_due = session.referenced_blobs(), _records.c.free_at <= session.now()
            due = set() if _backing_up(session) else set(session.column(_records.c.name, is_due)) - in_use
        self.storage.tidy(in_use)
        self.delete(due)
        if due:
            with self._database.write() as session:
                for name in due:
                    session.delete(_records, _records.c.name == name, is_due)

    def _record(self, name: str) -> Digest:
        with self._database.read() as session:
            if not (holder := holder_of(session, name)):
                raise GoneError
        with self._reading(name):
            path = self.storage.path(name, cached=False)
            if not holder.vouches_for(path):
                raise self._damaged(name, "is not whole")
            digest = Digest.of(chunks_of(path))
        # The next reader will try again, so a full disk keeps nobody from an intact model.
        with tolerating("could not record a blob's checksum"), self._database.write() as session:
            if not session.one(_records, name=name):
                session.insert(_records, name=name, **digest._asdict(), free_at=None)
        return digest

    def _compare(self, name: str, expected: Digest, found: Digest) -> None:
        if problem := expected.mismatch(found):
            raise self._damaged(name, problem)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._damaged(name, "is missing") from None
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise self._damaged(name, "cannot be read from the disk") from None

    def _damaged(self, name: str, problem: str) -> DamagedError | GoneError:
        with self._database.read() as session:
            holder = holder_of(session, name)
        return holder.damaged(name, problem) if holder else GoneError()


def _backing_up(session: Session) -> bool:
    return bool(session.count(schema.backups, schema.backups.c.ends > session.now()))
