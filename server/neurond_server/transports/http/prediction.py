"""Answers a request to predict or classify: in a batch if it is small, and otherwise on a thread."""

from typing import Any

from neurond.results import replies
from neurond.v1.service_pb2 import ClassifyRequest, PredictRequest
from neurond_server.common.errors import blaming
from neurond_server.rows.cells import batch_of_rows
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.transports.http.answers import CSV, json_answer
from neurond_server.transports.http.batched_prediction import BatchedPredicting
from neurond_server.transports.http.bodies import holds_json
from neurond_server.transports.http.bulk_prediction import answer_in_parts
from neurond_server.transports.http.prediction_requests import Asked, asked_by
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import Exchange
from neurond_server.web.json_values import decode


class Predicting:
    def __init__(self, service: NetworkService, calls: Calls) -> None:
        self._service, self._calls = service, calls
        self._batched = BatchedPredicting(service, calls.policy)

    async def answer(self, exchange: Exchange, method: str, network: str) -> None:
        """`method` is Predict or Classify."""
        async with self._calls.open(exchange, method) as call:
            body = await exchange.body() if await holds_json(exchange) else None
            answer = await self._batched.answer(exchange, call, network, body) if body else None
            if answer := answer or await self._calls.on_thread(self._answer, exchange, call, network, body):
                await exchange.respond(answer)

    def _answer(self, exchange: Exchange, call: Call, network: str, body: bytes | None) -> bytes | None:
        """The answer, or None if it has been sent in parts. A file has no `body` yet."""
        asked = asked_by(call.method, network, exchange.query(), decode(body) if body else {})
        if body is None or asked.needs_stream or exchange.accepts(CSV):
            answer_in_parts(self._service, self._calls.policy, exchange, call, asked, is_file=body is None)
            return None
        return self._answer_rows(call, asked)

    def _answer_rows(self, call: Call, asked: Asked) -> bytes:
        kind = PredictRequest if call.method == "Predict" else ClassifyRequest
        request = kind(network=asked.network, options=asked.options)
        self._calls.policy.check(call, request)
        with blaming("inputs"):
            rows = batch_of_rows(asked.flat_rows(), "inputs") if asked.rows else None
        if isinstance(request, PredictRequest):
            answer: Any = replies.predictions(self._service.Predict(request, call, rows).predictions)
        else:
            answer = replies.classifications(self._service.Classify(request, call, rows).classifications)
        return b"".join(json_answer([answer]))
