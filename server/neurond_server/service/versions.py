"""Versions: describing them, deleting them, and pointing aliases at them."""

from collections.abc import Callable

from google.protobuf.message import Message

from neurond.v1 import service_pb2 as pb
from neurond.v1.resources_pb2 import RollbackPath
from neurond_server.common.errors import DamagedError, Reason, ServiceError
from neurond_server.common.names import LIVE, Reference, check_alias
from neurond_server.models.lineage import lineage_of
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue, StoredVersion
from neurond_server.store.history import Cause
from neurond_server.store.networks import Networks
from nn_core import InputError

_PRUNE_KEEPS = 5
_ROLLBACKS_SHOWN = 10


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
            network, alias = catalogue.networks.get(request.network), check_alias(request.alias)
            earlier = catalogue.networks.before(network, alias).message.number
            if request.expected_version not in (0, earlier):
                problem = f"{network.name}@{alias} would now go back to version {earlier}"
                message = f"{problem}, not {request.expected_version}; look at its history again"
                raise ServiceError(Reason.NOT_READY, message, "expected_version")
            catalogue.networks.roll_back(network, alias, _cause("rollback", request, call))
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
