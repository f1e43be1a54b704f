"""The client's methods for networks, their versions and their aliases."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurond._client.base import ClientBase
from neurond.errors import invalid
from neurond.results import AliasMove, History, InputColumn, Listing, Network, Publication, Version, replies
from neurond.results.messages import convert
from neurond.v1.resources_pb2 import LayerWeights, Neuron


class NetworkMethods(ClientBase):
    def create_network(
        self,
        name: str,
        layers: str | None = None,
        *,
        init: str | None = None,
        radius: float | None = None,
        seed: int | None = None,
        weights: Sequence[tuple[ArrayLike, ArrayLike]] = (),
    ) -> Network:
        """Define a plain network, such as "2,8:tanh,1:sigmoid"; with no `layers`, an automatic one.

        `weights` gives each layer's weights, a row per neuron, and its biases.
        """
        start = {"init": init, "radius": radius, "seed": seed, "weights": _layer_weights(weights)}
        return convert(self._request("CreateNetwork", name=name, layers=layers, **start).network, Network)

    def get_network(self, name: str) -> Network:
        return convert(self._request("GetNetwork", network=name).network, Network)

    def list_networks(self) -> Listing[Network]:
        return self._list("Networks", Network)

    def delete_network(self, name: str) -> None:
        """Delete a network with all its versions, and cancel its jobs."""
        self._request("DeleteNetwork", network=name)

    def get_weights(self, network: str) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """A plain network's weights and biases, as `create_network` takes them."""
        return replies.weights(self._request("GetWeights", network=network))

    def reset(self, name: str, *, seed: int | None = None) -> Publication:
        """Give a plain network new random weights, as a new live version."""
        return convert(self._request("ResetNetwork", network=name, seed=seed).publication, Publication)

    def get_version(self, network: str) -> Version:
        return convert(self._request("GetVersion", network=network).version, Version)

    def describe_inputs(self, network: str) -> Listing[InputColumn]:
        """The columns that a version reads, with their typical values, ranges and levels."""
        reply = self._request("DescribeInputs", network=network)
        return Listing(convert(each, InputColumn) for each in reply.inputs)

    def list_versions(self, name: str) -> Listing[Version]:
        """A network's versions, newest first. `get_version` adds columns, classes and per-class scores."""
        return self._list("Versions", Version, network=name)

    def delete_version(self, name: str, version: int) -> None:
        self._request("DeleteVersion", network=name, version=version)

    def prune(self, name: str, *, keep: int | None = None) -> list[int]:
        """Delete old versions. It keeps the newest `keep`, 5 by default, and what three rollbacks need."""
        return list(self._request("PruneVersions", network=name, keep=keep).deleted)

    def promote(self, network: str, alias: str = "live", *, note: str = "") -> Network:
        """Point an alias at a version such as "churn@3"."""
        return convert(self._request("SetAlias", network=network, alias=alias, note=note).network, Network)

    def rollback(self, name: str, alias: str = "live", *, note: str = "") -> Network:
        """Undo an alias's last move."""
        return convert(self._request("RollbackAlias", network=name, alias=alias, note=note).network, Network)

    def history(self, name: str) -> History:
        """Every move of a network's aliases, newest first, and where rollbacks would go."""
        pages = self._pages("GetHistory", network=name)
        moves = Listing(convert(move, AliasMove) for page in pages for move in page.moves)
        return History(moves, {path.alias: list(path.versions) for path in pages[-1].rollbacks})

    def delete_alias(self, name: str, alias: str) -> None:
        self._request("DeleteAlias", network=name, alias=alias)


def _layer_weights(layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> list[LayerWeights]:
    try:
        neurons = [
            zip(*(np.asarray(part, float).tolist() for part in (w, b)), strict=True) for w, b in layers
        ]
        return [
            LayerWeights(neurons=[Neuron(weights=row, bias=bias) for row, bias in layer]) for layer in neurons
        ]
    except (TypeError, ValueError):
        raise invalid(
            "weights", "give (weights, biases) for each layer, with a row and a bias for each neuron"
        ) from None
