"""The processes that the suites start: servers on loopback, and peers held to some of the cores."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

NEUROND = [sys.executable, "-m", "neurond"]

_START_SECONDS = 180  # leaves time to compile
_FINDING = 3  # the exit status for drift, or for a version that was held back


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def thread_limits(threads: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, ready: Callable[[str], bool], **env: str
) -> Iterator[None]:
    """Keep a server up for the length of the block, which begins once `ready`, given its log, says so."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, cwd=log.parent, env=os.environ | env)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not ready(log.read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{log.stem} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def neurond_server(scratch: Path, *options: str) -> Iterator[str]:
    """`neurond serve` on the store in NEUROND_HOME, where clients find its token.

    Yields its address.
    """
    address = f"127.0.0.1:{(port := free_port())}"
    command = [*NEUROND, "serve", "--listen", address, *options]
    with running(command, scratch / f"neurond-{port}.log", lambda log: '"serving"' in log):
        yield address


def authorization() -> str:
    """The header that a caller needs to predict on `neurond_server`."""
    token = subprocess.check_output([*NEUROND, "token", "--predict"], text=True).strip()
    return f"Bearer {token}"


def worker(threads: int) -> ProcessPoolExecutor:
    """A fresh process, since libraries size their thread pools once, as they load."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _confine, (threads,))


def _confine(threads: int) -> None:
    os.environ.update(thread_limits(threads))
    if hasattr(os, "sched_setaffinity"):  # the only limit that JAX heeds
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])


class Interfaces(NamedTuple):
    """A server's command line and its HTTP port, as its owner would use them."""

    address: str
    http_port: int
    token: str

    def command(self, *arguments: str | Path) -> None:
        command = [*NEUROND, *arguments, "--server", self.address]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert done.returncode in (0, _FINDING), done.stderr

    def http(self, path: str, file: Path | None = None, *options: str) -> None:
        """With curl: a GET, or a POST of the file."""
        command = ["curl", "-fsS", "-o", os.devnull, "-H", f"Authorization: Bearer {self.token}", *options]
        sending = ["-X", "POST", "-T", str(file)] if file else []
        subprocess.run([*command, *sending, f"http://127.0.0.1:{self.http_port}/v1/{path}"], check=True)


@contextmanager
def interfaces(scratch: Path) -> Iterator[Interfaces]:
    with neurond_server(scratch, "--http", f"127.0.0.1:{(port := free_port())}") as address:
        yield Interfaces(address, port, subprocess.check_output([*NEUROND, "token"], text=True).strip())
