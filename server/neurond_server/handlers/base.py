"""What every handler has to work with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from neurond_server.artifact import Artifact
from neurond_server.jobs.feed import Feed
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.publishing import Draft, drafting
from neurond_server.registry import Registry
from neurond_server.store import Catalogue, NetworkRecord, Store
from nn_core import InputError

Request = TypeVar("Request")


@dataclass(frozen=True)
class Services:
    store: Store
    registry: Registry
    supervisor: Supervisor
    feed: Feed

    @contextmanager
    def changing(self) -> Iterator[Catalogue]:
        """A transaction whose effect the very next answer reflects."""
        with self.store.write() as catalogue:
            yield catalogue
        self.registry.refresh()

    @contextmanager
    def publishing(self, artifact: Artifact, origin: str) -> Iterator[Draft]:
        with drafting(self.store, artifact, origin) as draft:
            yield draft
        self.registry.refresh()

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
