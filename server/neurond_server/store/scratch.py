"""Temporary files, for data on its way into the store or through a call."""

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, ClassVar

from neurond.protocol.files import sync
from neurond_server.common.errors import is_disk_full
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.store.storage import TEMPORARY, chunks_of


@contextmanager
def staged(folder: Path, chunks: Iterable[bytes]) -> Iterator[Path]:
    """A synced file that holds the chunks. It is deleted afterwards, unless it has been moved."""
    descriptor, name = tempfile.mkstemp(prefix=TEMPORARY, dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            sync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


class ScratchFile:
    """A file for the length of a call. When the disk is full it moves to memory, so that callers get answers.

    All of a process's scratch files together take at most `cache_mib` of memory.
    """

    _lock = threading.Lock()
    _bytes_in_memory: ClassVar[int] = 0

    def __init__(self, folder: Path) -> None:
        self._folder, self._counted = folder, 0
        self._file: IO[bytes] | None = None
        self._disk_error: OSError | None = None  # set once the file is in memory

    def close(self) -> None:
        if self._file:
            self._file.close()
        with self._lock:
            ScratchFile._bytes_in_memory -= self._counted

    @property
    def path(self) -> Path:
        assert self._file, "nothing has been written"
        return Path(f"/proc/self/fd/{self._file.fileno()}" if self._disk_error else self._file.name)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest or not self._file:
            try:
                self._file = self._file or tempfile.NamedTemporaryFile(  # noqa: SIM115
                    buffering=0, prefix=TEMPORARY, dir=self._folder
                )
                self._count(len(rest))
                rest = rest[self._file.write(rest) :]
            except OSError as error:
                if self._disk_error or not (is_disk_full(error) and hasattr(os, "memfd_create")):
                    raise
                self._move_to_memory(error)

    def _move_to_memory(self, error: OSError) -> None:
        on_disk, written = self._file, chunks_of(self.path) if self._file else ()
        self._file, self._disk_error = os.fdopen(os.memfd_create("neurond"), "wb", buffering=0), error
        try:
            for chunk in written:
                self.write(chunk)
        finally:
            if on_disk:
                on_disk.close()

    def _count(self, size: int) -> None:
        if self._disk_error:
            with self._lock:
                if ScratchFile._bytes_in_memory + size > LIMITS.cache_mib * MIB:
                    raise self._disk_error
                ScratchFile._bytes_in_memory += size
            self._counted += size
