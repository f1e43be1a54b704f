"""Backing a store up and restoring it, between local and shared ones."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
from contextlib import closing

import pytest

from neurond import Client, InvalidInputError, PreconditionError
from neurond_server.store import Store
from neurond_server.store.backup import write_backup
from neurond_server.store.snapshot import snapshot_of
from support.operations import X, constant, neurond
from support.releases import RELEASES, answers_as_it_did, expected, holds_everything, local_copy
from support.replicas import replica


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    with Client(home=local_copy(RELEASES[0], folder / "store")) as client:
        client.backup(folder / "tar")
    return (folder / "tar").read_bytes()


@pytest.mark.slow
def test_a_store_goes_from_local_to_shared_and_back_with_its_unfinished_jobs(new_shared, tmp_path):
    release = RELEASES[-1]
    done = neurond("backup", tmp_path / "first", NEUROND_HOME=local_copy(release, tmp_path / "old"))
    assert "7 networks, 6 versions, 8 datasets, 8 jobs" in done.stdout
    with (
        replica(tmp_path / "cache", new_shared()) as daemon,
        Client(daemon.address) as client,
    ):
        client.restore(tmp_path / "first")
        holds_everything(client, release)
        client.backup(tmp_path / "second")
    done = neurond("restore", tmp_path / "second", NEUROND_HOME=tmp_path / "new")
    assert "7 networks, 8 versions" in done.stdout
    with Client(home=tmp_path / "new") as client:
        answers_as_it_did(client, "tuned", expected(release)["tuned"])
        assert client.get_network("plain").aliases == {"canary": 1, "live": 1} and not client.check().damaged


def test_what_is_deleted_during_a_backup_is_still_in_it(tmp_path):
    with Client(home=tmp_path / "store") as client, closing(Store(tmp_path / "store")) as store:
        constant(client, "net", 3)
        with snapshot_of(store) as snapshot:
            client.delete_network("net"), constant(client, "later"), store.tidy(None)
            (tmp_path / "tar").write_bytes(b"".join(write_backup(snapshot)))
        assert len(store.blobs.storage.sizes()) == 1
    with Client(home=tmp_path / "new") as client:
        assert client.restore(tmp_path / "tar").networks == 1
        assert client.predict("net", X[:1]).tolist() == [[3]]


def test_a_damaged_backup_restores_nothing(backup, tmp_path):
    chance = random.Random(0)
    with tarfile.open(fileobj=io.BytesIO(backup)) as archive:
        members = archive.getmembers()
    flips = [member.offset_data + chance.randrange(member.size) for member in members]
    damaged = [backup[:at] + bytes([backup[at] ^ 0x80]) + backup[at + 1 :] for at in flips]
    damaged += [backup[:at] for at in flips] + [b"", b"a,b\n1,2\n", gzip.compress(backup)[:-2000]]
    with Client(home=tmp_path) as client:
        for content in damaged:
            with pytest.raises(InvalidInputError, match="not a whole neurond backup"):
                client.restore(io.BytesIO(content))
            assert not client.list_networks()
        for _ in range(2):  # a retry changes nothing
            assert client.restore(io.BytesIO(gzip.compress(backup))).versions == 4
        assert not client.check().damaged


def test_a_store_that_holds_something_is_not_restored_into(backup, tmp_path):
    with Client(home=tmp_path) as client:
        constant(client, "net")
        with pytest.raises(PreconditionError, match="use an empty"):
            client.restore(io.BytesIO(backup))
        assert [network.name for network in client.list_networks()] == ["net"]


def test_an_unpacked_backup_is_a_store(backup, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(backup)) as archive:
        archive.extractall(tmp_path, filter="data")
    with Client(home=tmp_path) as client:
        holds_everything(client, RELEASES[0])


@pytest.mark.parametrize("compression", [gzip, bz2, lzma])
def test_damage_to_a_compressed_backup_is_no_internal_error(backup, tmp_path, compression):
    middle = len(backup) // 2
    first, second = compression.compress(backup[:middle]), compression.compress(backup[middle:])
    altered = first[:-8] + bytes(byte ^ 0xFF for byte in first[-8:]) + second  # its checksum, or its end
    with Client(home=tmp_path) as client, pytest.raises(InvalidInputError, match="not a whole"):
        client.restore(io.BytesIO(altered))


def test_a_wrong_home_does_not_replace_a_good_backup(backup, tmp_path):
    (tmp_path / "tar").write_bytes(backup)
    with Client(home=tmp_path / "typo") as client, pytest.raises(PreconditionError, match="NEUROND_HOME"):
        client.backup(tmp_path / "tar")
    assert (tmp_path / "tar").read_bytes() == backup


def test_a_backup_never_overwrites_the_store_itself(tmp_path):
    with Client(home=tmp_path) as client:
        constant(client, "net")
        for path in (tmp_path / "catalogue.sqlite", *tmp_path.glob("blobs/*")):
            with pytest.raises(InvalidInputError, match="part of a store"):
                client.backup(path)
        assert not client.check().damaged
