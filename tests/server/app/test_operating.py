"""Options, metrics and stopping."""

import os
import queue
import signal
import sys
from dataclasses import asdict

import psutil
import pytest
import typer
from grpc_health.v1 import health_pb2, health_pb2_grpc

from neurond import Client, NeurondError, NotFoundError
from neurond.cli import app
from neurond.v1 import service_pb2 as pb
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond_server.app import daemon
from neurond_server.common.limits import Limits
from support.operations import ROOT, X, constant, endless_job, metrics, plain_channel, workers
from support.servers import Daemon, wait_for

SERVE = typer.main.get_command(app).commands["serve"]


@pytest.fixture
def options_of(monkeypatch):
    """What `neurond serve` would run with."""

    def parse(*words):
        found = []
        monkeypatch.setattr(daemon, "serve", found.append)
        SERVE.main(list(words), standalone_mode=False)
        return found[0]

    return parse


@pytest.mark.parametrize("option", SERVE.params, ids=lambda option: option.name)
def test_every_option_is_also_a_variable_and_is_documented(option, options_of, monkeypatch):
    value, flag = "streams=7" if option.name == "limit" else "7", option.opts[0]
    default, flagged = options_of(), options_of(flag) if option.is_flag else options_of(flag, value)
    monkeypatch.setenv(f"NEUROND_{option.name.upper()}", "1" if option.is_flag else value)
    assert options_of() == flagged != default
    assert f"| `{flag}" in (ROOT / "docs/deployment.md").read_text()


def test_every_limit_is_documented():
    assert all(f"| `{name}` |" in (ROOT / "docs/limits.md").read_text() for name in asdict(Limits()))


def test_the_default_address_is_loopback(options_of):
    assert options_of().listen == "127.0.0.1:50051"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--limit stream=1", "choose from"),
        ("--limit streams=0", "from 1 to"),
        ("--log-level loud", "choose from"),
        ("--admin-token short", "at least 16"),
        (f"--admin-token {'a' * 16} --predict-token {'a' * 16}", "must differ"),
        ("--no-token --listen 0.0.0.0:0", "loopback only"),
        (f"--no-token --admin-token {'a' * 16}", "choose one"),
        ("--tls-key absent", "needs both"),
        ("--tls-cert absent --tls-key absent", "PEM certificate"),
        ("--self-signed localhost:50051", "without a port"),
        ("--metrics 9090", "metrics: write HOST:PORT"),
    ],
)
def test_a_bad_option_is_one_clear_error(words, complaint, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # these would outlast the test
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("neurond_server.common.logs._take_over", lambda _: None)
    with pytest.raises(NeurondError, match=complaint):
        SERVE.main(
            ["--home", str(tmp_path), "--listen", "127.0.0.1:0", *words.split()], standalone_mode=False
        )


def test_workers_get_the_servers_thread_count(tight, caller):
    next(iter(endless_job(caller)))
    assert {each.environ()["OMP_NUM_THREADS"] for each in workers(tight.home)} == {"1"}


def test_metrics_count_calls_and_their_latency(tight, caller):
    constant(caller, "net")
    before = metrics(tight)
    caller.predict("net", X[:1])
    with pytest.raises(NotFoundError):
        caller.predict("absent", X[:1])
    assert before['neurond_calls_total{code="UNAVAILABLE",method="Classify"}'] == 0
    rise = {name: value - before.get(name, 0) for name, value in metrics(tight).items()}
    assert rise['neurond_calls_total{code="OK",method="Predict"}'] == 1
    assert rise['neurond_calls_total{code="NOT_FOUND",method="Predict"}'] == 1
    assert rise['neurond_call_seconds_count{method="Predict"}'] == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux aims a signal at the thread whose id it gets")
def test_sigterm_stops_the_server_whichever_thread_it_lands_on(tmp_path):
    with Daemon(tmp_path / "store") as server:
        threads = [each.id for each in psutil.Process(server.process.pid).threads()]
        os.kill(sorted(threads)[-3], signal.SIGTERM)  # ours: libraries' earlier threads block signals
        assert server.process.wait(60) == 0


def test_sigterm_reports_not_serving_and_lets_calls_end(tmp_path):
    server, requests = (
        Daemon(tmp_path / "store", "--health", "127.0.0.1:0", "--drain-seconds", 60),
        queue.Queue(),
    )
    with server, Client(server.address) as client, plain_channel(server.address) as channel:
        constant(client, "net", 5)
        requests.put(request := pb.PredictStreamRequest(network="net", inputs={"file": b"1,2,3,4\n"}))
        replies = NetworkServiceStub(channel).PredictStream(iter(requests.get, None))
        wait_for(lambda: len(list((server.home / "blobs").iterdir())) == 2)  # the file has begun to arrive
        server.process.terminate()
        with plain_channel(server.events("serving")[0]["health"]) as probes:
            check = health_pb2_grpc.HealthStub(probes).Check
            wait_for(lambda: (reply := check(health_pb2.HealthCheckRequest())).status == reply.NOT_SERVING)
        requests.put(request), requests.put(None)
        assert [row.values[0] for reply in replies for row in reply.predictions.rows] == [5, 5]
        assert server.process.wait(60) == 0 and server.events("stopped") and not workers(server.home)
