"""A store's files in an S3-compatible bucket, read through a cache on the local disk."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from neurond_server.common.limits import MIB
from neurond_server.store.s3 import S3
from neurond_server.store.scratch import staged
from neurond_server.store.storage import Folder
from nn_core.errors import InputError

_MARK = "neurond-store"  # shows that a catalogue's blobs are here, even while it has none
_NOTES = "owners/"
_IN_USE_SECONDS = 3600  # whoever asked for a path may open it again and again


class Bucket:
    """Each store keeps to a folder named by its `identity`, so none can touch another's blobs."""

    grace_seconds = 3600.0  # time for a running clone of the database to claim what it needs

    def __init__(self, url: str, identity: str, cache: Path, cache_mib: int) -> None:
        self._cache = Folder(cache)
        self._room = cache_mib * MIB
        self._objects = S3(url, identity)

    @property
    def folder(self) -> Path:
        return self._cache.folder

    def mark(self) -> None:
        try:
            self._objects.write(_MARK, b"")
        except FileNotFoundError:
            raise InputError("there is no such bucket; create it first", "blobs") from None

    def check(self) -> None:
        try:
            list(self._objects.download(_MARK))
        except FileNotFoundError:
            problem = "this database's blobs are not there; give the bucket and prefix that it began with"
            raise InputError(problem, "blobs") from None

    def put(self, name: str, path: Path) -> None:
        self._objects.upload(name, path)
        self._cache.put(name, path)
        self._trim()

    def read(self, name: str) -> Iterator[bytes]:
        return self._objects.download(name)

    def path(self, name: str, *, cached: bool = True) -> Path:
        path = self._cache.path(name)
        if cached:
            with suppress(FileNotFoundError):
                os.utime(path)
                return path
        with staged(self.folder, self.read(name)) as fetched:
            self._cache.put(name, fetched)
        self._trim()
        return path

    def sizes(self) -> dict[str, int]:
        return {
            name: size for name, size in self._objects.names().items() if "/" not in name and name != _MARK
        }

    def delete(self, names: Iterable[str]) -> None:
        self._cache.delete(names := list(names))
        self._objects.delete(names)

    def tidy(self, in_use: Collection[str]) -> None:
        old = time.time() - _IN_USE_SECONDS
        self._cache.delete(
            n for n, status in self._cache.files() if n not in in_use and status.st_mtime < old
        )
        self._trim()

    def note_names(self) -> list[str]:
        return [name.removeprefix(_NOTES) for name in self._objects.names(_NOTES)]

    def read_note(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return b"".join(self._objects.download(_NOTES + name)).decode(errors="replace")
        return None

    def write_note(self, name: str, text: str | None) -> None:
        if text is None:
            self._objects.delete([_NOTES + name])
        else:
            self._objects.write(_NOTES + name, text.encode())

    def _trim(self) -> None:
        """Drop from the cache what was used longest ago."""
        room = self._room
        for name, status in sorted(self._cache.files(), key=lambda file: -file[1].st_mtime):
            room -= status.st_size
            if room < 0 and status.st_mtime < time.time() - _IN_USE_SECONDS:
                self._cache.delete([name])
