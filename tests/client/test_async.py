"""The client for asyncio."""

import asyncio
import inspect
import socket
import threading

import numpy as np
import pytest

import neurond
from neurond import AsyncClient, Client
from neurond._client.asynchronous import AsyncLearning, AsyncTrainingJob
from neurond._client.job import TrainingJob
from neurond._client.learning import Learning
from support.samples import BITS, ENDLESS, XOR, constant
from support.servers import wait_for


@pytest.fixture
def run(shared_server):
    """Runs a coroutine function with a client, and fails instead of hanging."""

    async def main(steps):
        async with asyncio.timeout(120), AsyncClient(shared_server.address) as client:
            return await steps(client)

    return lambda steps: asyncio.run(main(steps))


@pytest.fixture
def xor(remote, name):
    return remote.create_network(name, "2,8:tanh,1:sigmoid").name


async def cancelled(task):
    task.cancel()
    await asyncio.wait([task])
    return task.cancelled()


@pytest.mark.parametrize(
    ("blocking", "twin"), [(Client, AsyncClient), (TrainingJob, AsyncTrainingJob), (Learning, AsyncLearning)]
)
def test_every_method_has_a_twin(blocking, twin):
    for name in (name for name in dir(blocking) if not name.startswith("_")):
        method = getattr(twin, name, None)
        assert inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method), f"add {name}"
        assert inspect.signature(method).parameters == inspect.signature(getattr(blocking, name)).parameters


def test_a_job_is_followed_and_its_version_answers(run, xor):
    async def steps(client):
        job = await client.start_training(xor, BITS, XOR, epochs=3000, report_epochs=1000)
        assert [progress.epoch async for progress in job][-1] == 3000
        assert ((await job.result()).version, (await job.status()).id) == (1, job.id)
        assert (await client.classify(xor, BITS)).labels == XOR
        parts = [part.values async for part in client.predict_stream(xor, np.tile(BITS, (20_000, 1)))]
        assert len(parts) > 1
        assert np.vstack(parts).round().ravel().tolist() == XOR * 20_000
        async with await client.learn(xor) as stream:
            assert (await stream.send(BITS, XOR)).rows == 4
        assert stream.publication.version == 2
        with pytest.raises(neurond.NotFoundError):
            await client.predict("nothing", BITS)

    run(steps)


def test_a_callback_runs_on_the_loop_and_may_be_a_coroutine(run, xor):
    threads = []

    async def enough(_):
        await asyncio.sleep(0)
        threads.append(threading.current_thread())
        return False

    assert run(lambda client: client.train(xor, BITS, XOR, on_progress=enough, **ENDLESS)).stop == "cancelled"
    assert threads == [threading.current_thread()]


def test_cancelling_train_cancels_its_job_and_keeps_the_weights(run, xor):
    async def steps(client):
        begun = asyncio.Event()
        task = asyncio.create_task(client.train(xor, BITS, XOR, on_progress=lambda _: begun.set(), **ENDLESS))
        await begun.wait()
        assert await cancelled(task)
        assert [job.state for job in await client.list_jobs(xor)] == ["cancelled"]
        assert len(await client.list_versions(xor)) == 1

    run(steps)


@pytest.mark.parametrize("method", ["train", "start_training"])
def test_a_cancel_at_any_moment_leaves_no_job_that_nobody_holds(run, remote, xor, method):
    async def steps(client):
        for delay in np.linspace(0, 0.03, 16):
            task = asyncio.create_task(getattr(client, method)(xor, BITS, XOR, **ENDLESS))
            await asyncio.sleep(delay)
            if not await cancelled(task):
                await task.result().cancel()

    holder = remote.start_training(xor, BITS, XOR, **ENDLESS)  # the others queue, and so need no worker
    run(steps)
    assert {job.state for job in remote.list_jobs(xor) if job.id != holder.id} <= {"cancelled"}
    holder.cancel()


def test_long_waits_hold_up_no_short_call_and_leave_no_thread(run, remote, xor):
    answering = constant(remote, f"{xor}-seven", 7)

    async def steps(client):
        job = await client.start_training(xor, BITS, XOR, **ENDLESS)
        waits = [asyncio.create_task((await client.watch(job.id)).result()) for _ in range(50)]
        answers = await asyncio.gather(*(client.predict(answering, [[row]]) for row in range(200)))
        assert np.ravel(answers).tolist() == [7] * 200
        assert all(await asyncio.gather(*map(cancelled, waits)))
        assert (await job.cancel()).state in ("queued", "running")

    run(steps)
    wait_for(lambda: "neurond" not in [thread.name for thread in threading.enumerate()])


def test_a_timeout_ends_a_call_that_a_server_never_answers():
    async def steps(port):
        async with AsyncClient(f"127.0.0.1:{port}") as client:
            # Left alone, the call would fail as unavailable, and not until its connection timed out.
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.list_networks(), 0.05)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        asyncio.run(steps(silent.getsockname()[1]))


def test_local_mode_starts_off_the_loop_and_stops_on_closing(tmp_path):
    async def steps():
        client = AsyncClient(home=tmp_path / "home")
        assert not (tmp_path / "home").exists()
        assert await asyncio.gather(client.list_networks(), client.list_jobs()) == [[], []]
        await client.close()
        with pytest.raises(neurond.PreconditionError, match="closed"):
            await client.list_networks()

    asyncio.run(steps())
