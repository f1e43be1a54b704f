"""Real `neurond serve` processes on loopback, for tests."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import ClassVar

import grpc
import psutil

from neurond.protocol.addresses import is_loopback, split_address

NEUROND = [sys.executable, "-m", "neurond"]


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("NEUROND_")} | extra


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)
    return result


@contextmanager
def grpc_sharing(address):
    """A gRPC server with the default options, which share a port. Yields the port."""
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


def can_join(address):
    """Whether another program that asks to share the address gets it."""
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.create_server((host.strip("[]"), port), family=family, reuse_port=True):
        return True
    with suppress(RuntimeError), grpc_sharing(address):
        return True
    return False


def command_of(process):
    """A process's words, or none if it has ended since it was listed."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


class Daemon:
    """Started again, it listens on the same address.

    One on loopback that is given no token runs with --no-token, unless it is `closed`, as a user's is.
    It has one process, which starts sooner, unless it is given --processes.
    """

    defaults: ClassVar = {"NEUROND_PROCESSES": "1"}

    def __init__(self, home, *options, listen="127.0.0.1:0", env=None, closed=False):
        self.home, self.address = home, listen
        self._options = list(map(str, options))
        self._environment = clean_environment(**self.defaults | (env or {}))
        given = any(re.search("(admin|predict).token", word, re.I) for word in [*self._options, *(env or ())])
        if is_loopback(listen) and not (closed or given):
            self._options.append("--no-token")
        self._log_path = home.with_name(home.name + ".log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        return self.launch().await_serving()

    def launch(self):
        command = [*NEUROND, "serve", "--home", self.home, "--listen", self.address, *self._options]
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=self._environment)
        return self

    def await_serving(self):
        wait_for(lambda: self.events("serving") or self.process.poll() is not None, 180)
        assert self.process.poll() is None, self.log
        self.address = self.events("serving")[0]["address"]
        self.url = self.events("serving")[0].get("http")
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def processes(self):
        """Those that answer calls, the main one first."""
        main = psutil.Process(self.process.pid)
        return [
            main,
            *(each for each in main.children() if "neurond_server.app.follower" in command_of(each)),
        ]

    @property
    def log(self):
        return self._log_path.read_text()

    def events(self, name):
        entries = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == name]
