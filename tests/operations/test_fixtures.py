"""What every release has written still opens, and answers as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from neurond import Client
from operations.helpers import ROOT, catalogue_of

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


def test_its_store_opens_and_takes_more(release, tmp_path):
    home = shutil.copytree(release / "store", tmp_path / "store")
    with catalogue_of(home) as catalogue:
        catalogue.execute("UPDATE datasets SET used = strftime('%s', 'now')")  # or they would have expired
    with Client(home=home) as client:
        for name, case in expected(release).items():
            answers_as_it_did(client, name, case)
        assert client.get_network("plain").aliases == {"canary": 1, "live": 2}
        assert client.rollback("plain").aliases["live"] == 1
        assert [client.watch(job.id).result().live for job in client.list_jobs()] == [True] * 4
        penguins = max(client.list_datasets(), key=lambda dataset: dataset.size_bytes)
        assert client.train("classifier", penguins, warm_start=True, epochs=1).version == 2


def test_it_holds_no_path_of_the_machine_that_made_it(release):
    everything = b"".join(path.read_bytes() for path in release.rglob("*") if path.is_file())
    assert not any(path.encode() in everything for path in (f"{ROOT}/", "/tmp/", "/home/"))
