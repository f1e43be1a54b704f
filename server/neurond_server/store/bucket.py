"""Blobs in an S3-compatible bucket, read through a cache on the local disk."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from neurond_server.limits import MIB
from neurond_server.logs import tolerating
from neurond_server.store.blobs import Folder
from neurond_server.store.s3 import S3
from nn_core.errors import InputError

_MARK = "neurond-store"  # shows that a catalogue's blobs are here, even while it has none
_IN_USE_SECONDS = 3600  # whoever asked for a path may open it again and again


class Bucket:
    """Each store keeps to a folder named by its `identity`, so none can touch another's blobs."""

    def __init__(self, url: str, identity: str, cache: Path, cache_mib: int) -> None:
        self.folder, self._cache = cache, Folder(cache)
        self._room = cache_mib * MIB
        self._objects = S3(url, identity)

    def mark(self) -> None:
        try:
            self._objects.write(_MARK, b"")
        except FileNotFoundError:
            raise InputError("there is no such bucket; create it first", "blobs") from None

    def check(self) -> None:
        if not self._is_marked():
            problem = "this database's blobs are not there; give the bucket and prefix that it began with"
            raise InputError(problem, "blobs")

    def path(self, name: str) -> Path:
        path = self._cache.path(name)
        try:
            os.utime(path)
        except FileNotFoundError:
            (self.folder / self._cache.put(self.download(name))).replace(path)
            self._trim()
        return path

    def put(self, chunks: Iterable[bytes]) -> str:
        self._objects.check()
        name = self._cache.put(chunks)
        try:
            self.upload(name, self.folder / name)
        except BaseException:
            self._cache.delete([name])
            raise
        self._trim()
        return name

    def upload(self, name: str, path: Path) -> None:
        self._objects.upload(name, path)

    def download(self, name: str) -> Iterator[bytes]:
        return self._objects.download(name)

    def delete(self, names: Iterable[str]) -> None:
        if names := list(names):
            self._cache.delete(names)
            with tolerating("could not delete blobs, which will be swept up later"):
                self._objects.delete(names)

    def sweep(self, referenced: Collection[str], grace: float) -> None:
        self._cache.sweep(referenced, grace)
        self._trim()
        self.delete(name for name, age in self.ages().items() if age > grace and name not in referenced)

    def ages(self) -> dict[str, float]:
        """Every blob in the bucket, with the seconds since it was written."""
        return {name: age for name, age in self._objects.ages().items() if name != _MARK}

    def _trim(self) -> None:
        """Drop from the cache what was used longest ago."""
        room, entries = self._room, []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
        for used, size, name in sorted(entries, reverse=True):
            room -= size
            if room < 0 and used < time.time() - _IN_USE_SECONDS:
                self._cache.delete([name])

    def _is_marked(self) -> bool:
        try:
            list(self._objects.download(_MARK))
        except FileNotFoundError:
            return False
        return True
