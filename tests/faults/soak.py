"""Many clients predict while versions are trained and promoted: no errors, and flat memory."""

import random
from contextlib import ExitStack
from functools import partial
from statistics import median

import numpy as np

from faults.traffic import percentiles, repeating, timed
from neurond import Client
from support.operations import LAYERS, X, Y, workers
from support.servers import Daemon

_PAUSE_SECONDS = 0.05  # between one client's calls
_SAMPLES = 100
_GROWTH = 1.05  # from the run's second quarter to its last


def run(folder, seconds=600, clients=64, growth=_GROWTH):
    answers, times, memory, versions = {}, [], [], []

    def predict(client):
        reply = timed(lambda: client.predictions("soak", X[:8]), times)
        assert np.array_equal(answers.setdefault(reply.version, reply.values), reply.values)

    def change():
        versions.append(admin.train("soak", X, Y, epochs=50, seed=len(versions)).version)
        admin.promote(f"soak@{random.choice(versions)}")

    with Daemon(folder / "store") as daemon, ExitStack() as stack:
        admin, *callers = (stack.enter_context(Client(daemon.address)) for _ in range(clients + 1))
        for client in (admin, *callers):
            client._connection.retry_seconds = 0
        admin.create_network("soak", LAYERS, seed=0)
        change()
        predicting = [partial(predict, c) for c in callers]
        with repeating([change], 1.0), repeating(predicting, _PAUSE_SECONDS) as failed:
            while len(memory) < _SAMPLES and not failed.wait(seconds / _SAMPLES):
                largest = max((each.memory_info().rss for each in workers(daemon.home)), default=0)
                memory.append(
                    (sum(each.memory_info().rss for each in daemon.processes) / 2**20, largest / 2**20)
                )
        for version, values in answers.items():  # each reply came wholly from the version that it named
            assert np.array_equal(admin.predict(f"soak@{version}", X[:8]), values)
        assert {event["code"] for event in daemon.events("call")} == {"OK"}

    figures = {"predictions": len(times), **percentiles(times), "trainings_and_promotions": len(versions)}
    for name, samples in zip(("server_mib", "worker_mib"), zip(*memory, strict=True), strict=True):
        figures[name] = quarters = [round(median(part), 1) for part in np.array_split(samples, 4)]
        assert quarters[3] <= growth * quarters[1], figures
    return figures
