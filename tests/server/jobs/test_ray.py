"""Jobs as tasks on a real Ray cluster, whose nodes come and go."""

import platform
from contextlib import closing
from importlib.metadata import version

import psutil
import pytest

from neurond import Client, JobError
from neurond_server.store import Store
from support.backends import PASSWORD
from support.operations import X, endless_job
from support.replicas import (
    assert_resumed_and_published_once,
    await_checkpoint,
    checkpoints,
    remarks,
    replica,
)
from support.samples import customers
from support.servers import command_of, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def store(new_shared, tmp_path):
    with closing(Store(tmp_path / "ours", new_shared())) as store:
        yield store


def on_ray(cluster, store, *options):
    home = store.home.with_name("server")
    return replica(home, store.shared, "--ray", cluster.address, *options, env=cluster.environment)


def tasks(node, kind="neurond job"):
    return [each for each in psutil.Process(node).children(recursive=True) if kind in str(command_of(each))]


def test_jobs_wait_for_room_and_outlive_a_node(ray_cluster, store):
    with on_ray(ray_cluster, store, "--threads", 2) as server, Client(server.address) as client:
        job, unwanted = endless_job(client, "net"), endless_job(client, "unwanted")
        wait_for(lambda: server.events("waiting for a Ray node with 2 CPUs; see --threads"))
        assert job.status().state == "queued" and unwanted.cancel().state == "cancelled"
        with pytest.raises(JobError, match="no weights"):
            unwanted.result()

        first = ray_cluster.add_node(cpus=2)
        await_checkpoint(store, job)
        assert job.status().state == "running"
        ray_cluster.kill_node(first)
        ray_cluster.add_node(cpus=2)
        assert_resumed_and_published_once(client, job, "net")
        assert remarks(client, job).count("died on Ray") == len(server.events("worker died")) == 1
        assert client.predict("net", X).shape == (len(X), 1)
        assert PASSWORD not in server.log


def test_stopping_the_server_saves_a_job_and_cancelling_keeps_its_weights(ray_cluster, store):
    server = on_ray(ray_cluster, store, "--checkpoint-seconds", 3600).launch()
    node = ray_cluster.add_node()
    try:
        with Client(server.await_serving().address) as client:
            job = endless_job(client, "net")
            next(iter(job))
            assert tasks(node) and not checkpoints(store, job)
            assert server.stop() == 0 and checkpoints(store, job)
            server.start()
            job.cancel()
            assert "cancelled" in job.result().held_back and "died" not in remarks(client, job)
    finally:
        server.stop()


def test_a_server_with_another_version_of_ray_says_so(ray_cluster, store, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'neurond_server.jobs.relay' in sys.orig_argv: import ray; ray.__version__ = '1.2.3'"
    )
    environment = ray_cluster.environment | {"PYTHONPATH": str(tmp_path)}
    with (
        replica(tmp_path / "server", store.shared, "--ray", ray_cluster.address, env=environment) as server,
        Client(server.address) as client,
    ):
        remark = next(event for event in endless_job(client, "net").events() if "died" in str(event))
    python = platform.python_version()
    assert f"cluster has Ray {version('ray')} on Python {python} and this server has Ray 1.2.3" in remark


@pytest.mark.parametrize("lost", ["its trials'", "its own"])
def test_a_search_on_two_nodes_survives_the_loss_of_one(ray_cluster, store, lost):
    nodes = [ray_cluster.add_node(), ray_cluster.add_node()]
    with on_ray(ray_cluster, store) as server, Client(server.address) as client:
        job = client.start_tuning("churn", customers(), target="churned", hidden=[16], epochs=6)

        def trials_beyond(count):
            board = (progress := job.status().progress) and progress.leaderboard
            return board and board.finished + board.pruned > count

        wait_for(lambda: trials_beyond(3), 180)
        own, other = sorted(nodes, key=lambda node: not tasks(node))
        wait_for(lambda: tasks(other, "neurond trial"))
        await_checkpoint(store, job)
        before = job.status().progress.leaderboard
        ray_cluster.kill_node(own if lost == "its own" else other)
        wait_for(lambda: trials_beyond(before.finished + before.pruned + 30), 180)
        job.cancel()
        assert job.result().scores.accuracy > 0.8
        assert [version.number for version in client.list_versions("churn")] == [1]
        assert ("died on Ray" in remarks(client, job)) == (lost == "its own")
