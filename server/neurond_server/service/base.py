"""The parts of the server that every RPC works with, and helpers that several RPCs share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from neurond_server.common.processes import Processes, ProcessTask
from neurond_server.jobs.feed import Feed
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.service.access import Keyring
from neurond_server.service.call_counts import CallCounts
from neurond_server.store import Catalogue, Store
from neurond_server.store.store import Reply
from nn_core import InputError

Request = TypeVar("Request")


@dataclass(frozen=True)
class Services:
    store: Store
    supervisor: Supervisor
    feed: Feed
    keyring: Keyring
    counts: CallCounts
    processes: Processes

    def catch_up(self) -> None:
        """Have every process of this server load what has changed, so that its next answer reflects it."""
        self.processes.run(ProcessTask.REFRESH_VERSIONS)

    def change(
        self, request_id: str, subject: str, reply_type: type[Reply], act: Callable[[Catalogue], Reply | None]
    ) -> Reply:
        """Run `act` in a transaction, once for each request id, and catch up with it."""
        with self.store.urgently(), self.store.write() as catalogue:
            reply = catalogue.once(request_id, subject, reply_type, lambda: act(catalogue) or reply_type())
        self.catch_up()
        return reply

    def erase(
        self, request_id: str, subject: str, reply_type: type[Reply], act: Callable[[Catalogue], None]
    ) -> Reply:
        """Like `change`, where `act` deletes rows that jobs may have quoted."""
        reply = self.change(request_id, subject, reply_type, act)
        self.store.forget_deleted()
        return reply


def peek(requests: Iterator[Request]) -> tuple[Request, Iterator[Request]]:
    """A stream's first message, and the whole stream."""
    first = next(requests, None)
    if first is None:
        raise InputError("the stream ended before a first message named one", "network")
    return first, chain([first], requests)
