"""The parts of the server that every RPC works with, and helpers that several RPCs share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

from neurond.v1.resources_pb2 import Lineage
from neurond_server.common.processes import Processes, Task
from neurond_server.jobs.feed import Feed
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.models.artifact import Artifact
from neurond_server.models.cache import VersionCache
from neurond_server.models.publishing import Draft, drafting, log_publication
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.prediction.predictor import Observers
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.service.access import Keyring
from neurond_server.service.call_counts import CallCounts
from neurond_server.store import Catalogue, NetworkRecord, Store
from neurond_server.store.store import Reply
from nn_core import InputError

Request = TypeVar("Request")


@dataclass(frozen=True)
class Services:
    store: Store
    cache: VersionCache
    supervisor: Supervisor
    feed: Feed
    keyring: Keyring
    counts: CallCounts
    log_buffer: LogBuffer
    watcher: Watcher
    processes: Processes

    @cached_property
    def observers(self) -> Observers:
        return Observers(self.counts.add_rows, self.log_buffer, self.watcher)

    def catch_up(self) -> None:
        """Have every process of this server load what has changed, so that its next answer reflects it."""
        self.processes.run(Task.REFRESH_VERSIONS)

    def change(
        self, request_id: str, subject: str, reply_type: type[Reply], act: Callable[[Catalogue], Reply | None]
    ) -> Reply:
        """Run `act` in a transaction, once for each request id, and catch up with it."""
        with self.store.urgently(), self.store.write() as catalogue:
            reply = catalogue.once(request_id, subject, reply_type, lambda: act(catalogue) or reply_type())
        self.catch_up()
        return reply

    @contextmanager
    def publishing(self, artifact: Artifact, network: str, origin: str, lineage: Lineage) -> Iterator[Draft]:
        with drafting(self.store, artifact, network, origin, lineage) as draft:
            yield draft
        if draft.publication:
            log_publication(draft.publication)
        self.catch_up()

    def plain_network(self, name: str) -> tuple[NetworkRecord, Artifact, int]:
        """A plain network with its live weights and their version, or else its initial ones and 0."""
        with self.store.read() as catalogue:
            network = catalogue.networks.get(name)
            live = catalogue.networks.live(network)
        if live and not live.message.automatic:
            return network, Artifact.load(self.store.blobs.path(live.blob)), live.message.number
        if live or not network.definition.layers:
            raise InputError(
                f"{name!r} is automatic, and this needs a network whose layers were given", "network"
            )
        return network, Artifact.define(network.definition), 0


def peek(requests: Iterator[Request]) -> tuple[Request, Iterator[Request]]:
    """A stream's first message, and the whole stream."""
    first = next(requests, None)
    if first is None:
        raise InputError("the stream ended before a first message named one", "network")
    return first, chain([first], requests)
