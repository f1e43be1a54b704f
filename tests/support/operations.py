"""What the operations tests and the fault harness share."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import grpc
import numpy as np
import psutil

from neurond import Client
from support.servers import NEUROND, clean_environment, command_of, wait_for

ROOT = Path(__file__).parents[2]
X = np.random.default_rng(0).normal(size=(512, 4)).astype(np.float32)
Y = np.sin(X.sum(axis=1, keepdims=True))
LAYERS = "4,32:tanh,32:tanh,1"
PENGUINS = ROOT / "examples/penguins.csv"
FOREVER = {"epochs": 10**8, "time_limit": 600}


def patient(address, **options):
    """A client that repeats a call until the server is back, however slow the machine."""
    client = Client(address, timeout=300, **options)
    client._connection.retry_seconds = 300
    client.list_networks()
    return client


def constant(client, name, value=0.0):
    """Create a network that is live at once, and answers `value` to any row of X."""
    return client.create_network(name, "4,1", weights=[([[0, 0, 0, 0]], [value])])


def endless_job(client, name="endless", **settings):
    client.create_network(name, LAYERS, seed=0)
    return client.start_training(name, X, Y, **FOREVER | settings)


def workers(home):
    """The living worker processes of a store, whoever their parent is."""
    return [
        process
        for process in psutil.process_iter()
        if "neurond_server.jobs.worker" in (words := command_of(process)) and words[-1] == str(home)
    ]


def kill(*processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def cut_power(daemon):
    """Kill a server and its workers, so that neither sees the other die."""
    # Suspending the workers instead would not do: Linux wakes them when their parent dies.
    (server := psutil.Process(daemon.process.pid)).suspend()
    wait_for(lambda: server.status() == psutil.STATUS_STOPPED)
    kill(*workers(daemon.home))
    daemon.stop(signal.SIGKILL)


@contextlib.contextmanager
def catalogue_of(home):
    """Plain SQL on a store. While this is open, nobody else can write."""
    with contextlib.closing(sqlite3.connect(home / "catalogue.sqlite", timeout=60)) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def execute(store, statement):
    with store.database.write() as session:
        session.connection.exec_driver_sql(statement)


def let_leases_lapse(store):
    """Spares a test the wait."""
    execute(store, "UPDATE jobs SET lease_ends = 0")


def let_time_pass(store):
    """Tidy as if two days had gone by."""
    execute(store, "UPDATE blobs SET free_at = free_at - 48 * 3600")
    for path in store.blobs.folder.iterdir():
        os.utime(path, (time.time() - 48 * 3600,) * 2)
    store.tidy(None)


def plain_channel(address, *options):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), *options])


def status_of(call):
    """The name of the status that a call ends with."""
    try:
        call()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def neurond(*arguments, **environment):
    command, environment = [*NEUROND, *map(str, arguments)], {k: str(v) for k, v in environment.items()}
    return subprocess.run(
        command, env=clean_environment(**environment), capture_output=True, text=True, timeout=300
    )


def metrics(daemon):
    """Each sample of a scrape, keyed by its name and labels as written."""
    with contextlib.closing(HTTPConnection(daemon.events("serving")[0]["metrics"], timeout=60)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return {line.rpartition(" ")[0]: float(line.split()[-1]) for line in lines if not line.startswith("#")}
