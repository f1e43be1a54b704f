"""A real PostgreSQL and a real S3 server (SeaweedFS), on loopback, for as long as the tests run."""

import contextlib
import functools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from neurond_server.store import Shared
from support.servers import wait_for

PASSWORD = "never-to-be-logged"
_BUCKET = "neurond"


def free_ports(count):
    """Ports that a server can listen on, and that for a minute no request for any free port gets."""
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        for each in taken:
            with socket.create_connection(each.getsockname()):
                each.accept()[0].close()  # closing first leaves the port in TIME_WAIT
        return [each.getsockname()[1] for each in taken]


def _postgres_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))  # which keeps them off the PATH
    return debian[-1] if debian else shutil.which(name)


def obstacle():
    """Why the shared store cannot be tested here, if it cannot."""
    if not _postgres_program("initdb"):
        return "the shared store needs PostgreSQL 15 or newer: apt-get install postgresql"
    if not shutil.which("weed"):
        return "the shared store needs an S3 server: put weed, from conda-forge's seaweedfs, on the PATH"
    return ""


@contextlib.contextmanager
def running():
    """Gives a function that makes an empty store and returns its URLs."""
    import psycopg

    with _seaweed() as await_endpoint, _postgres() as server:

        def make():
            name = f"store_{secrets.token_hex(6)}"
            with psycopg.connect(server, autocommit=True) as connection:
                connection.execute(f"CREATE SCHEMA {name}")
            database = f"{server}?options=-csearch_path%3D{name}"  # far quicker to make than a database
            return Shared(database, f"s3://key:{PASSWORD}@{_BUCKET}/{name}?{await_endpoint()}")

        yield make


@contextlib.contextmanager
def _process(command, stop, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


@contextlib.contextmanager
def _postgres():
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        Path(folder, "password").write_text(PASSWORD)
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]  # a < B
        access = ["--username=neurond", "--pwfile=password", "--auth=scram-sha-256"]
        initdb = [_postgres_program("initdb"), "--no-sync", *locale, *access, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        address = ["-h", "127.0.0.1", "-p", port := str(*free_ports(1))]
        command = [_postgres_program("postgres"), "-D", "data", "-F", "-k", "", *address]
        with _process(command, signal.SIGQUIT, **options):
            wait_for(lambda: not subprocess.call([_postgres_program("pg_isready"), "-q", *address]))
            yield f"postgresql://neurond:{PASSWORD}@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def _seaweed():
    """It is slow to start, so this gives a function that waits for it."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    keys = [{"accessKey": "key", "secretKey": PASSWORD}]
    with tempfile.TemporaryDirectory() as folder:
        identities = [{"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        settings = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 50,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"

        @functools.cache
        def await_endpoint():
            for _ in range(2):  # after its first upload, it takes none until it is 15 s old
                wait_for(lambda: _takes_blobs(endpoint))
            return f"endpoint={endpoint}&region=us-east-1"

        command = ["weed", "server", *(f"-{name}={value}" for name, value in settings.items())]
        with _process(command, signal.SIGKILL, cwd=folder):
            yield await_endpoint
    for port in ports.values():
        for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            leftover.unlink()


def _takes_blobs(endpoint):
    """The first upload also makes the bucket."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    keys = {"access_key_id": "key", "secret_access_key": PASSWORD, "region": "us-east-1"}
    client = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
    with contextlib.suppress(BaseError, FileNotFoundError):
        return S3Store(_BUCKET, endpoint=endpoint, **keys, **client).put("ready", b"ready")
    return None
