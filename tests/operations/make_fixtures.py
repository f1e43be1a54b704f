"""Make a store and model files in today's formats, which every later release must open.

    python tests/operations/make_fixtures.py

They go into a folder named after this release. Those of a published release are never made again.
"""

import csv
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from neurond import Client

HERE = Path(__file__).parent
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]]


def fill(client, folder):
    """Returns each network's rows, with its answers to them."""
    with (HERE.parents[1] / "examples/penguins.csv").open() as file:
        penguins = list(csv.DictReader(file))[::4]
    small = {"members": 2, "hidden": [8], "seed": 0}
    client.create_network("plain", "2,8:tanh,1:sigmoid", seed=0)
    for _ in range(2):
        client.train("plain", XOR, [0, 1, 1, 0], epochs=500)
    client.promote("plain@1", "canary")
    client.train("classifier", penguins, target="species", **small)
    narrow = [{name: row[name] for name in ("island", "bill_depth_mm", "body_mass_g")} for row in penguins]
    client.train("regressor", narrow, target="body_mass_g", embeddings=True, **small)

    some = [*penguins[::20], penguins[0] | {"island": "Atlantis", "bill_depth_mm": None}]
    expected = {}
    for name, rows in {"plain": XOR, "classifier": some, "regressor": some}.items():
        for suffix in ("safetensors", "json"):
            client.save(name, folder / f"{name}.{suffix}")
        expected[name] = {"rows": rows, "answers": client.predict(name, rows).tolist()}
    return expected


def main():
    folder = HERE / "fixtures" / version("neurond")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as home:
        with Client(home=home) as client:
            (folder / "expected.json").write_text(json.dumps(fill(client, folder)) + "\n")
        shutil.copytree(Path(home, "blobs"), folder / "store/blobs")
        with closing(sqlite3.connect(Path(home, "catalogue.sqlite"))) as catalogue:
            catalogue.execute("VACUUM INTO ?", [str(folder / "store/catalogue.sqlite")])


if __name__ == "__main__":
    main()
