"""Writing files so that a crash or a full disk leaves the old content or the new, never a part."""

import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from neurond.errors import invalid


def sync(descriptor: int) -> None:
    """Return once a file's content would survive a power cut."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        import fcntl

        with suppress(OSError):  # which network file systems refuse
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def rename(source: Path, target: Path) -> None:
    """Move a file over another in the same folder, so that the move survives a power cut."""
    source.replace(target)
    with suppress(PermissionError):  # a folder may be open to writing and not to reading
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            sync(folder)
        finally:
            os.close(folder)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file, which takes the place and the permissions of `path` if the block ends without an error."""
    path = path.resolve()
    partial = path.parent / f".{path.name[:50]}.{uuid.uuid4().hex[:8]}"
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError, PermissionError):
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
            file.flush()
            sync(file.fileno())
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def output_file(path: str | os.PathLike[str], mode: int = 0o666) -> Iterator[IO[bytes]]:
    """`replacing` for a path that a user named. A pipe or a device is written as it is."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise invalid("path", f"cannot write {path}, which is not a file; name one")
        if _belongs_to_a_store(path.resolve()):
            raise invalid("path", f"cannot write {path}, which is part of a store; name another file")
        with path.open("ab") if is_stream(path) else replacing(path, mode) as file:
            yield file
    except OSError as error:
        raise invalid("path", f"cannot write {path}: {error.strerror}") from None


def _belongs_to_a_store(path: Path) -> bool:
    is_blob = path.parent.name == "blobs" and path.parent.with_name("catalogue.sqlite").exists()
    return is_blob or path.name.startswith("catalogue.sqlite")


def is_stream(path: Path) -> bool:
    # /dev/stdout and its like lead to a regular file when redirected, which is not ours to replace.
    return (os.path.exists(path) and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd"))  # noqa: PTH110
