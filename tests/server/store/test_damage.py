"""What is damaged is never trusted, and has a way out. The fault harness has more cases."""

import json
import os
import random
import shutil
import sqlite3
import stat
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from faults.damage import HARMS, cut, flip
from neurond import Client, DamagedError, NeurondError
from neurond.protocol.files import sync
from neurond_server.common import errors
from neurond_server.store import Store
from neurond_server.store.sqlite import Sqlite
from support.operations import PENGUINS, X, Y, catalogue_of, constant, execute, neurond
from support.releases import RELEASES, answers_as_it_did, expected, local_copy
from support.servers import Daemon

QUICK = {"members": 1, "hidden": [4], "epochs": 2}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "home"


@pytest.fixture(scope="module")
def client(home):
    with Client(home=home) as client:
        yield client


def blob_of(home, query):
    with catalogue_of(home) as catalogue:
        return home / "blobs" / catalogue.execute(query).fetchone()[0]


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_dataset_is_not_learned_and_an_upload_repairs_it(client, home, name, harm):
    dataset = client.upload(PENGUINS)
    harm(blob_of(home, f"SELECT blob FROM datasets WHERE id = '{dataset.id}'"), random.Random(0))
    with pytest.raises(DamagedError, match="same rows again") as caught:
        client.train(name, dataset, target="species", **QUICK)
    assert caught.value.reason == "DATA_LOSS"
    assert client.backup(home.parent / "backup").left_out == [f"dataset {dataset.id}"]
    with Client(home=home.parent / name) as restored:
        assert restored.restore(home.parent / "backup").datasets == len(client.list_datasets()) - 1
    assert client.train(name, PENGUINS, target="species", **QUICK).rows == 344
    assert not client.check().damaged


def test_a_name_whose_version_is_damaged_trains_again_with_its_settings(client, home, name):
    client.train(name, PENGUINS, target="species", **QUICK)
    cut(*home.glob(f"blobs/model-{name}-*"), random.Random(0))
    with pytest.raises(DamagedError, match="leave out --warm-start"):
        client.train(name, PENGUINS, warm_start=True)
    result = client.train(name, PENGUINS)
    assert result.live and result.settings["hidden"] == [4] and f"{name}@1 is damaged" in str(result.remarks)
    for move in (lambda: client.rollback(name), lambda: client.promote(f"{name}@1")):
        with pytest.raises(DamagedError):
            move()
    assert client.classify(name, PENGUINS).version == 2
    client.delete_version(name, 1)
    assert not client.check().damaged


def test_a_damaged_plain_network_starts_over_only_when_told(client, home, name):
    constant(client, name)
    flip(*home.glob(f"blobs/model-{name}-*"), random.Random(0))
    with pytest.raises(DamagedError, match="add --fresh"):
        client.train(name, X, Y, epochs=1)
    assert client.train(name, X, Y, epochs=1, fresh=True).live
    client.delete_network(name)


@pytest.mark.slow
def test_a_job_whose_checkpoint_is_gone_starts_again(tmp_path):
    home = local_copy(RELEASES[-1], tmp_path / "store")
    blob_of(home, "SELECT blob FROM checkpoints").unlink()
    with Daemon(home) as daemon, Client(daemon.address) as client:
        job = client.watch(client.list_jobs("halfway")[0].id)
        assert any("checkpoint is damaged" in str(event) for event in job.events()) and job.result().live


@pytest.mark.parametrize("table", ["versions", "datasets"])
def test_migrating_vouches_for_no_file_that_was_damaged_before(tmp_path, table):
    home = local_copy(RELEASES[0], tmp_path / "store")
    blob = blob_of(home, f"SELECT blob FROM {table} ORDER BY rowid")
    whole = blob.read_bytes()
    blob.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with Client(home=home) as client:
        assert [damage.file for damage in client.check().damaged] == [blob.name]
        answers_as_it_did(client, "classifier", expected(RELEASES[0])["classifier"])
        blob.write_bytes(whole)
        assert not client.check().damaged
    with catalogue_of(home) as catalogue:
        sizes = dict(catalogue.execute("SELECT name, size FROM blobs WHERE length(checksum) = 64"))
    assert sizes == {path.name: path.stat().st_size for path in (home / "blobs").iterdir()}


def test_check_has_status_1_and_names_what_is_damaged(tmp_path):
    with Client(home=tmp_path) as client:
        constant(client, "good"), constant(client, "bad")
    assert neurond("check", NEUROND_HOME=tmp_path).returncode == 0
    next(tmp_path.glob("blobs/model-bad-*")).unlink()
    done = neurond("check", "--json", NEUROND_HOME=tmp_path)
    assert done.returncode == 1 and [each["subject"] for each in json.loads(done.stdout)["damaged"]] == [
        "bad@1"
    ]


@pytest.mark.parametrize("offset", [0, 4096, -4096], ids=["header", "first table", "last table"])
def test_a_damaged_catalogue_is_reported_and_costs_no_file(tmp_path, offset):
    with Client(home=tmp_path) as client:
        constant(client, "net")
    with (tmp_path / "catalogue.sqlite").open("r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(b"\xff" * 4096)
    try:
        with Client(home=tmp_path) as client:
            message = client.check().damaged[0].message
    except DamagedError as error:
        message = str(error)
    assert "catalogue.sqlite is damaged" in message and "neurond restore" in message
    with Client(home=tmp_path / "new") as client:
        assert client.load("net", *tmp_path.glob("blobs/model-net-*")).live


def test_another_stores_catalogue_is_refused(tmp_path):
    for home in ("mine", "theirs"):
        with Client(home=tmp_path / home) as client:
            constant(client, home)
    shutil.copy(tmp_path / "theirs/catalogue.sqlite", tmp_path / "mine")
    with pytest.raises(NeurondError, match="another store's"):
        Client(home=tmp_path / "mine")


def test_no_write_is_acknowledged_to_a_catalogue_that_has_been_moved(tmp_path):
    with Client(home=tmp_path) as client:
        constant(client, "net", 7)
        client.predict("net", X)
        aside = (tmp_path / "catalogue.sqlite").rename(tmp_path / "aside")
        with pytest.raises(DamagedError, match="was moved"):
            constant(client, "lost")
        assert client.predict("net", X[:1]).tolist() == [[7]]
        aside.rename(tmp_path / "catalogue.sqlite")
        constant(client, "kept")


@pytest.mark.parametrize("accident", [os.unlink, lambda path: os.truncate(path, 0)], ids=["moved", "emptied"])
def test_a_catalogue_that_goes_while_it_is_being_opened_keeps_its_log(tmp_path, monkeypatch, accident):
    crashed = tmp_path / "crashed"
    with Client(home=tmp_path / "running") as client:
        constant(client, "net", 7)
        shutil.copytree(tmp_path / "running", crashed)
    catalogue = crashed / "catalogue.sqlite"
    content, is_blank = catalogue.read_bytes(), Sqlite.is_blank
    with monkeypatch.context() as patch, pytest.raises(errors.DamagedError, match="put it back"):
        patch.setattr(Sqlite, "is_blank", lambda path: (is_blank(path), accident(path))[0])
        Store(crashed)
    catalogue.write_bytes(content)
    with Client(home=crashed) as client:
        assert client.predict("net", X[:1]).tolist() == [[7]]


def test_a_store_in_use_outlives_its_folder_of_blobs(tmp_path):
    with Client(home=tmp_path) as client:
        constant(client, "net")
        shutil.rmtree(tmp_path / "blobs")
        assert [damage.subject for damage in client.check().damaged] == ["net@1"]
        shutil.rmtree(tmp_path / "blobs")
        constant(client, "other", 7)
        assert client.predict("other", X[:1]).tolist() == [[7]]


def test_reclaiming_deletes_what_was_kept_for_another_catalogue(tmp_path):
    catalogue = tmp_path / "catalogue.sqlite"
    for name in ("first", "second"):
        with Client(home=tmp_path) as client:
            constant(client, name)
        shutil.copy(catalogue, tmp_path / name)
    shutil.copy(tmp_path / "first", catalogue)
    refused = neurond("check", "--reclaim", NEUROND_HOME=tmp_path)
    assert refused.returncode == 1 and "--yes" in refused.stderr and "older copy" in refused.stderr
    with Client(home=tmp_path) as client:
        assert client.check(reclaim=True).unused[0].startswith("model-second-")
        assert client.check().files == 1
        client.delete_network("first")
    assert not list((tmp_path / "blobs").iterdir())


def test_a_stores_files_are_the_owners_alone_whatever_the_folders_mode(tmp_path):
    for home in (local_copy(RELEASES[0], tmp_path / "old"), tmp_path):
        for path in (home, *home.glob("blobs"), *home.glob("catalogue*")):
            path.chmod(0o755)
        with Client(home=home) as client:
            constant(client, "net")
            client.backup(home / "backup")
            modes = {
                path.name: stat.S_IMODE(path.stat().st_mode) for path in home.iterdir() if path.name != "old"
            }
        assert {"catalogue.sqlite", "catalogue.sqlite-wal", "blobs", "backup"} <= modes.keys()
        assert not [name for name, mode in modes.items() if mode & 0o077]


def test_no_writer_begins_while_another_may_be_checkpointing(tmp_path):
    """Its lock would be gone by then, and SQLite's WAL-reset bug needs just that overlap."""
    with closing(Store(tmp_path)) as first, closing(Store(tmp_path)) as second:
        other = threading.Thread(target=execute, args=(second, "UPDATE overall SET changes = 2"))
        with first.database.write() as session:
            session.connection.exec_driver_sql("COMMIT")  # as far as SQLite's own lock goes
            other.start(), other.join(0.3)
            assert other.is_alive()
        other.join()
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as catalogue:
        assert catalogue.execute("SELECT changes FROM overall").fetchall() == [(2,)]


def test_a_sync_goes_past_the_drives_cache_where_fsync_does_not(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("neurond.protocol.files.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda *arguments: calls.append(arguments))
    with (tmp_path / "file").open("wb") as file:
        sync(file.fileno())
        assert calls == [(file.fileno(), 51)]
    with closing(Store(tmp_path)) as store, store.database.read() as session:
        assert session.connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


@pytest.mark.parametrize("command", [("rm", "net"), ("rm", "net@1"), ("prune", "net")])
def test_deleting_needs_yes_where_there_is_no_terminal(remote, shared_server, name, command):
    constant(remote, name), remote.reset(name)
    words = [word.replace("net", name) for word in command]
    refused = neurond(*words, "--server", shared_server.address, NEUROND_HOME=shared_server.home)
    assert refused.returncode == 1 and "add --yes" in refused.stderr
    assert remote.get_network(name).version_count == 2
