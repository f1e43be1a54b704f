"""The client's methods that create, list, move and delete things."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from google.protobuf.message_factory import GetMessageClass
from numpy.typing import ArrayLike, NDArray

from neurond._client.base import ClientBase, PathLike
from neurond._inputs.requests import build, file_name, levels_of
from neurond._inputs.tables import FileBytes
from neurond.errors import invalid
from neurond.protocol.files import is_stream, output_file
from neurond.results import (
    AliasMove,
    Dataset,
    History,
    Job,
    Listing,
    Monitoring,
    Network,
    NetworkTraffic,
    NewToken,
    Publication,
    Result,
    StoreCheck,
    StoreContents,
    Token,
    Version,
    replies,
)
from neurond.results.messages import convert, fields_of
from neurond.v1 import resources_pb2
from neurond.v1 import service_pb2 as pb
from neurond.v1.resources_pb2 import LayerWeights, Neuron

Item = TypeVar("Item", bound=Result)

_METHODS = pb.DESCRIPTOR.services_by_name["NetworkService"].methods_by_name


class ManagementMethods(ClientBase):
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

    def monitor(self, network: str, *, window_hours: float | None = None) -> Monitoring:
        """Compare a version's live traffic with its training rows. By default, its latest day of traffic."""
        return convert(self._request("Monitor", network=network, window_hours=window_hours), Monitoring)

    def list_traffic(self) -> Listing[NetworkTraffic]:
        """Each network's rows in the last 24 hours, and what has drifted for its live version."""
        return self._list("Traffic", NetworkTraffic)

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
        moves, token = Listing[AliasMove](), ""
        while True:
            page = self._request("GetHistory", network=name, page_token=token)
            moves += [convert(move, AliasMove) for move in page.moves]
            if not (token := page.next_page_token):
                return History(moves, {path.alias: list(path.versions) for path in page.rollbacks})

    def delete_alias(self, name: str, alias: str) -> None:
        self._request("DeleteAlias", network=name, alias=alias)

    def save(self, network: str, path: PathLike | IO[bytes]) -> int:
        """Write a model file, as JSON if its name ends in .json, and return the version's number.

        A failure leaves any earlier file whole. An open file, a pipe or a device is written as it is.
        """
        as_json = isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".json"
        request = build(pb.SaveRequest, network=network, json=as_json)
        return int(self._download(self._stub.Save, request, path).version)

    def export(
        self,
        network: str,
        path: PathLike | IO[bytes],
        *,
        interval: float | None = None,
        quantiles: Sequence[float] = (),
        matrix: bool = False,
    ) -> int:
        """Write an ONNX file, which predicts without a server, and return the version's number.

        A regressor's bounds hold an `interval` share of true values, 0.9 by default. `matrix` makes one
        input of all the columns. A failure leaves any earlier file whole.
        """
        request = build(
            pb.ExportRequest,
            network=network,
            interval=interval,
            quantiles=levels_of(quantiles),
            matrix=matrix,
        )
        return int(self._download(self._stub.Export, request, path).version)

    def load(
        self,
        name: str,
        path: PathLike | IO[bytes],
        *,
        alias: str | None = None,
        promote: bool | None = None,
        note: str | None = None,
    ) -> Publication:
        """Add a model file as a new version, creating the network if the name is new."""
        file, control = FileBytes(path, "path"), {"alias": alias, "promote": promote, "note": note}
        first = build(pb.LoadRequest, network=name, file_name=file_name(path), **control)

        def upload() -> pb.LoadResponse:
            return self._connection.send(
                self._stub.Load, chain([first], (pb.LoadRequest(chunk=c) for c in file.chunks()))
            )

        return convert(self._attempt(upload, file).publication, Publication)

    def get_job(self, job_id: str) -> Job:
        return convert(self._request("GetJob", job_id=job_id).job, Job)

    def list_jobs(self, network: str | None = None) -> Listing[Job]:
        """All jobs, or one network's, newest first."""
        return self._list("Jobs", Job, network=network)

    def delete_job(self, job_id: str) -> None:
        self._request("DeleteJob", job_id=job_id)

    def get_dataset(self, dataset_id: str) -> Dataset:
        return convert(self._request("GetDataset", id=dataset_id).dataset, Dataset)

    def list_datasets(self) -> Listing[Dataset]:
        return self._list("Datasets", Dataset)

    def delete_dataset(self, dataset_id: str) -> None:
        self._request("DeleteDataset", id=dataset_id)

    def create_token(self, name: str, *, role: str, networks: str) -> NewToken:
        """Make a named token. Keep its `.secret`, which cannot be had again.

        `role` is "predict", "read", "train" or "admin". `networks` is a pattern such as "credit-*,fraud".
        """
        reply = self._request("CreateToken", name=name, role=role, networks=networks)
        return NewToken(**fields_of(reply.token), secret=reply.secret)

    def list_tokens(self) -> Listing[Token]:
        """The named tokens, revoked ones too."""
        return self._list("Tokens", Token)

    def revoke_token(self, name: str) -> Token:
        """Revoke a named token for good, and end its open streams."""
        return convert(self._request("RevokeToken", name=name).token, Token)

    def check(self, *, reclaim: bool = False) -> StoreCheck:
        """Verify the whole store: see `.damaged`.

        `reclaim` deletes the files that this catalogue does not use, which damages any copy of it that does.
        """

        def gather() -> StoreCheck:
            total, counts = resources_pb2.StoreCheck(), Counter[str]()
            for reply in self._connection.receive(
                self._stub.CheckStore, pb.CheckStoreRequest(reclaim=reclaim)
            ):
                total.MergeFrom(reply.findings)
                counts.update(files=reply.findings.files, size_bytes=reply.findings.size_bytes)
            total.files, total.size_bytes = counts["files"], counts["size_bytes"]
            return convert(total, StoreCheck)

        return self._connection.retrying(gather)

    def backup(self, path: PathLike | IO[bytes]) -> StoreContents:
        """Write the whole store to a file, as it stands now. A failure leaves any earlier file whole."""
        last = self._download(self._stub.Backup, pb.BackupRequest(), path, mode=0o600)
        return convert(last.contents, StoreContents)

    def restore(self, path: PathLike | IO[bytes]) -> StoreContents:
        """Put a backup into this store, which must be empty."""
        file = FileBytes(path, "path")

        def upload() -> pb.RestoreResponse:
            return self._connection.send(
                self._stub.Restore, (pb.RestoreRequest(chunk=c) for c in file.chunks())
            )

        return convert(self._attempt(upload, file).contents, StoreContents)

    def _download(self, method: Any, request: object, path: PathLike | IO[bytes], mode: int = 0o666) -> Any:
        """Write the chunks of a stream, and return its last message."""

        def write(file: IO[bytes]) -> Any:
            for reply in self._connection.receive(method, request):
                file.write(reply.chunk)
            file.flush()
            return reply

        if not isinstance(path, str | os.PathLike):
            return write(path)

        def write_file() -> Any:
            with output_file(path, mode) as file:
                return write(file)

        return write_file() if is_stream(Path(path).expanduser()) else self._connection.retrying(write_file)

    def _request(self, method: str, **fields: Any) -> Any:
        """Call the unary RPC of this name, with a request that has these fields."""
        request_type = GetMessageClass(_METHODS[method].input_type)
        return self._call(getattr(self._stub, method), build(request_type, **fields))

    def _list(self, things: str, kind: type[Item], **fields: Any) -> Listing[Item]:
        found, token = Listing[Item](), ""
        while True:
            page = self._request(f"List{things}", page_token=token, **fields)
            found += [convert(item, kind) for item in getattr(page, things.lower())]
            if not (token := page.next_page_token):
                return found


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
