"""Opening a shared store, keeping it apart from others, and copying a local one into it."""

import json
import os
import re
import shutil
import socket
import sys
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from neurond import Client, NeurondError
from neurond.cli import app
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.server import Server
from neurond_server.common.errors import ServiceError
from neurond_server.store import Store, postgres
from neurond_server.store.bucket import Bucket
from neurond_server.store.copying import share
from neurond_server.transports.grpc.server import GrpcTransport
from nn_core import InputError
from support.backends import PASSWORD, free_ports
from support.operations import catalogue_of, execute, let_time_pass
from support.releases import RELEASES, answers_as_it_did, expected


@pytest.fixture
def store(new_shared, tmp_path):
    with closing(Store(tmp_path / "first", new_shared())) as store:
        yield store


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    """What `neurond serve` says in place of serving."""
    monkeypatch.setattr(os, "environ", dict(os.environ))  # these would outlast the test
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("neurond_server.common.logs._take_over", lambda _: None)
    monkeypatch.setattr(GrpcTransport, "listen", lambda *_: pytest.fail("it was accepted"))

    def serve(*words, **urls):
        words += tuple(f"--{name}={url}" for name, url in urls.items())
        with pytest.raises(NeurondError) as caught:
            app(["serve", "--home", str(tmp_path / "home"), *words], standalone_mode=False)
        assert PASSWORD not in str(caught.value) and "\n" not in str(caught.value)
        return str(caught.value)

    return serve


def test_half_a_set_up_is_refused(refusal):
    assert "needs --blobs" in refusal(database="d") and "needs --database" in refusal(blobs="b")
    assert "give --database and --blobs" in refusal(ray="127.0.0.1:1")
    assert "NEUROND_PREDICT_TOKEN" in refusal(
        "--admin-token", "a" * 16, listen="0.0.0.0:0", database="d", blobs="b"
    )


@pytest.mark.parametrize(("module", "extra"), [("psycopg", "postgres"), ("obstore", "s3"), ("ray", "ray")])
def test_a_missing_extra_says_how_to_install_it(refusal, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install '.[{extra}]'" in refusal(database="d", blobs="b", ray="127.0.0.1:1")


def test_a_wrong_url_is_one_clear_line_without_its_password(refusal, store):
    database, blobs = store.shared.database, store.shared.blobs
    for url, complaint in {
        database.replace("postgresql", "mysql"): "write postgresql://",
        database.replace(PASSWORD, f"a@{PASSWORD}"): "%40",
        database.replace("@", ":"): "write postgresql://",
        database.replace(PASSWORD, PASSWORD * 2): "password authentication failed",
        database.replace("?", "_absent?"): "does not exist",
        f"{database}&colour=red": "colour",
        f"postgresql://me:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}/store": "refused",
    }.items():
        assert complaint in refusal(database=url, blobs=blobs)
    for url, complaint in {
        blobs.replace("s3:", "gs:"): "write s3://",
        blobs.replace(PASSWORD, f"a/{PASSWORD}"): "%2F",
        blobs.replace("endpoint=http://", "endpoint="): "write s3://",
        blobs.replace(PASSWORD, PASSWORD * 2): "SignatureDoesNotMatch",
        blobs.replace("?", "/elsewhere?"): "blobs are not there",
    }.items():
        assert complaint in refusal(database=database, blobs=url)


def test_a_database_that_holds_other_tables_is_left_alone(new_shared, refusal):
    shared = new_shared()
    with psycopg.connect(shared.database) as connection:
        connection.execute("CREATE TABLE customers ()")
    assert "other tables" in refusal(database=shared.database, blobs=shared.blobs)


def test_two_stores_on_one_prefix_leave_each_others_blobs_alone(store, new_shared, tmp_path):
    blob = store.blobs.put([b"mine"], "dataset")
    with closing(Store(tmp_path / "second", replace(new_shared(), blobs=store.shared.blobs))) as second:
        second.blobs.put([b"theirs"], "dataset")
        let_time_pass(second)
        assert not second.blobs.storage.sizes()
    assert b"".join(store.blobs.read(blob)) == b"mine"


def test_the_cache_drops_what_was_used_longest_ago_and_fetches_it_again(store):
    with closing(Store(store.home, replace(store.shared, cache_mib=15))) as small:
        contents = [os.urandom(6 << 20) for _ in range(3)]  # each goes up in two parts
        names = []
        for age, content in enumerate(contents):
            names.append(small.blobs.put([content], "dataset"))
            os.utime(small.blobs.path(names[-1]), (age, age))
        assert {path.name for path in small.blobs.folder.iterdir()} == set(names[1:])
        assert small.blobs.path(names[0]).read_bytes() == contents[0]
        assert {path.name for path in small.blobs.folder.iterdir()} == {names[0], names[2]}


def test_leases_go_by_the_databases_clock(store, monkeypatch):
    with store.database.read() as session:
        before = session.now()
        monkeypatch.setattr("time.time", lambda: 0.0)
        assert session.now() >= before > 1e9


@pytest.mark.parametrize("midway", [False, True], ids=["between statements", "within one"])
def test_a_writer_that_stalls_is_thrown_out(store, midway, monkeypatch):
    for name in ("_WRITE", "_EVICT"):  # spares the test most of the wait
        monkeypatch.setattr(postgres, name, re.sub(r"'(\d)s'", r"'\g<1>00ms'", getattr(postgres, name)))
    with pytest.raises(ServiceError, match="database"), store.database.write() as stalled:
        stalled.connection.exec_driver_sql("UPDATE overall SET dataset_hours = 1")
        if midway:
            driver = stalled.connection.connection.driver_connection.pgconn
            with socket.socket(fileno=os.dup(driver.socket)) as line:
                line.sendall(b"P\0\0\0\x10\0SELECT 1\0\0\0")  # the Parse of a statement, and no more
            with pytest.raises(ServiceError, match="another writer"):
                execute(store, "SELECT 1")
        monkeypatch.undo()
        execute(store, "UPDATE overall SET dataset_hours = dataset_hours + 1")
    with store.read() as catalogue:
        assert catalogue.dataset_hours(None) == 169


@pytest.fixture
def local(tmp_path):
    home = shutil.copytree(RELEASES[0] / "store", tmp_path / "local")
    with closing(Store(home)) as store:
        execute(store, "UPDATE datasets SET used = strftime('%s', 'now')")  # or they would have expired
    return home


def test_a_copy_that_is_interrupted_shows_nothing_and_can_be_run_again(local, store, monkeypatch, capsys):
    def upload_three(self, *arguments, upload=Bucket.put):
        if len(self.sizes()) == 3:
            raise KeyboardInterrupt
        upload(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bucket, "put", upload_three)
        share(local, store.shared)
    with store.read() as catalogue:
        assert not catalogue.blobs()
    store.blobs.write(min(store.blobs.storage.sizes()), [b"other"])  # and one of them is damaged

    urls = ["--database", store.shared.database, "--blobs", store.shared.blobs]
    for uploads in (6, 0):
        app(["share", "--home", str(local), *urls, "--json"], standalone_mode=False)
        counts = {"networks": 3, "versions": 4, "datasets": 4, "jobs": 4, "blobs": 8, "uploaded": uploads}
        assert json.loads(capsys.readouterr().out) == counts

    server = Server(
        ServerOptions(home=store.home, database=store.shared.database, blobs=store.shared.blobs, workers=0)
    )
    port = server.grpc.listen("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}") as client:
            for name, case in expected(RELEASES[0]).items():
                answers_as_it_did(client, name, case)
            assert [client.watch(job.id).result().live for job in client.list_jobs()] == [True] * 4
            assert client.rollback("plain").aliases == {"canary": 1, "live": 1}
    finally:
        server.stop()
    with pytest.raises(ServiceError, match="holds something other"):
        share(local, store.shared)


def test_a_copy_needs_a_whole_store_to_copy(local, store, tmp_path):
    with pytest.raises(InputError, match="there is no store"):
        share(tmp_path / "typo", store.shared)
    with catalogue_of(local) as catalogue:
        (local / "blobs" / catalogue.execute("SELECT blob FROM versions").fetchone()[0]).unlink()
    with pytest.raises(ServiceError, match="is missing"):
        share(local, store.shared)
    with store.read() as catalogue:
        assert not catalogue.blobs()
