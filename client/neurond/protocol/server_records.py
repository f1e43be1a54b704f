"""The files in a store's folder by which its running servers tell their owner their addresses and tokens.

A server holds a lock on its record, which the system frees however the process ends. A record without
that lock is stale: its port may be anyone's by now.
"""

import json
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FOLDER = "servers"


class ServerRecord:
    """One server's record, kept open so that `is_running` costs a single system call."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        fields = json.loads(path.read_bytes())
        self.address: str = fields["address"]
        self.http: str = fields.get("http", "")  # a URL with no path; empty if HTTP is off
        self.tokens: dict[str, str] = fields["tokens"]  # by role; empty if it asks for none
        self.is_in_this_network: bool = fields["network"] == _network_namespace()

    def is_running(self) -> bool:
        return not _try_lock(self._descriptor, exclusive=False)


def running_servers(home: Path) -> list[ServerRecord]:
    return [record for _, record in _records(home) if record.is_running()]


@contextmanager
def recorded(home: Path, address: str, tokens: dict[str, str], http: str = "") -> Iterator[None]:
    """Keep a record for the length of the block. The caller must hold the address for all that time."""
    (home / _FOLDER).mkdir(mode=0o700, exist_ok=True)
    for path, record in _records(home):
        if not record.is_running():
            path.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=home / _FOLDER, prefix="") as file:  # for its owner alone
        _try_lock(file.fileno(), exclusive=True)
        json.dump({"address": address, "http": http, "tokens": tokens, "network": _network_namespace()}, file)
        file.flush()
        yield


def _records(home: Path) -> Iterator[tuple[Path, ServerRecord]]:
    with suppress(OSError):  # no server has run here, or the store is another account's
        for path in sorted((home / _FOLDER).iterdir()):
            with suppress(OSError, ValueError, KeyError, TypeError):  # just removed, or not yet written
                yield path, ServerRecord(path)


def _try_lock(descriptor: int, *, exclusive: bool) -> bool:
    import fcntl  # Windows lacks it, and has only clients

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _network_namespace() -> str:
    """A container may share the store's folder, yet have a loopback of its own."""
    return Path("/proc/self/ns/net").resolve().name
