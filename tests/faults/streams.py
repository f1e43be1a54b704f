"""Open progress streams do not hold up Predict or health."""

from concurrent.futures import ThreadPoolExecutor

from grpc_health.v1 import health_pb2, health_pb2_grpc

from faults.traffic import percentiles, timed
from neurond import Client
from support.operations import X, constant, endless_job, plain_channel
from support.servers import Daemon, wait_for


def run(folder, streams=200, calls=5000):
    following = set()

    def follow(number):
        events = []
        for event in watcher.watch(job.id).events():
            following.add(number)
            events.append(event)
        return events

    def measure():
        predicts, checks = [], []
        for _ in range(calls):
            timed(lambda: client.predict("served", X[:1]), predicts)
            reply = timed(lambda: health.Check(health_pb2.HealthCheckRequest(), timeout=60), checks)
            assert reply.status == reply.SERVING
        return {"predict": percentiles(predicts), "health": percentiles(checks)}

    with (
        ThreadPoolExecutor(streams) as pool,
        Daemon(folder / "store") as daemon,
        Client(daemon.address) as client,
        Client(daemon.address) as watcher,
        plain_channel(daemon.address) as channel,
    ):
        health = health_pb2_grpc.HealthStub(channel)
        constant(client, "served")
        job = endless_job(client)
        next(iter(job))
        figures = {"with_1_stream": measure()}
        histories = [pool.submit(follow, number) for number in range(streams)]
        wait_for(lambda: len(following) == streams)
        figures[f"with_{streams}_more"] = measure()
        assert not any(history.done() for history in histories)
        job.cancel()
        whole = list(client.watch(job.id).events())
        assert all(history.result() == whole for history in histories)
    return figures | {"events_each": len(whole)}
