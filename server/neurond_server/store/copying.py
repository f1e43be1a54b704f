"""Copying a snapshot into an empty store.

Blobs go first, and then every row in one transaction, so the copy appears whole or not at all.
"""

import hashlib
from contextlib import closing, suppress
from pathlib import Path

from neurond.v1.resources_pb2 import StoreContents
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.store.blobs import Digest
from neurond_server.store.snapshot import CONTENT, DeletionHold, Snapshot, batches, copy_rows, snapshot_of
from neurond_server.store.store import CATALOGUE, Shared, Store
from neurond_server.store.tokens import Tokens
from neurond_server.store.transaction import Session
from nn_core.errors import InputError


def share(home: Path, shared: Shared) -> dict[str, int]:
    """Copy the local store into a shared one, and return what was copied."""
    if not (home / CATALOGUE).exists():
        raise InputError(f"there is no store in {home}", "home")
    with (
        closing(Store(home)) as local,
        closing(Store(home, shared)) as target,
        snapshot_of(local) as snapshot,
    ):
        uploaded = copy_into(target, snapshot)
        return snapshot.counts() | {"blobs": len(snapshot.blobs()), "uploaded": uploaded}


def contents_of(snapshot: Snapshot) -> StoreContents:
    with snapshot.catalogue.read() as session:
        tokens = Tokens(session).valid_names()
    return StoreContents(**snapshot.counts(), left_out=snapshot.left_out, tokens=tokens)


def copy_into(store: Store, snapshot: Snapshot) -> int:
    """Returns how many blobs were written. An earlier, interrupted copy may have left the others."""
    store.check()
    with snapshot.catalogue.read() as source:
        wanted = _digest_of_rows(source)
    with store.database.read() as target:
        _holds(target, wanted)
    written = 0
    with closing(DeletionHold(store)) as hold:  # this store may once have dropped blobs of the same names
        for name, digest in snapshot.blobs().items():
            hold.renew()
            with snapshot.copying(name):
                written += _copy_blob(store, snapshot, name, digest)
    with snapshot.catalogue.read() as source, store.database.write() as target:
        if not _holds(target, wanted := _digest_of_rows(source)):
            copy_rows(source, target, CONTENT)
            if _digest_of_rows(target) != wanted:
                raise ServiceError(Reason.INTERNAL, "the database garbled rows, so none were kept")
        target.adopted_blobs += source.referenced_blobs()
        store.blobs.settle(target)
    return written


def _copy_blob(store: Store, snapshot: Snapshot, name: str, digest: Digest | None) -> bool:
    """Write a blob unless it is there already, and read it back."""
    with suppress(FileNotFoundError):
        if digest and Digest.of(store.blobs.storage.read(name)) == digest:
            with store.database.write() as session:
                store.blobs.expect(session, name, digest)
            return False
    store.blobs.write(name, snapshot.read(name))
    if Digest.of(store.blobs.storage.read(name)) != digest:
        raise ServiceError(Reason.UNAVAILABLE, f"the store garbled the file {name}; copy again")
    return True


def _holds(target: Session, wanted: int) -> bool:
    """Whether the copy is there already. Otherwise the target must be empty."""
    if (found := _digest_of_rows(target)) not in (0, wanted):
        raise ServiceError(
            Reason.NOT_READY,
            "the store holds something other than this copy; use an empty NEUROND_HOME or database",
        )
    return found == wanted != 0


def _digest_of_rows(session: Session) -> int:
    """The same in whatever order the rows come; 0 if there are none."""
    rows = (row for table in CONTENT for batch in batches(session, table) for row in batch)
    return sum(int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest()) for row in rows)
