"""Jobs outlive their server, their worker and their watcher's connection."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest
from filelock import FileLock

from neurond import Client, JobError
from neurond.results import Progress
from neurond.v1.resources_pb2 import Job
from neurond_server.store import Store
from support.operations import (
    LAYERS,
    X,
    Y,
    catalogue_of,
    cut_power,
    endless_job,
    kill,
    let_leases_lapse,
    patient,
    workers,
)
from support.servers import Daemon, clean_environment, wait_for

TRAININGS = {
    "plain": {"epochs": 20_000, "dropout": 0.1, "report_epochs": 100},
    "restarts": {"epochs": 8000, "target_error": 1e-12, "restarts": 3, "report_epochs": 100},
    "automatic": {"epochs": 2500, "patience": 0, "members": 2, "hidden": [32]},
}


def start(client, kind, name):
    client.create_network(name, None if kind == "automatic" else LAYERS, seed=0)
    return client.start_training(name, X, Y, **TRAININGS[kind])


def worker_of(daemon, job):
    started = wait_for(lambda: [event for event in daemon.events("job started") if event["job"] == job.id])
    return psutil.Process(started[-1]["worker"])


def checkpoints(catalogue, job):
    return set(catalogue.execute("SELECT blob FROM checkpoints WHERE job_id = ?", [job.id]))


def hold_each(daemon, jobs, once):
    """Suspend each job's worker `once` it has got somewhere, so that none ends while another starts."""
    held = {}

    def all_held():
        # Both of the store's locks, so that no worker is suspended while it holds one.
        with FileLock(daemon.home / "catalogue.lock", 60, mode=0o600), catalogue_of(daemon.home) as catalogue:
            for kind, job in jobs.items():
                if kind not in held and once(catalogue, kind, job):
                    held[kind] = worker_of(daemon, job)
                    held[kind].suspend()
            wait_for(lambda: all(each.status() == psutil.STATUS_STOPPED for each in held.values()))
        return len(held) == len(jobs)

    wait_for(all_held, 180)
    return held.values()


def under_way(catalogue, kind, job):
    (message,) = catalogue.execute("SELECT message FROM jobs WHERE id = ?", [job.id]).fetchone()
    progress = Job.FromString(message).progress
    return progress.attempt > 1 if kind == "restarts" else progress.epoch > 0


@pytest.mark.slow
def test_jobs_reach_the_same_weights_through_sigterm_and_kill_9(tmp_path):
    home = tmp_path / "store"
    first = Daemon(home, "--workers", 3, "--checkpoint-seconds", 3600)
    with ThreadPoolExecutor() as pool, first, patient(first.address) as client:
        jobs = {kind: start(client, kind, kind) for kind in TRAININGS}
        watched = pool.submit(list, jobs["plain"].events())
        held = hold_each(first, jobs, under_way)
        first.process.terminate()
        wait_for(lambda: first.events("stopping"))
        for worker in held:
            worker.resume()
        assert first.process.wait(60) == 0 and not workers(home)
        with catalogue_of(home) as catalogue:
            saved = {kind: checkpoints(catalogue, job) for kind, job in jobs.items()}
        assert all(saved.values()), "SIGTERM did not checkpoint"

        with Daemon(home, "--workers", 3, "--checkpoint-seconds", 0.05, listen=first.address) as second:
            hold_each(second, jobs, lambda sql, kind, job: checkpoints(sql, job) - saved[kind])
            cut_power(second)
            with closing(Store(home)) as store:
                let_leases_lapse(store)
            second.start()
            undisturbed = {kind: start(client, kind, f"{kind}-again") for kind in TRAININGS}
            events = watched.result()
            for kind, job in jobs.items():
                assert job.result().live and undisturbed[kind].result().live
                assert np.array_equal(client.predict(kind, X), client.predict(f"{kind}-again", X)), kind

            assert events == list(client.watch(jobs["plain"].id).events()), "gaps or repeats"
    epochs = [event.epoch for event in events if isinstance(event, Progress)]
    assert epochs.count(epochs[0]) == 1, "it began anew"


def test_watchers_hear_of_a_killed_worker_and_another_takes_over(tight, caller):
    job = endless_job(caller)
    next(iter(job))
    (killed := worker_of(tight, job)).kill()
    assert "SIGKILL" in next(event for event in job.events() if isinstance(event, str))
    next(iter(job))
    assert worker_of(tight, job) != killed and not killed.is_running()


def test_a_job_that_keeps_killing_its_worker_fails_with_the_reason(tight, caller):
    job = endless_job(caller)
    wait_for(lambda: kill(*workers(tight.home)) or job.status().state == "failed")
    with pytest.raises(JobError, match="died 5 times, last of SIGKILL") as caught:
        job.result()
    assert caught.value.reason == "WORKER_DIED"


def test_a_killed_local_job_is_interrupted_and_no_server_resumes_it(tight, caller):
    script = "from support.operations import *; next(iter(endless_job(c := Client()))); print(); input()"
    environment = clean_environment(NEUROND_HOME=str(tight.home), PYTHONPATH=os.pathsep.join(sys.path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], env=environment, **pipes) as command:
        command.stdout.readline()
        orphans = psutil.Process(command.pid).children()
        command.kill()
    job = caller.watch(caller.list_jobs("endless")[0].id)
    with pytest.raises(JobError, match="went away"):
        job.result()
    assert job.status().state == "interrupted" and job.id not in str(tight.events("job started"))
    wait_for(lambda: not set(orphans) & set(workers(tight.home)))


@pytest.mark.slow
def test_local_commands_share_a_servers_store_and_leave_its_jobs_alone(tight, caller):
    def train(name):
        with Client(home=tight.home) as local:
            local.create_network(name, LAYERS)
            local.train(name, X, Y, epochs=1)
            return local.predict(name, X)

    running, waiting = endless_job(caller), endless_job(caller, "waiting")
    with ThreadPoolExecutor() as pool:
        for name, answers in zip("ab", pool.map(train, "ab"), strict=True):
            assert np.array_equal(caller.predict(name, X), answers)
    assert (running.status().state, waiting.status().state) == ("running", "queued")
    with Client(home=tight.home) as local:
        local.reset("a")
    wait_for(lambda: caller.predictions("a", X).version == 2)
