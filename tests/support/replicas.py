"""Servers on a shared store, and what tests do with their jobs."""

import contextlib

import psutil

from neurond.v1.service_pb2 import TrainRequest
from neurond_server.store.schema import jobs
from support.servers import Daemon, wait_for

BRISK = ["--lease-seconds", 2, "--checkpoint-seconds", 0.2, "--threads", 1]
_HEADWAY_SECONDS = 0.2


def replica(home, shared, *options, env=None):
    urls = {"NEUROND_DATABASE": shared.database, "NEUROND_BLOBS": shared.blobs}
    return Daemon(home, *BRISK, *options, env=urls | (env or {}))


def checkpoints(store, job):
    with store.database.read() as session:
        query = f"SELECT blob FROM checkpoints WHERE job_id = '{job.id}'"
        return set(session.connection.exec_driver_sql(query).scalars())


def await_checkpoint(store, job):
    """Wait until an endless job has saved some headway. Whoever resumes it will find its time used up."""
    wait_for(lambda: (progress := job.status().progress) and progress.seconds > _HEADWAY_SECONDS, 180)
    earlier = checkpoints(store, job)
    wait_for(lambda: checkpoints(store, job) - earlier)
    with store.database.write() as session:
        request = TrainRequest.FromString(session.one(jobs, id=job.id).request)
        request.settings.time_limit = 0.001
        session.update(jobs, jobs.c.id == job.id, request=request.SerializeToString())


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
    result = client.watch(job.id).result()
    assert result.live and result.progress.seconds > _HEADWAY_SECONDS, "it began anew"
    assert [version.number for version in client.list_versions(name)] == [1]
