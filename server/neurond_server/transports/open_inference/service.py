"""The protocol's six RPCs."""

# ruff: noqa: N802

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata

from neurond.v1.data_pb2 import PredictOptions
from neurond_server.common.errors import Reason, ServiceError, blaming
from neurond_server.models.cache import VersionCache
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.batching import Batcher, Deliver, delivering
from neurond_server.prediction.predictor import Observers, Predictor
from neurond_server.prediction.replies import Results
from neurond_server.service.calls import Call
from neurond_server.store import Store
from neurond_server.transports.open_inference import inference_pb2 as pb
from neurond_server.transports.open_inference import inputs, outputs, tensors

_NAME = "neurond"
_OUTPUTS = PredictOptions()  # the outputs alone, from which the protocol's own options take what they need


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
        predictor = self._predictor(self._load(request.model_name, request.model_version), request)
        with blaming("inputs"):
            batch, write = inputs.read(predictor, request), outputs.writer(predictor, request)
            return write(Results(predictor.version, predictor.answer_batch(batch), _OUTPUTS).whole())

    def join_batch(self, request: pb.ModelInferRequest, batcher: Batcher, deliver: Deliver) -> bool:
        """The quick way to answer ModelInfer: see `Join`."""
        rows = max((tensors.size_of(tensor)[0] for tensor in request.inputs), default=0)
        loaded = batcher.version_for(_reference(request.model_name, request.model_version), rows, _OUTPUTS)
        if not loaded or (predictor := self._predictor(loaded, request)).reasons:
            return False
        with blaming("inputs"):
            batch, write = inputs.read(predictor, request), outputs.writer(predictor, request)
        batcher.add(loaded, batch, _OUTPUTS, delivering(write, deliver))
        return True

    def _predictor(self, loaded: LoadedVersion, request: pb.ModelInferRequest) -> Predictor:
        return Predictor(
            loaded, self.observers, len(outputs.levels(request)), outputs.reasons(loaded, request)
        )

    def _load(self, name: str, version: str) -> LoadedVersion:
        return self.cache.get(_reference(name, version))


def _reference(name: str, version: str) -> str:
    return f"{name}@{version}" if version else name


def _network(name: str) -> str:
    """A client with no setting for the version can put it in the name, as in churn@canary."""
    return name.partition("@")[0]
