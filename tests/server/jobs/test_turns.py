"""Jobs take turns at the memory, and one that hangs is told from one that waits or works."""

import os
import random
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import psutil
import pytest

from neurond import Client, JobError
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.jobs.reservation import CrowdedOutError, Reservation
from neurond_server.jobs.watchdog import Watchdog
from support.operations import FOREVER, X, Y, kill, patient
from support.servers import Daemon, clean_environment, wait_for

LARGE = {"hidden": [900, 900], "members": 1, "embeddings": False, "patience": 0}  # about 43 MiB
CHECK_SECONDS = 0.1

# Workers print as they start, and check themselves often. The first to find the file `deadlock` deadlocks.
SITECUSTOMIZE = f"""
import pathlib, sys, threading

if "neurond_server.jobs.worker" in sys.orig_argv:
    from neurond_server.store import Store
    from nn_core.training.trainer import Trainer

    print("an agent has started", flush=True)
    advance, start, trigger = Trainer.advance, Store.__init__, pathlib.Path(__file__).with_name("deadlock")

    def advance_or_deadlock(trainer, *arguments):
        if trainer.network.architecture.inputs > 1 and trigger.exists():
            trigger.unlink()
            threading.Event().wait()
        advance(trainer, *arguments)

    Trainer.advance = advance_or_deadlock
    Store.__init__ = lambda store, home, shared, _: start(store, home, shared, {CHECK_SECONDS})
"""
LOCAL_COMMAND = f"""
from neurond_server.common.limits import LIMITS
from support.operations import *

LIMITS.configure({{"job_memory_mib": 60}})
for event in Client().start_training("local", X, Y, **FOREVER, **{LARGE}).events():
    print(type(event).__name__, flush=True)
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turns")
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    options = "--limit", "job_memory_mib=60", "--threads", 1
    with Daemon(folder / "store", *options, env={"PYTHONPATH": str(folder)}) as daemon:
        yield daemon


@pytest.mark.slow
def test_the_second_job_waits_its_turn_and_a_killed_one_leaves_nothing_behind(daemon):
    environment = clean_environment(NEUROND_HOME=str(daemon.home), PYTHONPATH=os.pathsep.join(sys.path))
    with (
        Client(daemon.address) as client,
        subprocess.Popen(
            [sys.executable, "-c", LOCAL_COMMAND], env=environment, stdout=subprocess.PIPE
        ) as first,
    ):
        try:
            next(line for line in first.stdout if line.startswith(b"Progress"))
            second, third = (client.start_training(name, X, Y, **FOREVER, **LARGE) for name in "ab")
            for job in (second, third):
                assert "Waiting for other jobs to free memory" in next(job.events())
            modes = [path.stat().st_mode for path in (daemon.home / "reservations").iterdir()]
            assert [stat.S_IMODE(mode) for mode in modes] == [0o600] * 3
            third.cancel()
            with pytest.raises(JobError, match="cancelled"):
                third.result()
            time.sleep(10 * CHECK_SECONDS)
            assert second.status().progress is None and not daemon.events("job hangs")
        finally:
            kill(*psutil.Process(first.pid).children(), psutil.Process(first.pid))
        next(iter(second))
        second.cancel()
        assert not second.result().live
    wait_for(lambda: not list((daemon.home / "reservations").iterdir()))


@pytest.mark.slow
def test_a_resumed_job_that_is_cancelled_while_it_waits_for_memory_keeps_its_weights(tmp_path):
    home = tmp_path / "store"
    with (
        Daemon(home, "--limit", "job_memory_mib=60", "--threads", 1) as daemon,
        patient(daemon.address) as client,
    ):
        job = client.start_training("net", X, Y, **FOREVER, **LARGE)
        next(progress for progress in job if progress.epoch > 1)
        daemon.stop()  # which saves a checkpoint
        with Reservation(home, lambda _: nullcontext()) as other_job:
            other_job.grow_to(60 * MIB)
            daemon.start()
            next(event for event in client.watch(job.id).events() if "Waiting for other jobs" in str(event))
            job.cancel()
            time.sleep(5 * CHECK_SECONDS)  # for its worker to notice
        assert not job.result().live
        assert np.isfinite(client.predict("net@1", X)).all()


def test_a_search_keeps_within_a_low_limit(daemon):
    with Client(daemon.address) as client:
        client.train("tuned", X, Y, epochs=1)  # the version before takes memory too
        assert client.tune("tuned", X, Y, trials=2, epochs=1).progress.leaderboard.finished


@pytest.mark.slow
def test_a_deadlocked_training_is_resumed(daemon):
    (daemon.home.parent / "deadlock").touch()
    with Client(daemon.address) as client:
        job = client.start_training("stuck", X, Y, epochs=2)
        assert "The worker died by hanging. Resuming with another." in list(job.events())
        assert job.result().live


def test_growing_jobs_never_pass_the_limit_together_and_all_finish(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "job_memory_mib", 100)
    held, totals, crowded_out = dict.fromkeys(range(8), 0), [], []

    def job(seed):
        sizes = sorted(random.Random(seed).sample(range(1, 101), 4))
        with Reservation(tmp_path, lambda _: nullcontext()) as reservation:
            while held[seed] < sizes[-1]:
                try:
                    for size in sizes:
                        reservation.grow_to(size * MIB)
                        held[seed] = size
                        totals.append(sum(held.values()))
                        time.sleep(0.005)
                except CrowdedOutError:
                    held[seed] = 0
                    crowded_out.append(seed)
                    reservation.await_turn()
            held[seed] = 0

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, held, timeout=60))
    assert crowded_out and max(totals) <= 100


def test_a_refused_attempt_to_grow_holds_nothing_back_from_others(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "job_memory_mib", 100)
    with Reservation(tmp_path, nullcontext) as search, Reservation(tmp_path, nullcontext) as other:
        assert not search.try_grow_to(101 * MIB)
        assert search.try_grow_to(30 * MIB) and other.try_grow_to(50 * MIB)
        assert not search.try_grow_to(60 * MIB)
        assert other.try_grow_to(70 * MIB) and search.peak_mib == 30


def test_a_later_job_cannot_take_what_an_earlier_one_waits_for(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "job_memory_mib", 100)
    waits = threading.Event()

    def reservation():
        return Reservation(tmp_path, lambda _: nullcontext(waits.set()))

    with reservation() as large, ThreadPoolExecutor() as pool:
        with reservation() as running, reservation() as late:
            running.grow_to(50 * MIB)
            granted = pool.submit(large.grow_to, 90 * MIB)
            assert waits.wait(60)
            with pytest.raises(CrowdedOutError):
                late.grow_to(20 * MIB)
        granted.result(60)


@pytest.mark.parametrize(
    ("cpu_share", "steps", "waits", "most_step_seconds", "hangs"),
    [
        (0, False, False, None, True),
        (0.005, False, False, None, True),  # only its reports go on
        (1, False, False, 300, True),  # its threads spin
        (1, False, False, None, False),
        (0.05, False, False, 300, False),  # one long step on a crowded machine
        (0, True, False, 300, False),
        (0, False, True, 300, False),
    ],
)
def test_what_counts_as_hanging(cpu_share, steps, waits, most_step_seconds, hangs, monkeypatch):
    class Clock:
        used = 0.0
        process_time = classmethod(lambda clock: clock.used)
        thread_time = float

    monkeypatch.setattr("neurond_server.jobs.watchdog.time", Clock)
    monkeypatch.setenv("NEUROND_THREADS", "2")
    watchdog, verdicts = Watchdog(), []
    if most_step_seconds:
        watchdog.limit_steps(most_step_seconds)
    with watchdog.waiting() if waits else nullcontext():
        for _ in range(100):
            Clock.used += 10 * cpu_share
            if steps:
                watchdog.step()
            verdicts.append(watchdog.hangs(10))
    assert any(verdicts) == hangs
