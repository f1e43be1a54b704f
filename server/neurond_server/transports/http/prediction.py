"""Answers JSON rows in one go. This is the path that most calls take."""

import asyncio
from functools import partial
from typing import Annotated, Any

import msgspec

from neurond.results import replies
from neurond.v1.service_pb2 import ClassifyRequest, PredictRequest
from neurond_server.common.errors import blaming
from neurond_server.prediction.batching import MOST_BYTES, Batcher
from neurond_server.prediction.replies import Part
from neurond_server.rows.sources import batch_of_rows
from neurond_server.service import NetworkService
from neurond_server.service.calls import Call
from neurond_server.tables import flat
from neurond_server.transports.http.answers import CSV, SharedAnswers, json_answer
from neurond_server.transports.http.bodies import holds_json
from neurond_server.transports.http.bulk_prediction import answer_in_parts
from neurond_server.transports.http.prediction_requests import OPTIONS, Asked, asked_by
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import Exchange
from neurond_server.web.json_values import as_sent, decode
from nn_core.data.columns import EXACT

_Cell = Annotated[float, msgspec.Meta(gt=-EXACT, lt=EXACT)] | str | bool | None


class _Usual(msgspec.Struct, forbid_unknown_fields=True):
    """Nearly every request: no options, and cells that decoding alone leaves `as_sent` and `flat`."""

    rows: list[dict[str, _Cell]]


_decode_usual = msgspec.json.Decoder(_Usual).decode
_NO_OPTIONS = {method: kind() for method, kind in OPTIONS.items()}


class Predicting:
    def __init__(self, service: NetworkService, calls: Calls) -> None:
        self._service, self._calls = service, calls
        self._batcher = Batcher(
            service.cache, service.observers, lambda flush: asyncio.get_running_loop().call_soon(flush)
        )
        self._shared = SharedAnswers()

    async def answer(self, exchange: Exchange, method: str, network: str) -> None:
        """`method` is Predict or Classify."""
        async with self._calls.open(exchange, method) as call:
            body = await exchange.body() if await holds_json(exchange) else None
            if body and (waiting := self._join_batch(exchange, call, network, body)):
                await exchange.respond(self._shared.json(await waiting))
            elif answer := await self._calls.on_thread(self._answer, exchange, call, network, body):
                await exchange.respond(answer)

    def _join_batch(
        self, exchange: Exchange, call: Call, network: str, body: bytes
    ) -> asyncio.Future[Part] | None:
        """The call's part of the next batch's results, or None if it is too slow for the event loop."""
        if len(body) > MOST_BYTES or exchange.accepts(CSV):
            return None
        rows, options = _rows_and_options(call.method, network, exchange.query(), body)
        self._calls.policy.check_network(call, network)
        if not (version := self._batcher.version_for(network, len(rows), options)):
            return None
        waiting: asyncio.Future[Part] = exchange.connection.loop.create_future()
        self._batcher.add_rows(version, rows, options, partial(_settle, waiting))
        return waiting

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
            rows = batch_of_rows(_flat_rows(asked), "inputs") if asked.rows else None
        if isinstance(request, PredictRequest):
            answer: Any = replies.predictions(self._service.Predict(request, call, rows).predictions)
        else:
            answer = replies.classifications(self._service.Classify(request, call, rows).classifications)
        return b"".join(json_answer([answer]))


def _rows_and_options(
    method: str, network: str, query: list[tuple[str, str]], body: bytes
) -> tuple[list[Any], Any]:
    """The rows are left out if the request must go through a stream."""
    if not query:
        try:
            return _decode_usual(body).rows, _NO_OPTIONS[method]
        except (ValueError, RecursionError):  # the general way reads more, and has the errors
            pass
    asked = asked_by(method, network, query, decode(body))
    with blaming("inputs"):
        return [] if asked.needs_stream else _flat_rows(asked), asked.options


def _settle(waiting: asyncio.Future[Part], outcome: Part | Exception) -> None:
    if not waiting.cancelled():
        waiting.set_exception(outcome) if isinstance(outcome, Exception) else waiting.set_result(outcome)


def _flat_rows(asked: Asked) -> list[Any]:
    return list(map(_flat_row, as_sent(asked.rows or [])))


def _flat_row(row: Any) -> Any:
    if isinstance(row, dict):
        return {name: flat(cell) for name, cell in row.items()}
    return list(map(flat, row)) if isinstance(row, list) else row
