"""Writing a file so that a crash or a full disk leaves the old content or the new, never a part.

The client has the same in `neurond.protocol.files`, since neither package may import the other.
"""

import fcntl
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


def write_durably(path: Path, content: bytes) -> None:
    """Return once the file would survive a power cut. An earlier file's permissions are kept."""
    path = path.resolve()
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(PermissionError):  # a folder may be open to writing and not to reading
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
        with suppress(OSError):  # which network file systems refuse
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
