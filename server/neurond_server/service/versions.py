"""Versions: describing them, pointing aliases at them, and moving their files in and out."""

import hashlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from google.protobuf.message import Message

from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb
from neurond.v1.resources_pb2 import RollbackPath
from neurond_server.common.errors import DamagedError, ServiceError, blaming
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.names import LIVE, Reference, check_alias, check_name
from neurond_server.models.artifact import Artifact, check_size
from neurond_server.models.gate import Trial
from neurond_server.models.lineage import lineage_of
from neurond_server.models.publishing import Incumbent, Promotion
from neurond_server.service.base import Services, peek
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue, StoredVersion
from neurond_server.store.history import Cause
from neurond_server.store.networks import Networks
from neurond_server.tables.parsing.convert import PARSERS
from nn_core import InputError
from nn_core.data.columns import Kind

_PRUNE_KEEPS = 5
_ROLLBACKS_SHOWN = 10
_BYTES_PER_PARAMETER = 64  # in a model file at the worst: JSON, with the optimiser's moments


class Versions(Services):
    def GetVersion(self, request: pb.GetVersionRequest, _: Call) -> pb.GetVersionResponse:
        with self.store.read() as catalogue:
            return pb.GetVersionResponse(version=catalogue.networks.resolve(request.network).message)

    def ListVersions(self, request: pb.ListVersionsRequest, _: Call) -> pb.ListVersionsResponse:
        with self.store.read() as catalogue:
            network = catalogue.networks.get(request.network)
            versions, token = catalogue.networks.version_page(network, request.page_size, request.page_token)
        return pb.ListVersionsResponse(versions=versions, next_page_token=token)

    def DeleteVersion(self, request: pb.DeleteVersionRequest, _: Call) -> pb.DeleteVersionResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.networks.delete_version(catalogue.networks.get(request.network), request.version)

        return self.change(request.request_id, request.network, pb.DeleteVersionResponse, act)

    def PruneVersions(self, request: pb.PruneVersionsRequest, _: Call) -> pb.PruneVersionsResponse:
        keep = request.keep if request.HasField("keep") else _PRUNE_KEEPS
        if keep < 0:
            raise InputError(f"must be 0 or more, not {keep}", "keep")

        def act(catalogue: Catalogue) -> pb.PruneVersionsResponse:
            network = catalogue.networks.get(request.network)
            return pb.PruneVersionsResponse(deleted=catalogue.networks.prune(network, keep))

        return self.change(request.request_id, request.network, pb.PruneVersionsResponse, act)

    def SetAlias(self, request: pb.SetAliasRequest, call: Call) -> pb.SetAliasResponse:
        (name, version), alias = Reference.parse(request.network), check_alias(request.alias)
        if alias == LIVE and "@" not in request.network:
            raise InputError(f"say which version, as in {name}@2", "network")

        def act(catalogue: Catalogue) -> pb.SetAliasResponse:
            networks = catalogue.networks
            network = networks.get(name)
            number = networks.version(network, version).message.number
            networks.move_alias(network, alias, number, _cause("promote", request, call))
            return pb.SetAliasResponse(network=networks.describe(network))

        self._refuse_damaged(lambda networks: networks.version(networks.get(name), version))
        return self.change(request.request_id, name, pb.SetAliasResponse, act)

    def RollbackAlias(self, request: pb.RollbackAliasRequest, call: Call) -> pb.RollbackAliasResponse:
        def act(catalogue: Catalogue) -> pb.RollbackAliasResponse:
            network = catalogue.networks.get(request.network)
            catalogue.networks.roll_back(
                network, check_alias(request.alias), _cause("rollback", request, call)
            )
            return pb.RollbackAliasResponse(network=catalogue.networks.describe(network))

        self._refuse_damaged(
            lambda networks: networks.before(networks.get(request.network), check_alias(request.alias))
        )
        return self.change(request.request_id, request.network, pb.RollbackAliasResponse, act)

    def DeleteAlias(self, request: pb.DeleteAliasRequest, call: Call) -> pb.DeleteAliasResponse:
        if check_alias(request.alias) == LIVE:
            raise InputError("live cannot be removed; point it at another version", "alias")

        def act(catalogue: Catalogue) -> None:
            network = catalogue.networks.get(request.network)
            catalogue.networks.delete_alias(network, request.alias, _cause("remove", request, call))

        return self.change(request.request_id, request.network, pb.DeleteAliasResponse, act)

    def GetHistory(self, request: pb.GetHistoryRequest, _: Call) -> pb.GetHistoryResponse:
        with self.store.read() as catalogue:
            networks, network = catalogue.networks, catalogue.networks.get(request.network)
            moves, token = networks.history.page(network.id, request.page_size, request.page_token)
            rollbacks = [
                RollbackPath(alias=alias, versions=networks.rollback_path(network, alias, _ROLLBACKS_SHOWN))
                for alias in networks.aliases(network)
            ]
        return pb.GetHistoryResponse(moves=moves, next_page_token=token, rollbacks=rollbacks)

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
        promotion, lineage, digest = (
            Promotion.of(first),
            lineage_of(first, call.caller.name),
            hashlib.sha256(),
        )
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

    def _refuse_damaged(self, find: Callable[[Networks], StoredVersion]) -> None:
        """Raise if the version that an alias would move to is damaged. The move reports other errors."""
        try:
            with self.store.read() as catalogue:
                blob = find(catalogue.networks).blob
            self.store.blobs.path(blob)
        except (ServiceError, OSError) as error:
            if isinstance(error, DamagedError):
                raise


def _cause(action: str, request: Message, call: Call) -> Cause:
    lineage = lineage_of(request, call.caller.name)
    return Cause(action, lineage.author, lineage.note, lineage.token_name)
