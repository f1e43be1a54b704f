"""Make a store and model files in today's formats, which every later release must open.

    PYTHONPATH=tests python tests/support/make_fixtures.py NAME

They go into fixtures/NAME, named after the release or its commit. A fixture is never made again.
"""

import csv
import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from neurond import Client
from support import backends
from support.servers import NEUROND, Daemon, wait_for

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

    client.tune("tuned", penguins, target="species", trials=4, hidden=[8], seed=0)
    orders = every_kind_of_column()
    client.train("orders", orders, target="amount", **small)

    some = [*penguins[::20], penguins[0] | {"island": "Atlantis", "bill_depth_mm": None}]
    expected = {}
    asked = {"plain": XOR, "classifier": some, "regressor": some, "tuned": some, "orders": orders[:12]}
    for name, rows in asked.items():
        for suffix in ("safetensors", "json"):
            client.save(name, folder / f"{name}.{suffix}")
        expected[name] = {"rows": rows, "answers": client.predict(name, rows).tolist()}
    return expected


def every_kind_of_column():
    rng = np.random.default_rng(0)
    return [
        {
            "placed": str(np.datetime64("2022-01-01T00:00") + rng.integers(1_200_000)),
            "opens": f"{rng.integers(24)}:30",
            "member": [True, False, None][row % 3],
            "shop": f"shop {rng.integers(9)}" if row % 7 else None,
            "weight": f"{rng.integers(1, 90)} kg" if row % 5 else None,
            "embedding": rng.normal(size=3).round(2).tolist(),
            "amount": round(row % 3 + rng.normal(), 2),
        }
        for row in range(120)
    ]


def leave_jobs_unfinished(home):
    """One has a checkpoint, and the other has not begun."""
    x = np.random.default_rng(0).normal(size=(256, 2))
    with Daemon(home, "--checkpoint-seconds", 0, "--workers", 1) as daemon, Client(daemon.address) as client:
        client.create_network("halfway", "2,8:tanh,1", seed=0)
        job = client.start_training("halfway", x, np.sin(x.sum(axis=1)), epochs=30_000)
        client.start_training("waiting", x, x[:, 0] > 0, members=2, hidden=[8])
        wait_for(lambda: (progress := job.status().progress) and progress.fraction > 0.3)


def dump_as_shared(home):
    """The catalogue as this release keeps it on PostgreSQL. Its blobs are the local store's."""
    with backends.running() as make:
        shared = make()
        urls = ["--database", shared.database, "--blobs", shared.blobs]
        subprocess.run([*NEUROND, "share", "--home", home, *urls], check=True)
        schema = shared.database.rpartition("%3D")[2]
        options = ["--inserts", "--no-owner", "--schema", schema]
        dump = subprocess.check_output(["pg_dump", *options, shared.database], text=True)
    setting_up = ("--", "\\", "SET ", "SELECT pg_catalog", "CREATE SCHEMA")
    lines = [line for line in dump.splitlines() if line and not line.startswith(setting_up)]
    return "\n".join(lines).replace(f"{schema}.", "") + "\n"


def main(name):
    folder = HERE.parent / "fixtures" / name
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        with Client(home=home) as client:
            (folder / "expected.json").write_text(json.dumps(fill(client, folder)) + "\n")
        leave_jobs_unfinished(home)
        shutil.copytree(home / "blobs", folder / "store/blobs")
        with closing(sqlite3.connect(home / "catalogue.sqlite")) as catalogue:
            catalogue.execute("VACUUM INTO ?", [str(folder / "store/catalogue.sqlite")])
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(dump_as_shared(home).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
