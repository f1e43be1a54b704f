"""A folder of immutable files. Each is on the disk before the catalogue refers to it."""

import os
import time
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def path(self, name: str) -> Path:
        return self.folder / name

    def put(self, chunks: Iterable[bytes]) -> str:
        """Write a blob and return its name. No two blobs share one, so deleting is always safe."""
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
        """Delete what a crash left behind. A young blob may be about to be referred to."""
        for entry in os.scandir(self.folder):
            try:
                if entry.name not in referenced and entry.stat().st_mtime < time.time() - grace:
                    self.delete([entry.name])
            except FileNotFoundError:
                continue
