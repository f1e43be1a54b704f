"""What the RPCs that read rows or models work with, besides the parts that every RPC has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from neurond.v1.resources_pb2 import Lineage
from neurond_server.models.artifact import Artifact
from neurond_server.models.cache import VersionCache
from neurond_server.models.lineage import log_publication
from neurond_server.models.publishing import Draft, drafting
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.prediction.predictor import Observers
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.service.base import Services
from neurond_server.store import NetworkRecord
from nn_core import InputError


@dataclass(frozen=True)
class ModelServices(Services):
    cache: VersionCache
    log_buffer: LogBuffer
    watcher: Watcher

    @cached_property
    def observers(self) -> Observers:
        return Observers(self.counts.add_rows, self.log_buffer, self.watcher)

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
