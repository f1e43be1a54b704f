"""A server's loaded versions follow the store, whoever changes it."""

import random
from contextlib import closing, suppress

import pytest

from neurond import Client, NeurondError
from neurond_server.common.errors import ServiceError
from neurond_server.models.cache import VersionCache
from neurond_server.store import Store
from neurond_server.store.networks import Networks
from support.samples import constant

NAMES = "a", "b", "c"
REFERENCES = [name + version for name in NAMES for version in ("", "@canary", "@1", "@2")]


@pytest.fixture
def client(tmp_path):
    with Client(home=tmp_path) as client:
        for name in NAMES:
            client.reset(constant(client, name, 0, 2))
        yield client


@pytest.fixture
def store(client, tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def test_after_any_changes_a_refreshed_cache_agrees_with_a_new_one(client, store):
    def contents(cache):
        found = {}
        for reference in REFERENCES:
            with suppress(ServiceError):
                found[reference] = cache.get(reference).blob, cache.get(reference).log
        return found

    changes = [
        lambda name: client.promote(f"{name}@{rng.choice('12')}", rng.choice(["live", "canary"])),
        lambda name: client.delete_alias(name, "canary"),
        lambda name: client.delete_version(name, rng.choice([1, 2])),
        lambda name: client.set_log(name, days=rng.randint(1, 9), id_column="id"),
        lambda name: client.reset(constant(client, name, 0, 2)),
        client.delete_network,
        client.rollback,
        client.reset,
    ]
    rng, cache = random.Random(0), VersionCache(store)
    for _ in range(60):
        for _ in range(rng.choice([1, 1, 2])):
            with suppress(NeurondError):
                rng.choice(changes)(rng.choice(NAMES))
        cache.refresh()
        assert contents(cache) == contents(VersionCache(store))


def test_a_promotion_has_no_other_networks_versions_checked(client, store, monkeypatch):
    cache = VersionCache(store)
    cache.refresh()
    first, *_ = [cache.get(name) for name in NAMES]
    checked, references_to = {}, Networks.references_to
    monkeypatch.setattr(
        Networks, "references_to", lambda own, blobs: checked.update(blobs) or references_to(own, blobs)
    )
    client.promote("a@1")
    cache.refresh()
    assert list(checked) == [first.blob] and cache.get("a").number == 1
