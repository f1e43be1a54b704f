"""What every release has written still opens, and answers as it did."""

import contextlib
import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import psycopg
import pytest

from neurond import Client, InvalidInputError
from neurond_server.store.s3 import S3
from operations.helpers import ROOT, catalogue_of
from servers import Daemon
from shared.replicas import replica

RELEASES = sorted((Path(__file__).parent / "fixtures").iterdir())

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def expected(release):
    return json.loads((release / "expected.json").read_text())


def answers_as_it_did(client, name, case):
    # Another CPU sums in another order, and float32 keeps about seven digits.
    np.testing.assert_allclose(client.predict(name, case["rows"]), case["answers"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("suffix", ["safetensors", "json"])
def test_its_model_files_load(release, suffix, remote, name):
    for kind, case in expected(release).items():
        remote.load(name + kind, release / f"{kind}.{suffix}")
        answers_as_it_did(remote, name + kind, case)


def local_copy(release, home):
    shutil.copytree(release / "store", home)
    with catalogue_of(home) as catalogue:
        catalogue.execute("UPDATE datasets SET used = strftime('%s', 'now')")  # or they would have expired
    return home


def shared_copy(release, shared):
    with psycopg.connect(shared.database) as connection:
        connection.execute(gzip.decompress((release / "postgres.sql.gz").read_bytes()))
        connection.execute("UPDATE datasets SET used = extract(epoch FROM now())")
        objects = S3(shared.blobs, connection.execute("SELECT identity FROM overall").fetchone()[0])
    objects.write("neurond-store", b"")
    for blob in (release / "store/blobs").iterdir():
        objects.upload(blob.name, blob)
    return shared


def holds_everything(client, release):
    for name, case in expected(release).items():
        answers_as_it_did(client, name, case)
    assert client.get_network("plain").aliases == {"canary": 1, "live": 2}
    assert client.rollback("plain").aliases["live"] == 1
    jobs = client.list_jobs()
    assert len(jobs) > len(expected(release)) and all(client.watch(job.id).result().live for job in jobs)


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
