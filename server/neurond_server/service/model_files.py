"""Moving versions' files in and out."""

import hashlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb
from neurond_server.common.errors import blaming
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.names import Reference, check_name
from neurond_server.models.artifact import Artifact, check_size
from neurond_server.models.gate import Trial
from neurond_server.models.lineage import lineage_of
from neurond_server.models.publishing import Incumbent, Promotion
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.tables.parsing.convert import PARSERS
from nn_core.data.columns import Kind

_BYTES_PER_PARAMETER = 64  # in a model file at the worst: JSON, with the optimiser's moments


class ModelFiles(ModelServices):
    def Save(self, request: pb.SaveRequest, _: Call) -> Iterator[pb.SaveResponse]:
        with self.store.read() as catalogue:
            version, blob = catalogue.networks.resolve(request.network)
        path = self.store.blobs.path(blob)
        with io.BytesIO(Artifact.load(path).dump(readable=True)) if request.json else path.open("rb") as file:
            while chunk := file.read(wire.CHUNK_BYTES):
                yield pb.SaveResponse(version=version.number, chunk=chunk)

    def Load(self, requests: Iterator[pb.LoadRequest], call: Call) -> pb.LoadResponse:
        first, requests = peek(requests)
        check_name(first.network)
        promotion = Promotion.of(first)
        lineage = lineage_of(first, call.caller.name)
        digest = hashlib.sha256()
        with tempfile.NamedTemporaryFile(dir=self.store.blobs.folder) as file:
            for request in requests:
                file.write(request.chunk)
                digest.update(request.chunk)
                fewest_parameters = (file.tell() - 64 * MIB) / _BYTES_PER_PARAMETER
                LIMITS.check("upload_mib", file.tell() / MIB, "the model file is too large")
                LIMITS.check("parameters", fewest_parameters, "the model file is too large")
            file.flush()
            with blaming("chunk"):
                artifact = Artifact.load(Path(file.name))
        check_size([member.architecture for member in artifact.model.members])
        lineage.sha256 = digest.hexdigest()
        with self.store.read() as catalogue:
            network = catalogue.networks.find(first.network)
            stored = promotion.incumbent(catalogue, network) if network else None
        # A plain network has no record for the gate to weigh, so loads of one need not take turns.
        verdict = None
        if artifact.model.automatic:
            verdict = Incumbent.load(self.store, stored, promotion).judge(artifact, Trial())

        def act() -> pb.LoadResponse:
            network = draft.catalogue.networks.get_or_create(first.network)
            return pb.LoadResponse(publication=draft.publish(network, promotion, verdict))

        with self.publishing(artifact, first.network, "load", lineage) as draft:
            return draft.catalogue.once(first.request_id, first.network, pb.LoadResponse, act)

    def Export(self, request: pb.ExportRequest, _: Call) -> Iterator[pb.ExportResponse]:
        from nn_core.export import to_onnx  # slow to import, and seldom needed

        loaded = self.cache.get(request.network)
        fields = {field.name: field for field in loaded.artifact.schema.fields}
        file = to_onnx(
            loaded.model,
            interval=request.interval if request.HasField("interval") else None,
            quantiles=list(request.quantiles),
            matrix=request.matrix,
            metadata={"network": Reference.parse(request.network)[0], "version": str(loaded.number)},
            booleans={name for name, field in fields.items() if field.kind is Kind.BOOLEAN},
            tidy=lambda column, cell: (
                PARSERS[fields[column].kind](cell, fields[column], None) if column in fields else cell
            ),
        )
        for start in range(0, len(file), wire.CHUNK_BYTES):
            yield pb.ExportResponse(version=loaded.number, chunk=file[start : start + wire.CHUNK_BYTES])
