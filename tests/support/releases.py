"""The stores and model files that earlier releases wrote, and what they must still hold."""

import gzip
import json
import shutil

import numpy as np
import psycopg

from neurond_server.store.s3 import S3
from support.operations import ROOT, catalogue_of

RELEASES = sorted((ROOT / "tests/fixtures").iterdir())


def expected(release):
    return json.loads((release / "expected.json").read_text())


def answers_as_it_did(client, name, case):
    # Another CPU sums in another order, and float32 keeps about seven digits.
    np.testing.assert_allclose(client.predict(name, case["rows"]), case["answers"], rtol=1e-4, atol=1e-5)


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
