"""The one way that a job is started: a child process, which runs it (worker.py) or has Ray do so (relay.py).

The child reads a line of `Setup`, and then a lease per line. It answers each with news, and at last DONE.
Those have a pipe of their own, since a library may print to stdout as it is imported.
When its input closes, because the server has stopped or died, it hands its job back and exits.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from neurond.protocol.server_options import WorkerOptions
from neurond_server.common.launch import command_for

# What a child can tell its server. Each comes with a text.
NEW_EVENTS = "events"  # the job has written events to the store
WARNING = "warning"  # the text is for the log
DIED = "died"  # the job's worker has died, and the text says how
DONE = "done"  # the job is over, and the text is its estimated memory in MiB, if known

_STDERR = 2  # in a notebook, `sys.stderr` is no file


class Setup(NamedTuple):
    """What a child process needs to run jobs. It may hold passwords, so it is sent by pipe."""

    options: WorkerOptions
    limits: dict[str, int]
    niceness: int

    def to_json(self) -> list[Any]:
        options = {each.name: getattr(self.options, each.name) for each in fields(WorkerOptions)}  # no tokens
        return [options | {"home": str(self.options.home)}, self.limits, self.niceness]

    @classmethod
    def from_json(cls, value: list[Any]) -> Self:
        options, limits, niceness = value
        return cls(WorkerOptions(**options | {"home": Path(options["home"])}), limits, niceness)


class Runner:
    """The server's handle on a child process that runs jobs."""

    def __init__(self, setup: Setup) -> None:
        command = command_for(f"jobs.{'relay' if setup.options.ray else 'worker'}", setup.options.home)
        # glibc can give all freed memory back only from its first arena, and would make one for each thread.
        environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
        # In a group of its own, a worker is spared the Ctrl-C that is meant to cancel its job.
        # A new session would do that too, but Linux would then ignore the worker's niceness.
        ours, theirs = os.pipe()
        self._news = os.fdopen(ours)
        with os.fdopen(theirs, "w"):
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=_STDERR,
                pass_fds=[theirs],
                text=True,
                process_group=0,
                env=environment,
            )
        _RUNNERS.add(self)
        self._how = ""
        self.estimated_mib: int | None = None  # of the latest job
        self._send([setup.to_json(), theirs])

    def run(self, lease: tuple[str, int], on_events: Callable[[], None], warn: Callable[[str], None]) -> bool:
        """Return whether the runner lived to finish the job."""
        self._send(lease)
        for word, text in map(json.loads, self._news):
            if word == DONE:
                self.estimated_mib = int(text) if text else None
                return True
            if word == DIED:
                self._how = text
            elif word == WARNING:
                warn(text)
            else:
                on_events()
        return False

    def close_input(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def wait_for_exit(self) -> str:
        """Wait for the process to exit, and return how it did, as in "of SIGKILL"."""
        self.close_input()
        with self.process, self._news:
            code = self.process.wait()
        return self._how or (f"of {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}")

    def _send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):  # it died, or was told to stop
            print(json.dumps(message), file=self.process.stdin, flush=True)


_RUNNERS = weakref.WeakSet[Runner]()


def _close_inherited_pipes() -> None:
    """A worker exits when every copy of its input is closed, and a program in local mode may fork."""
    for runner in _RUNNERS:
        pipe: Any = runner.process.stdin
        pipe.buffer.raw.close()  # below the buffer, whose content and lock are the parent's


os.register_at_fork(after_in_child=_close_inherited_pipes)


class ServerPipe:
    """The child process's connection to its server: leases come in, and messages go out."""

    def __init__(self) -> None:
        # A service manager signals every process at once, but it is the server that stops its runners.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        setup, self._output = json.loads(sys.stdin.readline() or sys.exit())
        self.setup = Setup.from_json(setup)
        os.set_inheritable(self._output, False)  # or a program that it starts would hide its death

    def leases(self) -> Iterator[tuple[str, int]]:
        return ((job_id, claim) for job_id, claim in map(json.loads, sys.stdin))

    def tell(self, word: str, text: str = "") -> None:
        with contextlib.suppress(BrokenPipeError):  # the input has closed too, which ends it
            os.write(self._output, json.dumps([word, text]).encode() + b"\n")
