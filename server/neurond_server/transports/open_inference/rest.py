"""The protocol's REST form, under /v2."""

import asyncio
from collections.abc import Callable
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from neurond_server.prediction.batching import MOST_BYTES, LoopBatcher
from neurond_server.service.calls import Call
from neurond_server.transports.open_inference import SERVICE, InferenceService, rest_bodies
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import JSON, Exchange
from neurond_server.web.json_values import encode
from neurond_server.web.routing import Router

_MODELS = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
_ROUTES = [
    *(("POST", f"{model}/infer", "ModelInfer") for model in _MODELS),
    *(("GET", f"{model}/ready", "ModelReady") for model in _MODELS),
    *(("GET", model, "ModelMetadata") for model in _MODELS),
    *((method, "/v2/health/live", "ServerLive") for method in ("GET", "HEAD")),
    *((method, "/v2/health/ready", "ServerReady") for method in ("GET", "HEAD")),
    ("GET", "/v2", "ServerMetadata"),
]
_NOT_READY = {"ServerReady": 503, "ModelReady": 404}
_JSON_LENGTH = b"inference-header-content-length"


class InferenceApi:
    def __init__(self, service: InferenceService, calls: Calls) -> None:
        self._service, self._calls = service, calls
        self._batcher = LoopBatcher(service.cache, service.observers)
        self._router = Router(_ROUTES, "this server has the protocol's health, metadata and inference paths")

    async def __call__(self, exchange: Exchange) -> None:
        rpc, path = self._router.find(exchange)
        if rpc == "ModelInfer":
            async with self._calls.open(exchange, rpc) as call:
                sent = await exchange.body(), exchange.header(_JSON_LENGTH)
                head, tensors = await self._infer(call, path, *sent)
                if tensors is None:
                    return await exchange.respond(head)
                length = [(_JSON_LENGTH, b"%d" % len(head))]
                return await exchange.respond(head + tensors, "application/octet-stream", headers=length)
        request = GetMessageClass(SERVICE.methods_by_name[rpc].input_type)(**path)
        reply = await self._calls.unary(exchange, getattr(self._service, rpc), request)
        fields = MessageToDict(reply, always_print_fields_with_no_presence=True)
        for tensor in (*fields.get("inputs", ()), *fields.get("outputs", ())):
            tensor["shape"] = list(map(int, tensor["shape"]))
        if rpc == "ServerMetadata":
            fields["extensions"].append("binary_tensor_data")
        if rpc == "ModelReady":
            fields["name"] = path["name"]
        return await exchange.respond(
            encode(fields), JSON, 200 if fields.get("ready", True) else _NOT_READY[rpc]
        )

    async def _infer(
        self, call: Call, path: dict[str, str], body: bytes, json_length: str
    ) -> tuple[bytes, bytes | None]:
        def read() -> Any:
            request = rest_bodies.read_request(body, json_length)
            request.model_name, request.model_version = path["name"], path.get("version", "")
            self._calls.policy.check(call, request)
            return request

        def answer_alone() -> tuple[bytes, bytes | None]:
            return rest_bodies.write_reply(self._service.ModelInfer(request := read(), call), request)

        replies = asyncio.Queue[Callable[[], Any]]()
        if len(body) <= MOST_BYTES and self._service.join_batch(
            request := read(), self._batcher, replies.put_nowait
        ):
            return rest_bodies.write_reply((await replies.get())(), request)
        return await self._calls.on_thread(answer_alone)
