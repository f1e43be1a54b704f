"""Starts, replaces and stops the processes that answer calls beside a server's main one."""

import contextlib
import pickle
import socket
import subprocess
import sys
import threading
from functools import partial
from multiprocessing.connection import wait
from typing import NamedTuple

from neurond.protocol.server_options import ServerOptions
from neurond_server.app.reservations import Reservations
from neurond_server.common.errors import log
from neurond_server.common.launch import command_for
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.logs import tolerating
from neurond_server.common.processes import Link, Processes
from neurond_server.service.access import OwnTokens
from nn_core import InputError
from nn_core.resources import available_cores, available_memory

_IDLE_MIB = 300  # what a process takes with no model loaded
_MOST_ON_SHARED_STORE = 4  # since each has its own connections, of which PostgreSQL allows 100
_RESTART_SECONDS = 1.0
SILENT_SECONDS = 20  # less than a promotion waits for it, and far more than a large request stalls it
_STOP_SECONDS = 15.0  # beyond the time for draining


class Setup(NamedTuple):
    """What a follower needs. It holds secrets, so it is sent by pipe."""

    options: ServerOptions
    tokens: OwnTokens | None
    link: int  # a file descriptor
    progress: int  # another, for a byte at each step of its start, since a library may print to stdout


def process_count(options: ServerOptions) -> int:
    """The number asked for, or else one for each core, as far as the memory that jobs leave allows."""
    if sys.platform != "linux":
        if (options.processes or 1) > 1:
            raise InputError("must be 1, since only Linux shares out a port's connections", "processes")
        return 1
    spare_mib = available_memory() // MIB // (4 if options.workers and not options.ray else 2)
    suitable = min(available_cores(), 1 + spare_mib // (_IDLE_MIB + LIMITS.cache_mib))
    return options.processes or (min(suitable, _MOST_ON_SHARED_STORE) if options.database else suitable)


class Followers:
    """`options` hold the addresses as they were bound."""

    def __init__(
        self,
        options: ServerOptions,
        tokens: OwnTokens | None,
        processes: Processes,
        reservations: Reservations,
    ) -> None:
        self._options, self._tokens = options, tokens
        self._processes, self._reservations = processes, reservations
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._tried = [threading.Event() for _ in range((options.processes or 1) - 1)]

    def start(self) -> None:
        for tried in self._tried:
            threading.Thread(target=self._keep_one, args=(tried,), name="follower", daemon=True).start()

    def await_start(self) -> None:
        """Wait until each one serves, or has failed to."""
        for tried in self._tried:
            tried.wait()

    def drain(self) -> None:
        with self._lock:
            self._stopping.set()
            for process in self._running:
                process.terminate()

    def await_exit(self) -> None:
        for process in self._running.copy():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self._options.drain_seconds + _STOP_SECONDS)
            process.kill()

    def _keep_one(self, tried: threading.Event) -> None:
        while not self._stopping.is_set():
            with tolerating("could not start a process"):
                self._run_one(tried)
            tried.set()
            self._stopping.wait(_RESTART_SECONDS)

    def _run_one(self, tried: threading.Event) -> None:
        command = command_for("app.follower", self._options.home)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        progress, their_progress = socket.socketpair()
        with theirs, their_progress, self._lock:
            if self._stopping.is_set():
                return
            setup = Setup(self._options, self._tokens, theirs.fileno(), their_progress.fileno())
            # In a group of its own it misses Ctrl-C, and stops when the main process says.
            process = subprocess.Popen(
                command,
                bufsize=0,  # so that each write reaches it at once
                stdin=subprocess.PIPE,
                pass_fds=[setup.link, setup.progress],
                process_group=0,
            )
            self._running.add(process)
        with process, progress, contextlib.suppress(BrokenPipeError):
            assert process.stdin
            process.stdin.write(pickle.dumps(setup))
            if progress.recv(1):  # it has loaded, and must hear of every change before it answers
                self._processes.join(link := Link(ours))
                with self._reservations.lifted():
                    process.stdin.write(b"\n")
                    wait([progress], SILENT_SECONDS)  # until it has bound the ports
                tried.set()
                link.watch(SILENT_SECONDS, partial(_kill_if_silent, process))
            process.wait()
        with self._lock:
            self._running.remove(process)
        if not self._stopping.is_set():
            fields = {"process": process.pid, "status": process.returncode}
            log.warning("a process ended, and will be replaced", extra={"fields": fields})


def _kill_if_silent(process: subprocess.Popen[bytes], responds: bool) -> None:
    if not responds:  # the kernel would go on giving it connections
        log.warning("a process does not respond", extra={"fields": {"process": process.pid}})
        process.kill()
