"""The client through forks, Ctrl-C, dropped streams, a stopping server and an unusable temporary folder."""

import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from neurond import AccessError, Client
from support.operations import X, Y, constant
from support.servers import Daemon, clean_environment, wait_for

FORKING = """
import asyncio, os, signal, sys
from neurond import AsyncClient, Client, PreconditionError

def in_a_child(*actions):
    if child := os.fork():
        return print("status", os.waitpid(child, 0)[1], flush=True)
    signal.alarm(30)
    for action in actions:
        try:
            action()
            print("worked", flush=True)
        except PreconditionError as error:
            print(error.reason, flush=True)
    sys.exit()

def anew():
    with Client() as other:
        other.list_networks()

name, client = sys.argv[1], Client()
client.create_network(name, "1,1")
"""


def run_forking(script, name, **variables):
    command, environment = [sys.executable, "-c", FORKING + script, name], clean_environment(**variables)
    return subprocess.check_output(command, env=environment, text=True, timeout=120).split()


def test_a_remote_client_works_after_a_fork_unless_a_stream_was_open(shared_server, name):
    script = """
concurrent = AsyncClient()
asyncio.run(concurrent.list_networks())
in_a_child(client.list_networks, anew, lambda: asyncio.run(concurrent.list_networks()))
with client.learn(name) as stream:
    in_a_child(client.list_networks, anew, lambda: stream.send([[1]], [1]), client.close)
    print(stream.send([[1]], [1]).rows, flush=True)
in_a_child(client.list_networks)
"""
    expected = "worked worked worked status 0 FORKED FORKED FORKED worked status 0 1 worked status 0"
    assert run_forking(script, name, NEUROND_SERVER=shared_server.address) == expected.split()


@pytest.mark.slow
def test_a_forked_child_leaves_the_local_server_to_its_parent(tmp_path):
    script = """
in_a_child(client.list_networks, anew, client.close)
in_a_child()
print(len(client.list_networks()), len(os.listdir(os.environ["TMPDIR"])))
"""
    with tempfile.TemporaryDirectory() as short:
        output = run_forking(script, "net", NEUROND_HOME=str(tmp_path), TMPDIR=short)
    assert " ".join(output) == "FORKED FORKED worked status 0 status 0 1 1"


@pytest.mark.parametrize("how", ["dropped", "client closed"])
def test_an_abandoned_learn_leaves_no_thread_and_keeps_what_it_learned(shared_server, remote, name, how):
    remote.create_network(name, "4,1")
    before = set(threading.enumerate())
    with Client(shared_server.address) as client:
        stream = client.learn(name)
        stream.send(X, Y)
        versions = len(remote.list_versions(name))
        if how == "dropped":
            del stream
        else:
            client.close()
        wait_for(lambda: set(threading.enumerate()) <= before, 20)
    wait_for(lambda: len(remote.list_versions(name)) == versions + 1)


@pytest.mark.parametrize("is_stream", [False, True])
def test_streams_still_work_after_ctrl_c_within_grpc(shared_server, name, is_stream):
    def press_as_a_lock_is_about_to_be_released(frame, event, _):
        is_grpcs = frame.f_back.f_globals["__name__"].startswith("grpc")
        if event == "call" and frame.f_code is threading.Condition.__exit__.__code__ and is_grpcs:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    with Client(shared_server.address) as client:
        client.create_network(name, "4,1")
        job = client.watch(client.train(name, X, Y, epochs=1).job_id)
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(press_as_a_lock_is_about_to_be_released)
            job.result() if is_stream else job.status()
        results = []
        threading.Thread(target=lambda: results.append(job.result()), daemon=True).start()
        assert wait_for(lambda: results)[0].live


def test_a_call_that_the_server_cancels_is_repeated():
    codes = [None, grpc.StatusCode.CANCELLED, grpc.StatusCode.CANCELLED, None]

    def answer(_, context):
        return context.abort(code, "") if (code := codes.pop(0)) else b""

    methods = {"ListNetworks": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("neurond.v1.NetworkService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    with Client(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}") as client:
        server.start()
        assert client.list_networks() == client.list_networks() == codes == []
    server.stop(0).wait()


@pytest.mark.slow
def test_sixteen_threads_predict_through_a_restart(tmp_path):
    answers, done = [], threading.Event()

    def predict():
        while not done.is_set():
            answers.append(client.predict("net", X[:1]).item())

    with (
        Daemon(tmp_path / "store", closed=True) as daemon,
        Client(daemon.address, home=daemon.home) as client,
        ThreadPoolExecutor(16) as pool,
    ):
        client._connection.retry_seconds = 120
        constant(client, "net", 7)
        callers = [pool.submit(predict) for _ in range(16)]
        try:
            wait_for(lambda: len(answers) > 200)
            daemon.stop()
            answers.clear()
            daemon.start()
            wait_for(lambda: len(answers) > 200)
        finally:
            done.set()
        assert [each.exception() for each in callers] == [None] * 16
    assert set(answers) == {7}


@pytest.mark.parametrize("folder", ["long" * 30, "absent/folder"])
def test_local_mode_starts_with_no_room_for_its_socket_and_stays_closed(tmp_path, monkeypatch, folder):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    with Client(home=tmp_path / "home") as client:
        assert client.list_networks() == []
        with Client(client._connection._route.target, home=tmp_path) as stranger, pytest.raises(AccessError):
            stranger.list_networks()
    assert not any(long.iterdir())
