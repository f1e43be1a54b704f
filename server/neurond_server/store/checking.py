"""Verifying a whole store."""

from collections.abc import Iterator

from neurond.v1.resources_pb2 import Damage, StoreCheck
from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.store.store import Store

_MOST_NAMED = 1000


def check_store(store: Store, *, reclaim: bool) -> Iterator[StoreCheck]:
    """Findings that add up to the whole: the catalogue's, each blob's, and last the unused files.

    To `reclaim` is to delete those files, which only another catalogue could need.
    """
    problems = store.database.problems()
    yield StoreCheck(damaged=[Damage(subject="the catalogue", message=problem) for problem in problems])
    with store.read() as catalogue:
        in_use = catalogue.blobs()
    for name in sorted(in_use):
        try:
            yield StoreCheck(files=1, size_bytes=store.blobs.verify(name))
        except DamagedError as error:
            yield StoreCheck(files=1, damaged=[Damage(subject=error.subject, message=str(error), file=name)])
        except GoneError:
            continue

    present = store.blobs.storage.sizes()  # first, since a blob is on record before it is stored
    with store.database.read() as session:
        known = session.known_blobs()
    unused = sorted(present.keys() - known)
    if reclaim:
        if problems:
            raise DamagedError(f"{problems[0]}. Nothing has been reclaimed")
        store.blobs.ownership.disown_copies()
        store.blobs.storage.delete(unused)
        store.blobs.sweep()
    yield StoreCheck(
        unused_files=len(unused),
        unused_bytes=sum(map(present.__getitem__, unused)),
        unused=unused[:_MOST_NAMED],
    )
