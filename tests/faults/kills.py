"""Kill the server, a worker or all of them at random moments, under create, train, load and promote.

Clients repeat each call until it is acknowledged, so what the store must hold in the end is known
exactly: a lost write shows, and so does one that was carried out twice.
"""

import random
import signal
import time
import uuid
from collections import Counter
from functools import partial

import numpy as np

from faults.traffic import repeating
from neurond import JobError
from support.operations import LAYERS, X, Y, catalogue_of, constant, cut_power, kill, patient, workers
from support.servers import Daemon, wait_for

_VICTIMS = ["server"] * 3 + ["worker"] * 6 + ["all"]
_ORPHAN_SECONDS = 60


class Ledger:
    """Makes writes, and remembers what each network must answer."""

    def __init__(self, client, file, epochs):
        self.client, self.file, self.epochs = client, file, epochs
        self.answers, self.counts = {}, Counter()
        client.create_network("reference", LAYERS, seed=0)
        client.train("reference", X, Y, epochs=1)
        client.save("reference", file)
        self.loaded = client.predict("reference", X)
        client.train("reference", X, Y, epochs=epochs, seed=1)
        self.trained = client.predict("reference", X)  # by a job that nothing disturbed

    def write(self, trains):
        name, value = f"n{uuid.uuid4().hex}", float(random.randrange(1000))
        constant(self.client, name, value)
        assert self.client.load(name, self.file).version == 2
        self.client.promote(f"{name}@2")
        answers = [np.full_like(self.loaded, value), self.loaded]
        if trains and self._train(name):
            answers.append(self.trained)
        self.client.promote(f"{name}@1", "canary")
        self.answers[name] = answers
        self.counts["acknowledged_writes"] += 4 + trains

    def _train(self, name):
        job = self.client.start_training(name, X, Y, epochs=self.epochs, seed=1)
        try:
            assert job.result().version == 3
        except JobError as error:  # five kills in a row are, rightly, taken for the job's own fault
            assert error.reason == "WORKER_DIED", error
            self.counts["jobs_given_up"] += 1
            return False
        readings = sum(type(event).__name__ == "Reading" for event in self.client.watch(job.id).events())
        self.counts.update(jobs_finished=1, jobs_resumed_midway=int(readings > 1))
        return True

    def audit(self):
        found = {network.name: network for network in self.client.list_networks()}
        assert found.keys() == {"reference", *self.answers}
        for name, answers in self.answers.items():
            assert found[name].version_count == len(answers), name
            assert found[name].aliases == {"live": len(answers), "canary": 1}, name
            for number, expected in enumerate(answers, 1):  # loading one verifies its checksum
                assert np.array_equal(self.client.predict(f"{name}@{number}", X), expected), (name, number)
                self.counts["versions_verified"] += 1
        assert len(self.client.list_jobs()) == 2 + self.counts["jobs_finished"] + self.counts["jobs_given_up"]


def run(folder, kills=200, epochs=15_000, checkpoint_seconds=0.1, victims=_VICTIMS, seed=0):
    chance, started = random.Random(seed), time.monotonic()
    plan, bereaved = (victims * kills)[:kills], {}
    chance.shuffle(plan)
    with (
        Daemon(folder / "store", "--checkpoint-seconds", checkpoint_seconds) as daemon,
        patient(daemon.address) as client,
    ):
        ledger = Ledger(client, folder / "model.safetensors", epochs)
        with repeating([partial(ledger.write, trains) for trains in (True, False, False)], 0.5) as failed:
            for number, victim in enumerate(plan):
                if number % 4 == 0:  # or on a slow machine, every worker would die while it starts up
                    _await_training(daemon.home, failed)
                if failed.wait(chance.uniform(0, 1 if number % 4 else 0.3)):
                    break
                _strike(victim, daemon, chance, bereaved)
                late = [p for p in workers(daemon.home) if time.monotonic() > bereaved.get(p, np.inf)]
                assert not late, f"workers outlived their server: {late}"
        _strike("all", daemon, chance, bereaved)  # so that the audit reads the disk, and no cache
        ledger.audit()
    wait_for(lambda: not workers(daemon.home), _ORPHAN_SECONDS)
    with catalogue_of(daemon.home) as catalogue:
        assert catalogue.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return {"kills": dict(Counter(plan)), **ledger.counts, "seconds": round(time.monotonic() - started)}


def _await_training(home, failed):
    def checkpoints():
        with catalogue_of(home) as catalogue:
            return set(catalogue.execute("SELECT blob FROM checkpoints"))

    before = checkpoints()
    wait_for(lambda: failed.wait(0.05) or checkpoints() - before, 300)


def _strike(victim, daemon, chance, bereaved):
    if victim == "worker":
        kill(chance.choice(wait_for(lambda: [p for p in workers(daemon.home) if p not in bereaved])))
        return
    if victim == "all":
        cut_power(daemon)
    else:
        daemon.stop(signal.SIGKILL)
    for process in workers(daemon.home):
        bereaved.setdefault(process, time.monotonic() + _ORPHAN_SECONDS)
    daemon.start()
