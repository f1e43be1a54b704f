"""The backup file: a tar archive of a local store's folder, which ends with a manifest."""

import hashlib
import json
import lzma
import re
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from neurond_server.common.errors import DamagedError, Reason, ServiceError
from neurond_server.common.limits import MIB
from neurond_server.store.blobs import Digester
from neurond_server.store.snapshot import Snapshot
from neurond_server.store.sqlite import InMemory
from neurond_server.store.store import BLOBS, CATALOGUE
from nn_core.errors import InputError

FORMAT_VERSION = 1

_MANIFEST = "neurond-backup.json"
_BLOB_NAME = re.compile(r"(?!tmp)[A-Za-z0-9][\w.-]{0,200}", re.ASCII)
_CATALOGUE_BYTES = 2047 * MIB  # the most that SQLite holds in memory


def write_backup(snapshot: Snapshot) -> Iterator[bytes]:
    """The file, a part at a time."""
    if not any(snapshot.counts().values()):  # a wrong home is an empty store, and would replace a good backup
        raise ServiceError(
            Reason.NOT_READY,
            "this store is empty, so there is nothing to back up; check NEUROND_HOME or --server",
        )
    for name, digest in snapshot.blobs().items():
        with snapshot.copying(name):
            yield from _member(f"{BLOBS}/{name}", digest.size if digest else 0, snapshot.read(name))
    catalogue = snapshot.catalogue.content()
    manifest = {"format_version": FORMAT_VERSION, "catalogue_sha256": hashlib.sha256(catalogue).hexdigest()}
    for name, data in {CATALOGUE: catalogue, _MANIFEST: json.dumps(manifest).encode()}.items():
        yield from _member(name, len(data), (data[start : start + MIB] for start in range(0, len(data), MIB)))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Always `size` bytes, even of a damaged blob, so that the archive stays readable past it."""
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.mtime = size, 0o600, int(time.time())
    yield header.tobuf()
    left, damage = size, None
    try:
        for chunk in chunks:
            yield chunk[:left]
            left -= min(len(chunk), left)
    except DamagedError as error:
        damage = error
    left += -size % tarfile.BLOCKSIZE
    yield from (bytes(min(MIB, left - done)) for done in range(0, left, MIB))
    if damage:
        raise damage


@contextmanager
def open_backup(path: Path) -> Iterator[Snapshot]:
    """Damage to any part of the file raises InputError."""
    with ExitStack() as stack:
        with _reading():
            archive = stack.enter_context(tarfile.open(path))
            members = {member.name: member for member in archive if member.isfile()}

        def chunks(name: str) -> Iterator[bytes]:
            with _reading():
                file = archive.extractfile(members[name])
                assert file
                yield from iter(partial(file.read, MIB), b"")

        def read(name: str) -> Iterator[bytes]:
            yield from (digester := Digester(chunks(f"{BLOBS}/{name}")))
            if digester.digest != digests[name]:
                raise _not_whole(f"its file {name} does not match its checksum")

        if not {_MANIFEST, CATALOGUE} <= members.keys() or members[CATALOGUE].size > _CATALOGUE_BYTES:
            raise _not_whole("it does not end with a catalogue and a manifest")
        content = _verified(next(chunks(_MANIFEST), b""), b"".join(chunks(CATALOGUE)))
        with closing(InMemory(content)) as catalogue:
            snapshot = Snapshot(catalogue, read)
            digests = snapshot.blobs()
            if not all(_BLOB_NAME.fullmatch(name) and f"{BLOBS}/{name}" in members for name in digests):
                raise _not_whole("it lacks files that its catalogue lists")
            yield snapshot


def _verified(manifest: bytes, catalogue: bytes) -> bytes:
    try:
        fields = json.loads(manifest)
        version, checksum = int(fields["format_version"]), fields["catalogue_sha256"]
    except (ValueError, LookupError, TypeError):
        raise _not_whole("its manifest cannot be read") from None
    if version > FORMAT_VERSION:
        problem = f"the backup has format {version}, and this release reads up to {FORMAT_VERSION}"
        raise InputError(f"{problem}; upgrade neurond", "chunk")
    if hashlib.sha256(catalogue).hexdigest() != checksum:
        raise _not_whole("its catalogue does not match its checksum")
    return catalogue


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bzip2 report bad data with no errno
            raise
        raise _not_whole("it is no tar archive, or has been cut short or altered") from None


def _not_whole(problem: str) -> InputError:
    return InputError(f"this is not a whole neurond backup: {problem}. Nothing has been restored", "chunk")
