"""Requests to a real S3 server, over a poor link and among AWS's variables."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from neurond_server.common.errors import ServiceError
from neurond_server.store import s3
from neurond_server.store.s3 import S3
from support.proxy import Proxy
from support.servers import wait_for


@pytest.fixture
def url(new_shared):
    return new_shared().blobs


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(s3._TIMEOUTS, "read_timeout", "1s")
    monkeypatch.setitem(s3._RETRIES, "max_retries", 0)
    monkeypatch.setattr(s3, "_PROBE_SECONDS", 0.1)


def test_objects_are_written_listed_and_deleted(url):
    objects = S3(url, "ours")
    for name in ("a", "ab", "in/a", "in/b"):
        objects.write(name, name.encode())
    assert objects.names("a") == {"a": 1, "ab": 2} and objects.names("in/").keys() == {"in/a", "in/b"}
    objects.delete(["absent", "a", "in/a"])
    assert objects.names().keys() == {"ab", "in/b"} and not S3(url, "theirs").names()
    with pytest.raises(FileNotFoundError):
        list(objects.download("a"))


def test_an_upload_may_take_longer_than_the_read_timeout(url, impatient, tmp_path):
    (file := tmp_path / "blob").write_bytes(os.urandom(12 << 20))
    with closing(Proxy(url, bytes_a_second=5e6)) as slow:
        S3(slow.url, "ours").upload("blob", file)
    assert b"".join(S3(url, "ours").download("blob")) == file.read_bytes()


def test_an_outage_in_the_midst_of_an_upload_is_noticed(url, impatient):
    with closing(Proxy(url, bytes_a_second=1e6)) as slow, ThreadPoolExecutor() as pool:
        objects = S3(slow.url, "ours")
        sending = pool.submit(objects.write, "blob", bytes(24 << 20))
        wait_for(lambda: slow.carried > 200_000)
        with slow.swallowing(), pytest.raises(ServiceError, match="the bucket cannot be used"):
            sending.result(60)
        objects.write("next", bytes(300_000))
        assert objects.names() == {"next": 300_000}


@pytest.fixture
def recorder():
    """An HTTP server that accepts any upload, and notes its path and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            server.seen.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
            self.send_response(200)
            self.send_header("ETag", "1")
            self.end_headers()

        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_url_wins_over_variables_which_fill_only_its_gaps(recorder, monkeypatch):
    variables = {
        **dict.fromkeys(["ENDPOINT_URL_S3", "ENDPOINT_URL", "ENDPOINT"], f"{recorder.url}/theirs"),
        **dict.fromkeys(["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION"], "theirs"),
        **dict.fromkeys(["DEFAULT_REGION", "BUCKET"], "theirs"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    S3(f"s3://bucket?endpoint={recorder.url}", "ours").write("blob", b"")
    path, headers = recorder.seen.pop()
    assert path == "/bucket/ours/blob" and headers["x-amz-security-token"] == "theirs"

    for name in ("SKIP_SIGNATURE", "VIRTUAL_HOSTED_STYLE_REQUEST", "REQUEST_PAYER"):
        monkeypatch.setenv(f"AWS_{name}", "true")
    S3(f"s3://key:secret@bucket?endpoint={recorder.url}&region=here", "ours").write("blob", b"")
    path, headers = recorder.seen.pop()
    assert path == "/bucket/ours/blob" and "Credential=key/" in headers["authorization"]
    assert "theirs" not in str(headers) and "x-amz-request-payer" not in headers
