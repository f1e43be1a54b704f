"""The protocol's six RPCs."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from grpc import ServicerContext

from neurond_server.inference import inference_pb2 as pb
from neurond_server.registry import Registry
from neurond_server.store import Store


@dataclass(frozen=True)
class InferenceService:
    store: Store
    registry: Registry
    is_ready: Callable[[], bool]

    def ServerLive(self, *_: object) -> pb.ServerLiveResponse:  # noqa: N802
        return pb.ServerLiveResponse(live=True)

    def ServerReady(self, *_: object) -> pb.ServerReadyResponse:  # noqa: N802
        return pb.ServerReadyResponse(ready=self.is_ready())

    def ServerMetadata(self, *_: object) -> pb.ServerMetadataResponse:  # noqa: N802
        return pb.ServerMetadataResponse(name="neurond", version=version("neurond"))

    def _later(self, _: object, context: ServicerContext) -> None:
        raise NotImplementedError

    ModelReady = ModelMetadata = ModelInfer = _later
