"""The client's methods that save, export and load models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from neurond._client.base import ClientBase, PathLike
from neurond._inputs.requests import build, file_name, levels_of
from neurond.results import Publication
from neurond.results.messages import convert
from neurond.v1 import service_pb2 as pb


class ModelFileMethods(ClientBase):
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
        first = build(
            pb.LoadRequest, network=name, file_name=file_name(path), alias=alias, promote=promote, note=note
        )
        return convert(self._send_file(self._stub.Load, first, path).publication, Publication)
