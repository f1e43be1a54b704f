"""The protocol's six RPCs."""

# ruff: noqa: N802

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata

from neurond_server.common.errors import Reason, ServiceError, blaming
from neurond_server.models.cache import VersionCache
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Observers, Predictor
from neurond_server.service.calls import Call
from neurond_server.store import Store
from neurond_server.transports.open_inference import inference_pb2 as pb
from neurond_server.transports.open_inference import inputs, outputs

_NAME = "neurond"


@dataclass(frozen=True)
class InferenceService:
    store: Store
    cache: VersionCache
    observers: Observers
    is_ready: Callable[[], bool]

    def ServerLive(self, *_: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    def ServerReady(self, *_: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=self.is_ready())

    def ServerMetadata(self, *_: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name=_NAME, version=metadata.version(_NAME))

    def ModelReady(self, request: pb.ModelReadyRequest, _: Call) -> pb.ModelReadyResponse:
        try:
            self._load(request.name, request.version)
        except ServiceError as error:
            if error.reason not in (Reason.NOT_FOUND, Reason.NOT_READY):
                raise
            return pb.ModelReadyResponse(ready=False)
        return pb.ModelReadyResponse(ready=True)

    def ModelMetadata(self, request: pb.ModelMetadataRequest, _: Call) -> pb.ModelMetadataResponse:
        loaded, network = self._load(request.name, request.version), _network(request.name)
        with self.store.read() as catalogue:
            numbers = catalogue.networks.version_numbers(catalogue.networks.get(network))
        return pb.ModelMetadataResponse(
            name=network,
            versions=map(str, numbers),
            platform=_NAME,
            inputs=inputs.describe(loaded),
            outputs=outputs.describe(loaded),
        )

    def ModelInfer(self, request: pb.ModelInferRequest, _: Call) -> pb.ModelInferResponse:
        loaded = self._load(request.model_name, request.model_version)
        reply = pb.ModelInferResponse(
            model_name=_network(request.model_name), model_version=str(loaded.number), id=request.id
        )
        levels, reasons = len(outputs.levels(request)), outputs.reasons(loaded, request)
        predictor = Predictor(loaded, self.observers, levels, reasons)
        with blaming("inputs"):
            outputs.answer(predictor, inputs.read(predictor, request), request, reply)
        return reply

    def _load(self, name: str, version: str) -> LoadedVersion:
        return self.cache.get(f"{name}@{version}" if version else name)


def _network(name: str) -> str:
    """A client with no setting for the version can put it in the name, as in churn@canary."""
    return name.partition("@")[0]
