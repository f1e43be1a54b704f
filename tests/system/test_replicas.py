"""Two servers on one PostgreSQL and one bucket. The first reaches both through proxies."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest

from neurond import Client, InvalidInputError, NotFoundError, UnavailableError
from neurond_server.store import Shared, Store
from support.backends import PASSWORD, free_ports
from support.operations import (
    LAYERS,
    PENGUINS,
    ROOT,
    X,
    Y,
    constant,
    cut_power,
    endless_job,
    execute,
    metrics,
    workers,
)
from support.proxy import Proxy
from support.replicas import (
    assert_resumed_and_published_once,
    await_checkpoint,
    remarks,
    replica,
    runner_of,
    stopped,
)
from support.servers import command_of, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pair(new_shared, tmp_path_factory):
    shared, folder = new_shared(), tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        database, bucket = (
            stack.enter_context(closing(Proxy(url))) for url in (shared.database, shared.blobs)
        )
        first = replica(folder / "first", Shared(database.url, bucket.url), "--metrics", "127.0.0.1:0")
        servers = [first.launch(), replica(folder / "second", shared).launch()]
        for server in servers:
            stack.push(server)
        clients = [stack.enter_context(Client(server.await_serving().address)) for server in servers]
        store = stack.enter_context(closing(Store(folder / "ours", shared)))
        yield SimpleNamespace(servers=servers, clients=clients, store=store, database=database, bucket=bucket)
        assert not any(PASSWORD in server.log for server in servers)


def answer(client, name):
    return client.predict(name, X[:1]).item()


def succeeds(call):
    try:
        return call() or True
    except UnavailableError:
        return False


def under_way(pair, name):
    """A job with a checkpoint, its server and worker, and a client of the other server."""
    job = endless_job(pair.clients[0], name)
    await_checkpoint(pair.store, job)
    owner, worker = runner_of(pair.servers, job)
    return job, owner, worker, pair.clients[1 - pair.servers.index(owner)]


def test_what_is_trained_through_one_is_streamed_and_answered_by_the_other(pair, name, tmp_path):
    first, second = pair.clients
    job = first.start_training(name, PENGUINS, target="species", members=1)
    assert list(second.watch(job.id).events()) == list(job.events())
    assert job.result().scores.accuracy > 0.9
    assert np.array_equal(second.predict(name, PENGUINS), first.predict(name, PENGUINS))
    second.save(name, tmp_path / "model.safetensors")
    first.load(f"{name}-copy", tmp_path / "model.safetensors")
    assert np.array_equal(second.predict(f"{name}-copy", PENGUINS), first.predict(name, PENGUINS))
    for server in pair.servers:
        for process in (psutil.Process(server.process.pid), *workers(server.home)):
            assert PASSWORD not in " ".join(command_of(process))


def two_versions(client, name, folder):
    """Version 1 answers 1 and is live, and version 2 answers 2."""
    constant(client, name, 1), constant(client, f"{name}-two", 2)
    client.save(f"{name}-two", folder / "two.safetensors")
    client.load(name, folder / "two.safetensors")
    client.promote(f"{name}@1")


def test_promotions_and_deletions_reach_the_other(pair, name, tmp_path):
    first, second = pair.clients
    two_versions(first, name, tmp_path)
    assert answer(second, name) == 1
    first.promote(f"{name}@2")
    wait_for(lambda: answer(second, name) == 2)
    first.delete_network(name)
    with pytest.raises(NotFoundError):
        wait_for(lambda: not answer(second, name))


def calls_of(server, method):
    return sum(event["method"] == method for event in server.events("call"))


def test_a_client_can_spread_its_own_calls(pair):
    target = "ipv4:" + ",".join(server.address for server in pair.servers)
    with Client(target) as client:
        wait_for(lambda: [client.list_datasets()] and all(calls_of(s, "ListDatasets") for s in pair.servers))


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on the PATH")
def test_nginx_spreads_one_connections_calls(pair, name, tmp_path):
    address, http_address = (f"127.0.0.1:{port}" for port in free_ports(2))
    site = (ROOT / "deploy/nginx.conf").read_text()
    for number, server in enumerate(pair.servers, 1):
        site = site.replace(f"server-{number}:50051", server.address)
        site = site.replace(f"server-{number}:50080", server.url.removeprefix("http://"))
    site = site.replace("listen 50051", f"listen {address}").replace("listen 50080", f"listen {http_address}")
    site += "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "conf").write_text(f"daemon off; master_process off; pid pid; events {{}} http {{ {site} }}")
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "conf", "-e", "stderr"]) as nginx:
        try:
            wait_for((tmp_path / "pid").exists)
            with Client(address) as client:
                client.create_network(name, LAYERS)
                # More than nginx takes by default.
                rows, targets = np.tile(X, (1000, 1)), np.tile(Y, (1000, 1))
                assert client.train(name, rows, targets, max_rows=1000).live
                assert client.predict(name, rows).shape == targets.shape
                with pytest.raises(InvalidInputError, match="表表") as caught:
                    client.train(
                        f"{name}-2", {f"{'表' * 99}{n}": X[:, 0] for n in range(30)}, target="表" * 999
                    )
                assert len(str(caught.value).encode()) > 1000
                wait_for(
                    lambda: client.get_network(name) and all(calls_of(s, "GetNetwork") for s in pair.servers)
                )
            with httpx.Client(base_url=f"http://{http_address}", trust_env=False, timeout=120) as web:
                own_page = {"origin": f"http://{http_address}"}
                many = {"rows": rows[:50_000].tolist()}
                reply = web.post(f"/v1/networks/{name}/predict", json=many, headers=own_page)
                assert len(reply.json()["rows"]) == 50_000
                assert web.get("/v1/networks", headers={"origin": "http://other.example"}).status_code == 403
                job = endless_job(pair.clients[0], f"{name}-3")
                with web.stream(
                    "GET", f"/v1/jobs/{job.id}/events"
                ) as events:  # which never end by themselves
                    assert next(line for line in events.iter_lines() if line.startswith("data:"))
                job.cancel()
                wait_for(lambda: web.get("/v1/jobs") and all(calls_of(s, "ListJobs") for s in pair.servers))
        finally:
            nginx.terminate()


def test_a_job_is_cancelled_through_a_server_that_is_not_running_it(pair, name):
    job, _, _, other = under_way(pair, name)
    other.watch(job.id).cancel()
    assert "cancelled" in job.result().held_back


def test_a_stalled_owner_that_wakes_publishes_nothing(pair, name):
    job, owner, worker, other = under_way(pair, name)
    with stopped(psutil.Process(owner.process.pid), worker):
        next(event for event in other.watch(job.id).events() if "with its server" in str(event))
    wait_for(lambda: not worker.is_running())
    assert_resumed_and_published_once(other, job, name)


def test_a_worker_that_hangs_under_a_living_server_is_replaced(pair, name):
    job, _, worker, other = under_way(pair, name)
    with stopped(worker):
        wait_for(lambda: execute(pair.store, "UPDATE jobs SET heard = 1") or not worker.is_running())
    assert_resumed_and_published_once(other, job, name)
    assert "by hanging" in remarks(other, job)


@pytest.mark.parametrize("trouble", ["refusing", "swallowing"])
def test_with_the_store_away_loaded_models_answer_and_writes_fail(pair, name, trouble, monkeypatch):
    client = pair.clients[0]
    monkeypatch.setattr(client._connection, "retry_seconds", 0)
    constant(client, name, 7), constant(client, f"{name}-cold", 8)
    assert answer(client, name) == 7

    def refusal(call):
        with pytest.raises(UnavailableError) as caught:
            call()
        assert PASSWORD not in str(caught.value)
        return str(caught.value)

    calls = [
        lambda: client.delete_network(name),
        lambda: constant(client, f"{name}-new"),
        *[lambda: answer(client, f"{name}-cold")] * 20,
    ]
    with (
        ThreadPoolExecutor(len(calls)) as pool,
        getattr(pair.database, trouble)(),
        getattr(pair.bucket, trouble)(),
    ):
        refusals = [pool.submit(refusal, call) for call in calls]
        wait_for(lambda: answer(client, name) != 7 or all(each.done() for each in refusals))
        assert answer(client, name) == 7
        assert all("the database" in each.result() for each in refusals[:2])  # which a write needs first
        assert all(each.result() for each in refusals)
        assert metrics(pair.servers[0])["neurond_cache_bytes"] > 0
    wait_for(lambda: succeeds(lambda: constant(client, f"{name}-new")))
    assert (answer(client, name), answer(client, f"{name}-cold")) == (7, 8)


def test_a_promotion_that_cannot_be_fetched_leaves_the_old_version_answering(pair, name, tmp_path):
    first, second = pair.clients
    two_versions(second, name, tmp_path)
    assert answer(first, name) == 1
    with pair.bucket.refusing():
        second.promote(f"{name}@2")
        wait_for(lambda: f"cannot load {name}" in pair.servers[0].log)
        assert answer(first, name) == 1 and "the bucket" in pair.servers[0].log
    wait_for(lambda: answer(first, name) == 2)


def test_a_job_that_cannot_publish_waits_for_the_bucket(pair, name):
    with stopped(psutil.Process(pair.servers[1].process.pid)):  # so that the first gets the job
        job, owner, _, other = under_way(pair, name)
    waits = len(owner.events("waiting for the store"))
    with pair.bucket.refusing():
        job.cancel()
        wait_for(lambda: len(owner.events("waiting for the store")) > waits)
        assert job.status().state == "running"
    assert job.result().progress.epoch > 1 and len(other.list_versions(name)) == 1


def test_when_the_one_training_is_killed_the_other_finishes(pair, name):
    """Last, since it leaves one server."""
    job, owner, _, other = under_way(pair, name)
    cut_power(owner)
    assert_resumed_and_published_once(other, job, name)
    assert "with its server" in remarks(other, job) and other.predict(name, X).shape == (len(X), 1)
