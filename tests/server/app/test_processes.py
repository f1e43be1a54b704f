"""A server of several processes acts as one."""

import errno
import signal
import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import grpc
import httpx
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond.v1 import service_pb2 as pb
from neurond.v1.monitoring_pb2 import ListTrafficRequest, MonitorRequest
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond.v1.tokens_pb2 import RevokeTokenRequest
from neurond_server.app import followers
from neurond_server.common import processes
from neurond_server.common.errors import ServiceError
from neurond_server.common.processes import Link, Processes, ProcessTask
from support.operations import LAYERS, X, Y, constant, plain_channel
from support.servers import Daemon, can_join, wait_for

TOKEN = "a" * 16
ROW = {"rows": [{"list_value": {"values": [{"number_value": 1}] * 4}}]}
COUNT = 3
PLAIN = {"trust_env": False, "verify": False, "timeout": 120}  # loading certificates is slow


def header(token=TOKEN):
    return [("authorization", f"Bearer {token}")]


def callers_of(process):
    return {each.raddr for each in process.net_connections() if each.status == psutil.CONN_ESTABLISHED}


@contextmanager
def one_for_each(daemon, connect):
    """A connection to each process, the main one first. The kernel chooses, so this takes some tries."""
    everyone, found = daemon.processes, {}

    def reaches_the_last():
        before = [callers_of(each) for each in everyone]
        connection = connect(stack)
        owner = next(i for i, each in enumerate(everyone) if callers_of(each) - before[i])
        found.setdefault(owner, connection)
        return len(found) == len(everyone)

    with ExitStack() as stack:
        wait_for(reaches_the_last)  # a replacement is counted before it listens
        yield [found[index] for index in range(len(everyone))]


def stubs_of(daemon):
    def connect(stack):
        channel = stack.enter_context(plain_channel(daemon.address, ("grpc.use_local_subchannel_pool", 1)))
        (stub := NetworkServiceStub(channel)).ListNetworks(pb.ListNetworksRequest(), metadata=header())
        return stub

    return one_for_each(daemon, connect)


def answer(stub, network, token=TOKEN):
    return stub.Predict(pb.PredictRequest(network=network, inputs=ROW), metadata=header(token)).predictions


def metric(daemon, name, **labels):
    text = httpx.get(f"http://{daemon.events('serving')[0]['metrics']}/metrics", **PLAIN).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    options = "--processes", COUNT, "--metrics", "127.0.0.1:0", "--limit", "streams=4", "--admin-token", TOKEN
    with Daemon(tmp_path_factory.mktemp("processes") / "home", *options) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def admin(daemon):
    with Client(daemon.address, token=TOKEN) as client:
        yield client


@pytest.fixture
def stubs(daemon):
    with stubs_of(daemon) as stubs:
        assert len(stubs) == COUNT
        yield stubs


def test_a_promotion_through_any_process_shows_in_the_next_answer_of_all(daemon, admin, stubs):
    def connect(stack):
        web = stack.enter_context(httpx.Client(base_url=daemon.url, headers=header(), **PLAIN))
        web.post("/v1/networks/moved/predict", json={"rows": [[1] * 4]}).raise_for_status()
        return web

    constant(admin, "moved"), admin.reset("moved")
    with one_for_each(daemon, connect) as webs:
        for turn in range(12):
            number = 1 + turn % 2
            stubs[turn % COUNT].SetAlias(pb.SetAliasRequest(network=f"moved@{number}"), metadata=header())
            replies = [web.post("/v1/networks/moved/predict", json={"rows": [[1] * 4]}) for web in webs]
            assert [reply.json()["version"] for reply in replies] == [number] * COUNT
            assert [answer(stub, "moved").version for stub in stubs] == [number] * COUNT


def test_a_job_through_a_follower_is_run_and_then_served_by_all(admin, stubs):
    admin.create_network("trained", LAYERS, seed=0), admin.train("trained", X, Y, epochs=1)
    assert {answer(stub, "trained").version for stub in stubs} == {1}
    targets = {"rows": [{"number_value": 1}]}
    request = pb.TrainRequest(
        network="trained", inputs=ROW, targets=targets, settings={"epochs": 1}, promote=True
    )
    assert list(stubs[-1].Train(request, metadata=header()))[-1].event.finished.HasField("publication")
    assert {answer(stub, "trained").version for stub in stubs} == {2}


def test_a_revoked_token_is_refused_by_all_at_once(admin, stubs):
    constant(admin, "guarded")
    for turn, revoker in enumerate(stubs):
        secret = admin.create_token(f"brief{turn}", role="predict", networks="*").secret
        assert all(answer(stub, "guarded", secret).rows for stub in stubs)
        revoker.RevokeToken(RevokeTokenRequest(name=f"brief{turn}"), metadata=header())
        for stub in stubs:
            with pytest.raises(grpc.RpcError, match="has been revoked"):
                answer(stub, "guarded", secret)


def test_metrics_and_monitoring_add_up(daemon, admin, stubs):
    admin.create_network("counted", LAYERS, seed=0), admin.train("counted", X, Y, epochs=1)
    for turn in (1, 2):
        for stub in stubs * 5:
            answer(stub, "counted")
        watched = stubs[turn].Monitor(MonitorRequest(network="counted"), metadata=header())
        assert watched.rows == turn * 5 * COUNT
        assert metric(daemon, "neurond_predicted_rows_total", network="counted") == turn * 5 * COUNT
        wait_for(lambda: metric(daemon, "neurond_prediction_calls_total", network="counted") == watched.rows)  # noqa: B023
    for stub in stubs:
        listed = stub.ListTraffic(ListTrafficRequest(), metadata=header()).traffic
        assert [each.recent_calls.calls for each in listed if each.network == "counted"] == [watched.rows]
    resident = sum(each.memory_info().rss for each in daemon.processes)
    assert metric(daemon, "process_resident_memory_bytes") == pytest.approx(resident, rel=0.1)


def test_a_tokens_streams_are_limited_over_all_processes(daemon, admin, stubs):
    def requests():
        yield pb.PredictStreamRequest(network="streamed", inputs=ROW)
        done.wait()

    constant(admin, "streamed")
    done, streams = threading.Event(), []
    wait_for(lambda: metric(daemon, "neurond_open_streams") == 0)
    try:
        for stub in (stubs * 2)[:4]:
            streams.append(stub.PredictStream(requests(), metadata=header()))
            next(streams[-1])
        assert metric(daemon, "neurond_open_streams") == 4
        for stub in stubs:
            with pytest.raises(grpc.RpcError, match="streams=4"):
                next(stub.PredictStream(requests(), metadata=header()))
    finally:
        done.set()


def test_another_program_cannot_join_its_ports(daemon):
    assert not can_join(daemon.address) and not can_join(daemon.url.removeprefix("http://"))


@pytest.mark.slow
@pytest.mark.parametrize("option", ["listen", "http"])
def test_another_server_cannot_join_its_ports(daemon, tmp_path, option):
    address = daemon.address if option == "listen" else daemon.url.removeprefix("http://")
    other = Daemon(tmp_path / "home", "--processes", 2, f"--{option}", address).launch()
    assert other.process.wait(60) == 1
    assert f"cannot listen on {address}" in " ".join(other.log.split())


@pytest.mark.slow
def test_a_follower_that_dies_is_replaced_and_no_count_falls(daemon, admin):
    constant(admin, "survivor")
    with stubs_of(daemon) as stubs:
        answer(stubs[-1], "survivor")
        assert metric(daemon, "neurond_predicted_rows_total", network="survivor") == 1
        daemon.processes[-1].kill()
        stubs[1].ResetNetwork(pb.ResetNetworkRequest(network="survivor"), metadata=header())
    wait_for(lambda: daemon.events("a process ended, and will be replaced"))
    wait_for(lambda: metric(daemon, "neurond_processes") == COUNT)
    with stubs_of(daemon) as stubs:
        assert [answer(stub, "survivor").version for stub in stubs] == [2] * COUNT
    assert metric(daemon, "neurond_predicted_rows_total", network="survivor") == 1 + COUNT
    wait_for(lambda: not can_join(daemon.address))  # it is open while the new one binds it


@pytest.mark.slow
def test_a_follower_that_is_stopped_is_replaced_and_a_promotion_meanwhile_succeeds(daemon, admin):
    constant(admin, "stuck"), admin.reset("stuck")
    with stubs_of(daemon) as stubs:
        (stopped := daemon.processes[-1]).suspend()
        stubs[0].SetAlias(pb.SetAliasRequest(network="stuck@1"), metadata=header())
    assert [each["process"] for each in daemon.events("a process does not respond")] == [stopped.pid]
    wait_for(lambda: metric(daemon, "neurond_processes") == COUNT)
    with stubs_of(daemon) as stubs:
        assert [answer(stub, "stuck").version for stub in stubs] == [1] * COUNT


@pytest.mark.slow
def test_no_process_is_ready_while_the_main_one_is_stopped(daemon):
    def connect(stack):
        channel = stack.enter_context(plain_channel(daemon.address, ("grpc.use_local_subchannel_pool", 1)))
        is_serving(stub := HealthStub(channel))
        return stub

    def is_serving(stub):
        return stub.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING

    with one_for_each(daemon, connect) as (_, *stubs):
        assert all(map(is_serving, stubs))
        (main := daemon.processes[0]).suspend()
        try:
            wait_for(lambda: not any(map(is_serving, stubs)))
        finally:
            main.resume()
        wait_for(lambda: all(map(is_serving, stubs)))


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_main_one(tmp_path, how):
    with Daemon(tmp_path / "home", "--processes", 2, "--admin-token", TOKEN) as daemon:
        with Client(daemon.address, token=TOKEN) as client, stubs_of(daemon) as stubs:
            client.create_network("last", LAYERS, seed=0), client.train("last", X, Y, epochs=1)
            answer(stubs[1], "last")
        follower = daemon.processes[1]
        assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
        wait_for(lambda: not follower.is_running() or follower.status() == psutil.STATUS_ZOMBIE)
        with Client(daemon.start().address, token=TOKEN) as client:  # on the same port, which must be free
            assert how == signal.SIGKILL or client.monitor("last").rows == 1


@pytest.mark.slow
def test_a_follower_starts_although_a_library_prints(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('an agent has started')")
    with Daemon(tmp_path / "home", "--processes", 2, env={"PYTHONPATH": str(tmp_path)}) as daemon:
        follower = daemon.processes[1]
        assert psutil.CONN_LISTEN in {each.status for each in follower.net_connections()}


@pytest.mark.slow
def test_a_server_that_is_stopped_as_it_starts_does_not_say_that_it_serves(tmp_path):
    daemon = Daemon(tmp_path / "home", "--processes", 2).launch()
    (follower,) = wait_for(lambda: daemon.processes[1:], 180)
    follower.suspend()
    daemon.process.terminate()
    wait_for(lambda: daemon.events("stopping"))
    follower.kill()
    assert daemon.process.wait(60) == 0
    assert '"serving"' not in daemon.log.partition('"stopping"')[2]


def test_a_link_outlasts_a_shortage_of_threads_and_files(monkeypatch):
    def failing_once(owner, name, error):
        def fail(*_, **__):
            monkeypatch.setattr(owner, name, working)
            raise error

        working = getattr(owner, name)
        monkeypatch.setattr(owner, name, fail)
        return lambda: getattr(owner, name) is not fail

    monkeypatch.setattr(processes, "_PING_SECONDS", 0.01)
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    main, follower = Processes(), Processes()
    follower.tasks = {ProcessTask.REFRESH_VERSIONS: lambda: "done"}
    main.join(link := Link(ours)), follower.join(other_end := Link(theirs))
    (watching := threading.Thread(target=link.watch, args=(6000, print), daemon=True)).start()
    wait_for(failing_once(link, "send", OSError(errno.EMFILE, "Too many open files")))
    monkeypatch.setattr(processes, "threading", threads := SimpleNamespace(Thread=threading.Thread))
    wait_for(failing_once(threads, "Thread", RuntimeError("can't start new thread")))
    assert main.run(ProcessTask.REFRESH_VERSIONS) == ["done"] and watching.is_alive()
    ours.shutdown(socket.SHUT_RDWR)
    assert link.ended.wait(60) and other_end.ended.wait(60)


def test_a_silent_process_fails_only_the_tasks_that_need_it(monkeypatch):
    monkeypatch.setattr(processes, "_STORE_SECONDS", 0.01)
    monkeypatch.setattr(processes, "_OTHER_SECONDS", 0.01)
    ours, silent = socket.socketpair(type=socket.SOCK_SEQPACKET)
    main = Processes()
    main.tasks = dict.fromkeys(ProcessTask, lambda: "done")
    main.join(link := Link(ours))
    with silent:
        for _ in range(1000):  # more than its socket holds
            main.notify(ProcessTask.DELIVER_EVENTS)
        assert main.run(ProcessTask.REPORT_METRICS) == ["done"]
        with pytest.raises(ServiceError, match="does not respond"):
            main.run(ProcessTask.REFRESH_VERSIONS)
    assert link.ended.wait(60)
    assert main.run(ProcessTask.REFRESH_VERSIONS) == ["done"]


@pytest.mark.parametrize(
    ("cores", "gib", "options", "expected"),
    [
        (2, 24, {}, 2),
        (8, 2, {}, 1),
        (16, 16, {}, 4),
        (16, 16, {"workers": 0}, 7),
        (16, 256, {}, 16),
        (16, 256, {"database": "postgresql://"}, 4),
        (1, 1, {"processes": 5}, 5),
    ],
)
def test_the_default_suits_the_cores_and_the_memory(monkeypatch, cores, gib, options, expected):
    monkeypatch.setattr(followers, "available_cores", lambda: cores)
    monkeypatch.setattr(followers, "available_memory", lambda: gib << 30)
    assert followers.process_count(replace(ServerOptions(), **options)) == expected
