"""A client on another host trains over TLS with a token, through a link that is cut and restored.

The two hosts are new network namespaces joined by a veth pair. They reach nothing else, and vanish
with their processes. This file is the program of both.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neurond import AccessError, Client
from support.operations import ROOT, X, endless_job, neurond
from support.servers import Daemon, wait_for

_SERVER, _CLIENT = "192.0.2.1", "192.0.2.2"
_NEW_HOST = ["unshare", "--net", sys.executable, "-m", "faults.link"]


def obstacle():
    """Why this cannot run here, if it cannot."""
    if not (shutil.which("ip") and shutil.which("unshare")):
        return "needs the ip and unshare commands"
    trial = subprocess.run(["unshare", "--net", "ip", "link", "add", "type", "veth"], capture_output=True)
    return f"cannot make network namespaces: {trial.stderr.decode().strip()}" if trial.returncode else ""


def run(folder, cuts=(3, 45, 45)):
    """`cuts` are in seconds. Within 20 s the client gives the connection up, and must then rejoin."""
    command = [*_NEW_HOST, "server", folder, *map(str, cuts)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    return json.loads(subprocess.check_output(command, env=environment, timeout=sum(cuts) + 600))


def _ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def _server(folder, *cuts):
    _ip("link set lo up", "link add near type veth peer name far", f"address add {_SERVER}/30 dev near")
    with Daemon(Path(folder, "store"), "--self-signed", _SERVER, listen="0.0.0.0:50051") as daemon:
        environment = os.environ | {
            "NEUROND_TOKEN": neurond("token", "--home", daemon.home).stdout.strip(),
            "NEUROND_CA": str(daemon.home / "certificate.pem"),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([*_NEW_HOST, "client"], env=environment, **pipes) as client:

            def ask(what):
                print(what, file=client.stdin)
                return json.loads(client.stdout.readline())

            client.stdout.readline()  # it is in its namespace
            _ip(f"link set far netns {client.pid}", "link set near up")
            ask("start")
            recoveries = []
            for seconds in cuts:
                _ip("link set near down")
                time.sleep(float(seconds))
                _ip("link set near up")
                recoveries.append(ask("catch up"))
            events = ask("finish")
        watches = sum(event["method"] == "WatchJob" for event in daemon.events("call"))
    rejoins = watches - 2  # the client's last checks make two
    assert rejoins >= sum(float(seconds) > 30 for seconds in cuts)
    figures = {"cut_seconds": list(map(float, cuts)), "recovery_seconds": recoveries, "rejoins": rejoins}
    print(json.dumps(figures | {"events": events}))


def _client():

    def answer(value):
        print(json.dumps(value), flush=True)
        return input()

    answer("here")
    _ip(f"address add {_CLIENT}/30 dev far", "link set far up")
    address, seen = f"{_SERVER}:50051", []
    ca = os.environ.pop("NEUROND_CA")
    with pytest.raises(AccessError, match="unencrypted"):
        Client(address)
    with Client(address, ca=ca, token="wrong") as stranger, pytest.raises(AccessError):
        stranger.list_networks()
    with ThreadPoolExecutor(1) as pool, Client(address, ca=ca) as client:
        job = endless_job(client)
        following = pool.submit(lambda: [seen.append(event) for event in job.events()])
        _await_news(seen, following)
        order = answer("started")
        while order == "catch up":
            restored = time.monotonic()
            _await_news(seen, following)
            order = answer(round(time.monotonic() - restored, 1))
        job.cancel()
        following.result(60)
        assert seen == list(client.watch(job.id).events()), "the stream had gaps or repeats"
        assert client.predict(f"endless@{job.result().version}", X).shape == (len(X), 1)
    print(len(seen))


def _await_news(seen, following):
    count = len(seen) + 2  # more than how the rows were read
    wait_for(lambda: len(seen) > count or (following.done() and following.result()), 120)


if __name__ == "__main__":
    {"server": _server, "client": _client}[sys.argv[1]](*sys.argv[2:])
