"""Compiled kernels on the disk.

Loading one runs it, so only intact files that no other account could have written are loaded. Numba's own
cache checks neither, and fails on a full disk. Here any trouble only means compiling again.
"""

import hashlib
import os
import pickle
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _folder_name() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    processor = cpu_target.target_context.codegen().magic_tuple()
    target = repr((numba.__version__, sys.implementation.cache_tag, processor, os.geteuid()))
    return "kernels-" + hashlib.sha256(sources + target.encode()).hexdigest()[:16]


_FOLDER_NAME = _folder_name()  # now, while the files on the disk are the ones being imported


class KernelCache(NullCache):  # type: ignore[misc]
    """One function's machine code. Each signature has a file: a SHA-256 checksum, and then a pickle."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its libraries, SciPy among them. Kernels that never allocate need none.
        pickled = _read(self._file_name(signature))
        return CompileResult._rebuild(context, *pickle.loads(pickled)) if pickled else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "addresses would not hold in another process"
        _write(self._file_name(signature), serialize.dumps(compiled._reduce()))

    def _file_name(self, signature: Any) -> str:
        return f"{self._name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}.nbc"


def holds(name: str) -> bool:
    """Whether the function of this name has intact machine code in the cache."""
    folder = _folder()
    return folder is not None and any(_read(path.name) for path in folder.glob(f"{name}-*.nbc"))


def _usual_root() -> str:
    return os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("neurond")


@cache
def _folder() -> Path | None:
    """A private folder. An account with no writable home gets one among the temporary files."""
    for root in (_usual_root, tempfile.gettempdir):
        with suppress(OSError, RuntimeError):  # the second is for an account with no home at all
            folder = Path(root(), _FOLDER_NAME).absolute()
            if folder.exists() and not _is_private(folder.lstat()):
                shutil.rmtree(folder)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return folder
    return None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read(name: str) -> bytes | None:
    """The folder and the file are judged once open, so that neither can be swapped in between."""
    if folder := _folder():
        with suppress(OSError):
            opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if not _is_private(os.fstat(opened)):
                    return None
                with open(name, "rb", opener=partial(os.open, dir_fd=opened)) as file:
                    checksum, pickled = file.read(_CHECKSUM_BYTES), file.read()
                    if _is_private(os.fstat(file.fileno())) and hashlib.sha256(pickled).digest() == checksum:
                        return pickled
            finally:
                os.close(opened)
    return None


def _write(name: str, pickled: bytes) -> None:
    if folder := _folder():
        with suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, name)
            draft.touch(mode=0o600)
            draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            draft.replace(folder / name)
