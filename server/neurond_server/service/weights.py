"""Creating a network, and reading or resetting a plain one's weights."""

import secrets
from dataclasses import replace

import nn_core
from neurond.v1 import service_pb2 as pb
from neurond.v1.training_pb2 import Training
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.names import check_name
from neurond_server.models.artifact import Artifact
from neurond_server.models.lineage import lineage_of
from neurond_server.models.messages import weights_messages
from neurond_server.models.publishing import Draft
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.store import Catalogue
from nn_core import InputError
from nn_core.networks.initializers import Initialiser


class Weights(ModelServices):
    def CreateNetwork(self, request: pb.CreateNetworkRequest, call: Call) -> pb.CreateNetworkResponse:
        check_name(request.name, "name")
        if not request.layers and (request.weights or request.HasField("init") or request.HasField("radius")):
            raise InputError("are needed where weights, init or radius are given", "layers")
        if request.HasField("radius") and not request.HasField("init"):
            request.init = "uniform"
        Initialiser(seed=request.seed)  # refuses a bad seed, for an automatic network too
        artifact, given = Artifact.define(request) if request.layers else None, bool(request.weights)
        del request.weights[:]

        def create(catalogue: Catalogue, draft: Draft | None) -> pb.CreateNetworkResponse:
            def act() -> pb.CreateNetworkResponse:
                network = catalogue.networks.create(request)
                if draft:
                    draft.publish(network)
                return pb.CreateNetworkResponse(network=catalogue.networks.describe(network))

            return catalogue.once(request.request_id, request.name, pb.CreateNetworkResponse, act)

        if artifact and given:
            with self.publishing(
                artifact, request.name, "create", lineage_of(request, call.caller.name)
            ) as draft:
                return create(draft.catalogue, draft)
        with self.store.write() as catalogue:
            return create(catalogue, None)

    def GetWeights(self, request: pb.GetWeightsRequest, _: Call) -> pb.GetWeightsResponse:
        if "@" in request.network:
            loaded = self.cache.get(request.network)
            model, version = loaded.model, loaded.number
        else:
            _network, artifact, version = self.plain_network(request.network)
            model = artifact.model
        if model.automatic:
            raise InputError(
                f"{request.network!r} is automatic; save it as JSON to read its weights", "network"
            )
        LIMITS.check(
            "message_mib", model.network.parameters.nbytes / MIB, "the weights are too many; use Save"
        )
        return pb.GetWeightsResponse(version=version, layers=weights_messages(model))

    def ResetNetwork(self, request: pb.ResetNetworkRequest, call: Call) -> pb.ResetNetworkResponse:
        network, artifact, _version = self.plain_network(request.network)
        seed = request.seed if request.HasField("seed") else secrets.randbits(31)
        artifact = replace(artifact, model=nn_core.reset(artifact.model, seed))
        if artifact.training:  # the settings carry over to the new weights, but not the scores
            artifact = replace(artifact, training=Training(overrides=artifact.training.overrides))

        def act() -> pb.ResetNetworkResponse:
            return pb.ResetNetworkResponse(publication=draft.publish(network))

        with self.publishing(artifact, network.name, "reset", lineage_of(request, call.caller.name)) as draft:
            return draft.catalogue.once(request.request_id, request.network, pb.ResetNetworkResponse, act)
