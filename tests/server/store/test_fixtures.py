"""What every release has written still opens, and answers as it did."""

import contextlib

import pytest

from neurond import Client, InvalidInputError
from support.operations import ROOT
from support.releases import RELEASES, answers_as_it_did, expected, holds_everything, local_copy, shared_copy
from support.replicas import replica
from support.servers import Daemon

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.mark.parametrize("suffix", ["safetensors", "json"])
def test_its_model_files_load(release, suffix, remote, name):
    for kind, case in expected(release).items():
        remote.load(name + kind, release / f"{kind}.{suffix}")
        answers_as_it_did(remote, name + kind, case)


def penguins_of(client):
    for dataset in client.list_datasets():
        with contextlib.suppress(InvalidInputError):
            client.evaluate("classifier", dataset)
            return dataset
    pytest.fail("the classifier's rows are gone")


@pytest.mark.parametrize("place", ["local", "shared"])
def test_its_store_opens_and_takes_more(release, place, tmp_path, request):
    if place == "local":
        daemon = Daemon(local_copy(release, tmp_path / "store"))
    elif (release / "postgres.sql.gz").exists():
        daemon = replica(tmp_path / "cache", shared_copy(release, request.getfixturevalue("new_shared")()))
    else:
        pytest.skip("this release had no shared store")
    with daemon, Client(daemon.address) as client:
        holds_everything(client, release)
        for job in client.list_jobs("halfway"):
            rows = [progress.rows for progress in client.watch(job.id)]
            assert rows == sorted(rows), "it began anew"
        assert client.train("classifier", penguins_of(client), warm_start=True, epochs=1).version == 2


def test_it_holds_no_path_of_the_machine_that_made_it(release):
    everything = b"".join(path.read_bytes() for path in release.rglob("*") if path.is_file())
    assert not any(path.encode() in everything for path in (f"{ROOT}/", "/tmp/", "/home/"))
