"""A database and its clone on one bucket: neither deletes what the other needs."""

import secrets
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

import nn_core
from neurond_server.common.errors import DamagedError
from neurond_server.models.artifact import Artifact
from neurond_server.models.publishing import drafting
from neurond_server.store import Store
from neurond_server.store.checking import check_store
from neurond_server.store.postgres import Postgres
from support.operations import let_time_pass


def database_like(shared, template="template0"):
    server, name = shared.database.rpartition("/")[0], f"store_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return replace(shared, database=f"{server}/{name}")


def add(store, name):
    with drafting(store, Artifact.of(nn_core.create("1,1")), name, "load") as draft:
        draft.publish(draft.catalogue.networks.get_or_create(name))


def remove(store, name):
    with store.write() as catalogue:
        catalogue.networks.delete(catalogue.networks.get(name))


def damage(store):
    return [each.subject for findings in check_store(store, reclaim=False) for each in findings.damaged]


@pytest.mark.parametrize("physical", [False, True], ids=["from a template", "from the disk"])
def test_neither_deletes_the_others_blobs(new_shared, tmp_path, physical, monkeypatch):
    if physical:  # then nothing in the database tells the two apart
        monkeypatch.setattr(Postgres, "location", lambda *_: "")
    first = database_like(new_shared())
    with closing(Store(tmp_path / "first", first)) as store:
        add(store, "a"), add(store, "b")
    second = database_like(first, template=first.database.rpartition("/")[2])
    with (
        closing(Store(tmp_path / "second", second)) as clone,
        closing(Store(tmp_path / "first", first)) as store,
    ):
        clone.tidy(None)  # as a server does when it starts
        add(clone, "of-the-clone"), remove(clone, "a")
        store.tidy(None) if physical else let_time_pass(clone)  # only a running original can speak up
        add(store, "of-the-original"), remove(store, "b")
        for each in (clone, store, clone):
            let_time_pass(each)
        assert damage(store) == damage(clone) == []

        remove(clone, "of-the-clone"), remove(store, "of-the-original")
        let_time_pass(clone), let_time_pass(store)
        assert {name.split("-")[1] for name in store.blobs.storage.sizes()} == {"a", "b"}


def test_a_damaged_copy_in_the_cache_is_fetched_again_and_hides_no_damage(new_shared, tmp_path):
    with closing(Store(tmp_path, new_shared())) as store:
        add(store, "net")
        (cached,) = store.blobs.folder.iterdir()
        whole = cached.read_bytes()
        cached.write_bytes(whole[:-1])
        assert store.blobs.path(cached.name).read_bytes() == whole
        store.blobs.storage._objects.write(cached.name, whole[:-1])
        assert damage(store) == ["net@1"]
        cached.unlink()
        with pytest.raises(DamagedError, match="bytes instead of"):
            store.blobs.path(cached.name)
