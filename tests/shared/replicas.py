"""Servers on a shared store, and what tests do with their jobs."""

import contextlib

import psutil

from neurond.results import Progress
from operations.helpers import LAYERS, X, Y
from servers import Daemon, wait_for

BRISK = ["--lease-seconds", 2, "--checkpoint-seconds", 0.2, "--threads", 1]


def replica(home, shared, *options, env=None):
    urls = {"NEUROND_DATABASE": shared.database, "NEUROND_BLOBS": shared.blobs}
    return Daemon(home, *BRISK, *options, env=urls | (env or {}))


def start_job(client, name, seconds=2):
    """One that takes `seconds` of training on any machine, however often it is resumed."""
    client.create_network(name, LAYERS, seed=0)
    return client.start_training(name, X, Y, epochs=10**8, time_limit=seconds)


def checkpoints(store, job):
    with store.database.read() as session:
        query = f"SELECT blob FROM checkpoints WHERE job_id = '{job.id}'"
        return set(session.connection.exec_driver_sql(query).scalars())


def await_checkpoint(store, job):
    """Wait until the job has made headway, and saved it."""
    wait_for(lambda: job.status().progress and checkpoints(store, job), 180)


def runner_of(servers, job):
    """The server that first started the job, and the process that it gave it to."""

    def starts():
        return [
            (e["time"], s, e["worker"])
            for s in servers
            for e in s.events("job started")
            if e["job"] == job.id
        ]

    _, server, pid = min(wait_for(starts), key=lambda start: start[0])
    return server, psutil.Process(pid)


@contextlib.contextmanager
def stopped(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


def remarks(client, job):
    return " ".join(event for event in client.watch(job.id).events() if isinstance(event, str))


def assert_resumed_and_published_once(client, job, name):
    assert client.watch(job.id).result().live
    assert [version.number for version in client.list_versions(name)] == [1]
    epochs = [event.epoch for event in client.watch(job.id).events() if isinstance(event, Progress)]
    assert epochs.count(epochs[0]) == 1, "it began anew"
