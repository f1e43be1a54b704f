"""Damage a store in every way that an accident might, while it is backed up and used.

Each version answers a number of its own, so a wrong answer shows. After each accident, intact versions must
answer as they did, damaged ones must be refused and named, and no good file may have been overwritten.
"""

import contextlib
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from functools import partial

import pytest

from faults.traffic import repeating
from neurond import Client, DamagedError, LimitError, NeurondError
from support.operations import X, catalogue_of, constant, endless_job


def cut(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size))


def flip(path, chance):
    content = bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    path.write_bytes(content)


def delete(path, _chance):
    path.unlink()


HARMS = [cut, flip, delete]


@contextlib.contextmanager
def small_disk(folder):
    """A folder on a disk of its own, or None where that takes rights that this account lacks."""
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True
    ).returncode:
        yield None
        return
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as file, contextlib.suppress(OSError):
        for _ in range(8192):
            file.write(bytes(4096))
    yield
    (disk / "filler").unlink()


class Trial:
    """One store, and what each of its networks must answer."""

    def __init__(self, folder, chance, counts):
        self.folder, self.home, self.chance, self.counts = folder, folder / "store", chance, counts
        self.values = {}
        with self.open() as client:
            for _ in range(4):
                self.add(client)

    def open(self, home=None):
        """As if long after the last command: nothing is spared for being new."""
        for path in (home or self.home).glob("blobs/*"):
            os.utime(path, (0, 0))
        return Client(home=home or self.home)

    def add(self, client):
        constant(client, name := f"n{self.chance.getrandbits(48)}", value := self.chance.randrange(10**6))
        self.values[name] = value

    def audit(self, client, values=None):
        for name, value in (self.values if values is None else values).items():
            assert client.predict(name, X[:2]).tolist() == [[value]] * 2, name
            self.counts["versions_verified"] += 1

    def harm_a_version(self, harm):
        name, saved, backup = (
            self.chance.choice(list(self.values)),
            self.folder / "saved",
            self.folder / "tar",
        )
        with self.open() as client:
            client.save(name, saved), client.backup(backup)
        good = saved.read_bytes(), backup.read_bytes()
        harm(*self.home.glob(f"blobs/model-{name}-*"), self.chance)
        with self.open() as client:
            for use in (
                partial(client.predict, name, X),
                partial(client.save, name, saved),
                partial(client.backup, backup),
            ):
                with pytest.raises(DamagedError, match=f"{name}@. is damaged"):
                    use()
            assert (saved.read_bytes(), backup.read_bytes()) == good
            (damage,) = client.check().damaged
            self.audit(client, {other: value for other, value in self.values.items() if other != name})
            self.counts["damage_reported"] += 1
            subprocess.run(["tar", "-xf", backup, "-C", self.home, f"blobs/{damage.file}"], check=True)
            self.audit(client)
            assert not client.check().damaged

    def remove_the_catalogue(self):
        catalogue = self.home / "catalogue.sqlite"
        aside = catalogue.rename(self.folder / "aside")
        for problem in ("is missing", "is empty"):
            with pytest.raises(NeurondError, match=f"catalogue {problem}"):
                self.open()
            catalogue.touch()
        aside.replace(catalogue)
        with self.open() as client:
            self.audit(client)

    def swap_in_an_older_catalogue(self):
        catalogue, before = self.home / "catalogue.sqlite", dict(self.values)
        older = shutil.copy(catalogue, self.folder / "older")
        with self.open() as client:
            self.add(client)
        newer = catalogue.rename(self.folder / "newer")
        shutil.move(older, catalogue)
        with self.open() as client:
            self.audit(client, before)
            assert client.check().unused_files >= 1
            for name in before:  # the worst that it could do
                client.delete_network(name)
        with catalogue_of(self.home) as rows:
            rows.execute("UPDATE blobs SET free_at = 0")
        self.open().close()
        newer.replace(catalogue)
        with self.open() as client:
            self.audit(client)

    def back_up_under_traffic(self):
        def churn():
            constant(client, "passing"), client.delete_network("passing")

        with self.open() as client:
            job, before = endless_job(client), dict(self.values)
            with repeating([churn, partial(self.audit, client, before)], 0):
                next(iter(job))
                for number in range(3):
                    client.backup(self.folder / f"{number}.tar")
            client.delete_network("endless")
        for number in range(3):
            with self.open(self.folder / f"restored{number}") as client:
                client.restore(self.folder / f"{number}.tar")
                self.audit(client, before)
                assert not client.check().damaged
                self.counts["backups_restored"] += 1

    def fill_the_disk(self):
        with small_disk(self.folder / "disk") as disk:
            if not disk:
                return
            home, (doomed, *kept) = shutil.copytree(self.home, disk / "store"), self.values
            with filled(disk), self.open(home) as client:
                with pytest.raises(LimitError, match="disk is full"):
                    client.upload(os.urandom(5 << 20))
                assert (
                    client.predict(doomed, b"1,2,3,4\n" * 50_000).tolist() == [[self.values[doomed]]] * 50_000
                )
                client.backup(self.folder / "from a full disk.tar")
                client.delete_network(doomed)
                self.audit(client, {name: self.values[name] for name in kept})
                assert not client.check().damaged
            self.counts["full_disks"] += 1


def run(folder, rounds=25, seed=0):
    chance, counts, started = random.Random(seed), Counter(), time.monotonic()
    for number in range(rounds):
        (folder / str(number)).mkdir()
        trial = Trial(folder / str(number), chance, counts)
        accidents = [partial(trial.harm_a_version, harm) for harm in HARMS]
        accidents += [trial.remove_the_catalogue, trial.swap_in_an_older_catalogue]
        accidents += [trial.back_up_under_traffic, trial.fill_the_disk]
        for accident in chance.sample(accidents, len(accidents)):
            accident()
            counts["accidents"] += 1
    return {**counts, "seconds": round(time.monotonic() - started)}
