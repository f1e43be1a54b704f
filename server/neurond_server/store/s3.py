"""Requests to an S3-compatible bucket."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from neurond_server.common.limits import MIB
from neurond_server.store.outage import Outage
from nn_core.errors import InputError

_TIMEOUTS = {"connect_timeout": "3s", "read_timeout": "8s", "timeout": "6h"}
# A read timeout also runs while a request is being sent. So large uploads have none, and probes notice an
# outage. Each part gets a new connection, since no probe would notice an idle one that had gone dead.
_UPLOAD_TIMEOUTS = {"connect_timeout": "3s", "timeout": "15m", "pool_max_idle_per_host": "0"}
_SMALL_BYTES = MIB // 4
_PROBE_SECONDS = 1.0
_RETRIES: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=3)}


class S3:
    """The objects in the folder `identity` under a URL.

    A failed request raises UNAVAILABLE, and an absent object or bucket FileNotFoundError.
    """

    def __init__(self, url: str, identity: str) -> None:
        self._objects = _open(url, identity, _TIMEOUTS)
        self._uploads = _open(url, identity, _UPLOAD_TIMEOUTS)
        self._outage = Outage(self._probe)

    def check(self) -> None:
        """Raise if the bucket failed a request and is still away. Otherwise this sends nothing."""
        self._outage.check()

    def upload(self, name: str, path: Path) -> None:
        self._put(name, path, path.stat().st_size)

    def write(self, name: str, data: bytes) -> None:
        self._put(name, data, len(data))

    def download(self, name: str) -> Iterator[bytes]:
        with self._reaching():
            yield from map(bytes, self._objects.get(name).stream(MIB))

    def names(self, prefix: str = "") -> dict[str, int]:
        """The size of each object whose whole name starts with `prefix`."""
        with self._reaching():
            pages = self._objects.list(prefix.rpartition("/")[0] or None)  # obstore takes only folders
            return {
                each["path"]: each["size"]
                for page in pages
                for each in page
                if each["path"].startswith(prefix)
            }

    def delete(self, names: Iterable[str]) -> None:
        """Objects that are already gone are no error."""
        for name in names:
            with suppress(FileNotFoundError), self._reaching():
                self._objects.delete(name)

    def _put(self, name: str, content: Path | bytes, size: int) -> None:
        """Upload an object. However slow the link, keep waiting for as long as the bucket answers probes."""
        part, sent = max(5 * MIB, size // 9000), Future[object]()  # S3 takes 10,000 parts

        def send() -> None:
            try:
                sent.set_result(self._uploads.put(name, content, chunk_size=part, max_concurrency=4))
            except BaseException as error:
                sent.set_exception(error)

        with self._reaching():
            if size <= _SMALL_BYTES:
                self._objects.put(name, content)
                return
            # Unlike an executor's thread, one that is given up on will not hold up the process's exit.
            threading.Thread(target=send, name="upload", daemon=True).start()
            while wait([sent], _PROBE_SECONDS).not_done:
                self._probe()
            sent.result()

    def _probe(self) -> None:
        with suppress(FileNotFoundError), self._translating():
            self._objects.head("probe")  # "no such object" is an answer too

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        self.check()
        with self._translating():
            yield

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            raise self._outage.begin(f"the bucket cannot be used: {_summary(error)}") from error


def _summary(error: Exception) -> str:
    """Describe a failed request without its own text, which may quote the signed request."""
    code = re.search(r"<Code>(\w+)</Code>|status code: (\d+ [\w ]+)(?!.*<Code>)", str(error), re.DOTALL)
    return (code[1] or code[2]) if code else str(error).splitlines()[0]


def _open(url: str, identity: str, timeouts: dict[str, str]) -> S3Store:
    """Connect to the bucket at a URL. Errors never quote the URL, since it may hold a secret."""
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
    # obstore takes from AWS_* variables whatever it is not given, so give all that would undo the URL's word.
    if endpoint:
        settings["aws_endpoint_url_s3"] = endpoint
    if parts.username and parts.password:
        keys = {"access_key_id": unquote(parts.username), "secret_access_key": unquote(parts.password)}
        # Only a provider can say that there is no session token.
        settings["credential_provider"] = lambda: keys | {"token": None, "expires_at": None}
        settings["skip_signature"] = False
        if endpoint:
            settings |= dict.fromkeys(["virtual_hosted_style_request", "s3_express", "request_payer"], False)
    elif endpoint and "AWS_ACCESS_KEY_ID" not in os.environ:  # or it would ask Amazon's metadata service
        raise InputError("needs keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "blobs")
    if not re.fullmatch(r"[\w.-]+", parts.hostname, re.ASCII):
        raise InputError(form, "blobs")
    settings["disable_bulk_delete"] = True  # which not every store has
    client: Any = timeouts | ({"allow_http": True} if endpoint.startswith("http:") else {})
    prefix = f"{unquote(parts.path).strip('/')}/{identity}".lstrip("/")
    try:
        return S3Store(
            parts.hostname, prefix=prefix, client_options=client, retry_config=_RETRIES, **settings
        )
    except (BaseError, ValueError) as error:
        raise InputError(_summary(error), "blobs") from None
