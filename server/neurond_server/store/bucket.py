"""Blobs in an S3-compatible bucket, read through a cache on the local disk."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from neurond_server.limits import MIB
from neurond_server.logs import tolerating
from neurond_server.store.blobs import Folder
from neurond_server.store.outage import Outage
from nn_core.errors import InputError

_MARK = "neurond-store"  # shows that a catalogue's blobs are here, even while it has none
_IN_USE_SECONDS = 3600  # whoever asked for a path may open it again and again

_TIMEOUTS = {"connect_timeout": "3s", "read_timeout": "8s", "timeout": "6h"}
_RETRIES: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=3)}


class Bucket:
    """Each store keeps to a folder named by its `identity`, so none can touch another's blobs."""

    def __init__(self, url: str, identity: str, cache: Path, cache_mib: int) -> None:
        self.folder, self._cache = cache, Folder(cache)
        self._room = cache_mib * MIB
        self._objects = _open(url, identity)
        self._outage = Outage(self._is_marked)

    def mark(self) -> None:
        try:
            with self._reaching():
                self._objects.put(_MARK, b"")
        except FileNotFoundError:
            raise InputError("there is no such bucket; create it first", "blobs") from None

    def check(self) -> None:
        if not self._is_marked():
            problem = "this database's blobs are not there; give the bucket and prefix that it began with"
            raise InputError(problem, "blobs")

    def path(self, name: str) -> Path:
        path = self._cache.path(name)
        try:
            os.utime(path)
        except FileNotFoundError:
            (self.folder / self._cache.put(self.download(name))).replace(path)
            self._trim()
        return path

    def put(self, chunks: Iterable[bytes]) -> str:
        self._outage.check()
        name = self._cache.put(chunks)
        try:
            self.upload(name, self.folder / name)
        except BaseException:
            self._cache.delete([name])
            raise
        self._trim()
        return name

    def upload(self, name: str, path: Path) -> None:
        part = max(5 * MIB, path.stat().st_size // 9000)  # S3 takes 10,000 parts
        self._outage.check()
        with self._reaching():
            self._objects.put(name, path, chunk_size=part, max_concurrency=4)

    def download(self, name: str) -> Iterator[bytes]:
        self._outage.check()
        with self._reaching():
            yield from self._objects.get(name).stream(MIB)

    def delete(self, names: Iterable[str]) -> None:
        if names := list(names):
            self._cache.delete(names)
            with tolerating("could not delete blobs, which will be swept up later"):
                self._outage.check()
                with self._reaching(), suppress(FileNotFoundError):
                    self._objects.delete(names)

    def sweep(self, referenced: Collection[str], grace: float) -> None:
        self._cache.sweep(referenced, grace)
        self._trim()
        self.delete(name for name, age in self.ages().items() if age > grace and name not in referenced)

    def ages(self) -> dict[str, float]:
        """Every blob in the bucket, with the seconds since it was written."""
        with self._reaching():
            found = [each for page in self._objects.list() for each in page if each["path"] != _MARK]
        return {each["path"]: time.time() - each["last_modified"].timestamp() for each in found}

    def _trim(self) -> None:
        """Drop from the cache what was used longest ago."""
        room, entries = self._room, []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
        for used, size, name in sorted(entries, reverse=True):
            room -= size
            if room < 0 and used < time.time() - _IN_USE_SECONDS:
                self._cache.delete([name])

    def _is_marked(self) -> bool:
        with suppress(FileNotFoundError), self._reaching():
            return bool(self._objects.head(_MARK))
        return False

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            raise self._outage.begin(f"the bucket cannot be used: {_summary(error)}") from error


def _summary(error: Exception) -> str:
    """A refusal's own text may quote the signed request."""
    code = re.search(r"<Code>(\w+)</Code>|status code: (\d+ [\w ]+)(?!.*<Code>)", str(error), re.DOTALL)
    return (code[1] or code[2]) if code else str(error).splitlines()[0]


def _open(url: str, identity: str) -> S3Store:
    """No error quotes the URL, which may hold a secret."""
    form = "write s3://BUCKET/PREFIX, and for a store other than Amazon's, ?endpoint=https://HOST:PORT"
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(form, "blobs") from None
    settings: dict[str, Any] = dict(parse_qsl(parts.query))
    if url.count("@") != ("@" in parts.netloc) or bool(parts.username) != bool(parts.password):
        raise InputError(
            "write keys as s3://KEY:SECRET@BUCKET, with any @ or / in them as %40 or %2F", "blobs"
        )
    if parts.scheme != "s3" or not parts.hostname or settings.keys() - {"endpoint", "region"}:
        raise InputError(form, "blobs")
    endpoint = settings.get("endpoint", "")
    if endpoint and not re.fullmatch(r"https?://[\w.\[\]:/-]+", endpoint, re.ASCII):
        raise InputError(form, "blobs")
    if parts.username and parts.password:
        settings |= {"access_key_id": unquote(parts.username), "secret_access_key": unquote(parts.password)}
    elif endpoint and "AWS_ACCESS_KEY_ID" not in os.environ:  # or it would ask Amazon's metadata service
        raise InputError("needs keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "blobs")
    if not re.fullmatch(r"[\w.-]+", parts.hostname, re.ASCII):
        raise InputError(form, "blobs")
    settings["disable_bulk_delete"] = True  # which not every store has
    client: Any = _TIMEOUTS | ({"allow_http": True} if endpoint.startswith("http:") else {})
    prefix = f"{unquote(parts.path).strip('/')}/{identity}".lstrip("/")
    try:
        return S3Store(
            parts.hostname, prefix=prefix, client_options=client, retry_config=_RETRIES, **settings
        )
    except (BaseError, ValueError) as error:
        raise InputError(_summary(error), "blobs") from None
