"""Room on the disk that is set aside, so that a store on a full disk can still be opened and emptied."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neurond_server.common.limits import MIB

_MOST_BYTES = 4 * MIB


def _size(folder: Path) -> int:
    return min(_MOST_BYTES, shutil.disk_usage(folder).total // 16)


def is_nearly_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _size(folder)


@contextmanager
def using_reserve(home: Path) -> Iterator[None]:
    """If the disk is full, free the reserved space during the block, and reserve what is left afterwards."""
    path = home / "reserve"
    if is_nearly_full(home):
        path.unlink(missing_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            path.touch(0o600)
            if (lacking := _size(home) - path.stat().st_size) > 0:
                with path.open("ab", buffering=0) as file:
                    file.write(os.urandom(lacking))  # a file system might compress zeros away
