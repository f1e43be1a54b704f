"""Immutable files. Each is safely stored before the catalogue refers to it."""

import os
import time
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Protocol


class Blobs(Protocol):
    folder: Path  # on the local disk. Temporary files may go in it, and are swept up after a crash

    def check(self) -> None:
        """Raise unless the blobs can be reached."""

    def path(self, name: str) -> Path:
        """A local file with the blob's content. Fetching it can be slow, so never ask in a transaction."""

    def put(self, chunks: Iterable[bytes]) -> str:
        """Write a blob and return its name. No two blobs share one, so deleting is always safe."""

    def delete(self, names: Iterable[str]) -> None: ...

    def sweep(self, referenced: Collection[str], grace: float) -> None:
        """Delete what a crash left behind. A young blob may be about to be referred to."""


class Folder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def check(self) -> None:
        self.folder.stat()

    def path(self, name: str) -> Path:
        return self.folder / name

    def put(self, chunks: Iterable[bytes]) -> str:
        name = uuid.uuid4().hex
        try:
            with self.path(name).open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            os.utime(self.path(name))  # fails if the upload stalled for so long that it was swept away
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except BaseException:
            self.delete([name])
            raise
        return name

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def sweep(self, referenced: Collection[str], grace: float) -> None:
        for entry in os.scandir(self.folder):
            try:
                if entry.name not in referenced and entry.stat().st_mtime < time.time() - grace:
                    self.delete([entry.name])
            except FileNotFoundError:
                continue
