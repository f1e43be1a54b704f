"""How the processes of one server act as one: any of them can have a task run in all.

The main process has a link to each of the others, and passes on what they ask.
"""

import socket
import threading
import time
from array import array
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from enum import IntEnum, auto
from multiprocessing.connection import Connection
from typing import Any

from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import Reason, ServiceError, as_error, as_failure
from neurond_server.common.logs import tolerating


class ProcessTask(IntEnum):
    REFRESH_VERSIONS = auto()
    REFRESH_TOKENS = auto()
    SAVE_SUMMARIES = auto()  # of traffic
    SAVE_LOGS = auto()  # of predictions
    START_JOBS = auto()
    DELIVER_EVENTS = auto()  # of jobs, to those who watch them
    COUNT_STREAMS = auto()
    COUNT_RECENT_CALLS = auto()
    REPORT_METRICS = auto()
    PING = auto()  # nothing but a reply


# These fail unless every process does them. For the others, one that fails or is late is passed over.
_REQUIRED = {ProcessTask.REFRESH_VERSIONS, ProcessTask.REFRESH_TOKENS}
_USING_STORE = {*_REQUIRED, ProcessTask.SAVE_SUMMARIES, ProcessTask.SAVE_LOGS}
_STORE_SECONDS, _OTHER_SECONDS = 15.0, 1.0
_PING_SECONDS = 1.0


class Link:
    """One end of a socket between two processes. A request brings a connection of its own for the reply."""

    def __init__(self, end: socket.socket) -> None:
        self._end, self.ended = end, threading.Event()

    def send(self, task: ProcessTask) -> Connection:
        """If the request cannot be delivered, the connection just ends."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):
            descriptor = socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [theirs.fileno()])
            self._end.sendmsg([bytes([task])], [descriptor], socket.MSG_DONTWAIT)
        return Connection(ours.detach())

    def watch(self, seconds: int, report: Callable[[bool], None]) -> None:
        """Until the other process ends, report False when it is silent for so long, and True when it replies.

        Seconds are counted one by one, so a pause of both processes, as of a container, counts as one.
        """
        while not self.ended.wait(_PING_SECONDS):
            with suppress(OSError), self.send(ProcessTask.PING) as reply:  # files may be short for a while
                if not any(reply.poll(_PING_SECONDS) for _ in range(seconds)):
                    report(False)
                    reply.poll(None)
                    report(True)

    def listen(self, answer: Callable[[ProcessTask], object]) -> None:
        """Answer each request on a thread of its own, until the other process ends."""

        def reply(task: ProcessTask, connection: Connection) -> None:
            with connection, suppress(ConnectionError):
                connection.send(None if task is ProcessTask.PING else answer(task))

        with self._end, suppress(ConnectionError):
            while (received := socket.recv_fds(self._end, 1, 1))[0]:
                for descriptor in received[1]:
                    request = ProcessTask(received[0][0]), Connection(descriptor)
                    try:
                        threading.Thread(target=reply, args=request, name="link", daemon=True).start()
                    except RuntimeError:  # no thread can be started, so this request is not delivered
                        request[1].close()
        self.ended.set()


class Processes:
    """A server's processes, as one of them sees them. Alone, it just runs its own `tasks`."""

    def __init__(self) -> None:
        self.tasks: Mapping[ProcessTask, Callable[[], object]] = {}
        self._links: list[Link] = []

    def join(self, link: Link) -> None:
        def listen() -> None:
            link.listen(lambda task: self._answer(task, link))
            self._links.remove(link)

        self._links.append(link)
        threading.Thread(target=listen, name="link", daemon=True).start()

    def run(self, task: ProcessTask) -> list[Any]:
        """Run a task in every process, and give the results, this one's first."""
        return self._spread(task, here=True)

    def ask_others(self, task: ProcessTask) -> list[Any]:
        return self._spread(task, here=False)

    def notify(self, task: ProcessTask) -> None:
        """Run a task in every process, without waiting for the others."""
        for link in self._links.copy():
            link.send(task).close()
        self._run_here(task)

    def _run_here(self, task: ProcessTask) -> list[Any]:
        run = self.tasks.get(task)
        return [run()] if run else []

    def _answer(self, task: ProcessTask, source: Link) -> list[Any] | Failure:
        try:
            return self._spread(task, here=True, source=source)
        except Exception as error:
            return as_failure(error)

    def _spread(self, task: ProcessTask, here: bool, source: Link | None = None) -> list[Any]:
        seconds = _STORE_SECONDS if task in _USING_STORE else _OTHER_SECONDS
        deadline = time.monotonic() + (seconds if source else 2 * seconds)  # it may have to be passed on
        asked = [(link, link.send(task)) for link in self._links.copy() if link is not source]
        results = self._run_here(task) if here else []
        for link, connection in asked:
            with nullcontext() if task in _REQUIRED else tolerating("a process was passed over"):
                results += _await_reply(link, connection, deadline)
        return results


def _await_reply(link: Link, connection: Connection, deadline: float) -> list[Any]:
    with connection, suppress(EOFError, ConnectionError):
        if connection.poll(max(deadline - time.monotonic(), 0)):
            reply: list[Any] | Failure = connection.recv()
            if isinstance(reply, Failure):
                raise as_error(reply)
            return reply
    if link.ended.wait(max(deadline - time.monotonic(), 0)):
        return []  # a process that has ended gives no stale answers
    problem = "one of this server's processes does not respond"
    raise ServiceError(
        Reason.UNAVAILABLE, f"{problem}; if this call was a change, it may still have been made"
    )
