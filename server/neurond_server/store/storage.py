"""The interface for storing a store's files, and its implementation as a local folder."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from neurond.protocol.files import rename, replacing
from neurond_server.common.limits import MIB

TEMPORARY = "tmp"  # the prefix of a temporary file's name, which no blob's has

_ABANDONED_SECONDS = 3600


class Storage(Protocol):
    """Holds blobs, and small notes about who owns them. Reading an absent blob raises FileNotFoundError."""

    grace_seconds: float  # for which a blob stays after the catalogue has dropped it

    @property
    def folder(self) -> Path:
        """A folder on the local disk, for temporary files."""

    def check(self) -> None:
        """Raise unless the files can be reached."""

    def put(self, name: str, path: Path) -> None:
        """Take over a synced temporary file as a blob."""

    def read(self, name: str) -> Iterator[bytes]:
        """A blob's content, never from a cache."""

    def path(self, name: str, *, cached: bool = True) -> Path:
        """A local file with a blob's content."""

    def sizes(self) -> dict[str, int]:
        """The size of every blob, by name."""

    def delete(self, names: Iterable[str]) -> None: ...

    def tidy(self, in_use: Collection[str]) -> None:
        """Delete the temporary files that a crash left, and cached copies of blobs that are not in use."""

    def note_names(self) -> list[str]: ...

    def read_note(self, name: str) -> str | None: ...

    def write_note(self, name: str, text: str | None) -> None:
        """None deletes the note."""


class Folder:
    """Blobs in `folder`, and notes in a folder beside it."""

    grace_seconds = 0.0

    def __init__(self, folder: Path) -> None:
        self._folder, self._notes = folder, folder.with_name("owners")
        make_private(self.folder)

    @property
    def folder(self) -> Path:
        """Made on each use, since it may be removed while a server runs."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder

    def check(self) -> None:
        self.folder.stat()

    def put(self, name: str, path: Path) -> None:
        rename(path, self.folder / name)

    def read(self, name: str) -> Iterator[bytes]:
        return chunks_of(self.folder / name)

    def path(self, name: str, *, cached: bool = True) -> Path:
        return self.folder / name

    def sizes(self) -> dict[str, int]:
        return {name: status.st_size for name, status in self.files() if not name.startswith(TEMPORARY)}

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def tidy(self, in_use: Collection[str]) -> None:
        old = time.time() - _ABANDONED_SECONDS
        self.delete(
            name for name, status in self.files() if name.startswith(TEMPORARY) and status.st_mtime < old
        )

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        for entry in list(os.scandir(self.folder)):
            with suppress(FileNotFoundError):
                if entry.is_file() and not entry.name.startswith("."):
                    yield entry.name, entry.stat()

    def note_names(self) -> list[str]:
        return [path.name for path in self._notes.glob("[!.]*")]

    def read_note(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self._notes / name).read_text(errors="replace")
        return None

    def write_note(self, name: str, text: str | None) -> None:
        if text is None:
            return (self._notes / name).unlink(missing_ok=True)
        self._notes.mkdir(mode=0o700, exist_ok=True)
        with replacing(self._notes / name, 0o600) as file:
            file.write(text.encode())
        return None


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, MIB), b"")


def make_private(path: Path) -> None:
    """Take away other accounts' access, where the file is there and this account may."""
    with suppress(FileNotFoundError, PermissionError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)
