"""Answers small JSON requests on the event loop, in batches. This is the path that most calls take."""

import asyncio
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec

from neurond_server.prediction.batching import MOST_BYTES, Finish, LoopBatcher
from neurond_server.prediction.replies import Part
from neurond_server.service.access import Caller
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.service.policy import CallPolicy
from neurond_server.transports.http.answers import CSV, SharedAnswers
from neurond_server.transports.http.prediction_requests import asked_by
from neurond_server.web.exchange import Exchange
from neurond_server.web.json_values import decode
from nn_core.data.columns import EXACT

_Query: TypeAlias = tuple[tuple[str, str], ...]
_Cell: TypeAlias = Annotated[float, msgspec.Meta(gt=-EXACT, lt=EXACT)] | str | bool | None


class _Usual(msgspec.Struct, forbid_unknown_fields=True):
    """Nearly every body: no options, and cells that decoding alone leaves as `Asked.flat_rows` would."""

    rows: list[dict[str, _Cell]]


_decode_usual = msgspec.json.Decoder(_Usual).decode


class _Answered(NamedTuple):
    """All but the rows of a call that has been answered."""

    method: str
    caller: Caller
    network: str
    query: _Query
    options: Any


class BatchedPredicting:
    def __init__(self, service: NetworkService, policy: CallPolicy) -> None:
        self._policy, self._answers = policy, SharedAnswers()
        self._batcher = LoopBatcher(service.cache, service.observers)

    async def answer(self, exchange: Exchange, call: Call, network: str, body: bytes) -> bytes | None:
        """The answer, or None if the call is too slow for the event loop."""
        if len(body) > MOST_BYTES or exchange.accepts(CSV):
            return None
        query, waiting = tuple(exchange.query()), exchange.connection.loop.create_future()
        rows, options = _rows_and_options(call.method, query, body)
        if not self._join(call, network, rows, options, partial(_settle, waiting)):
            return None
        answer = self._answers.json(await waiting)
        if not call.caller.is_session:  # its caller outlives it, so only a look-up shows that it has ended
            answered = _Answered(call.method, call.caller, network, query, options)
            exchange.leave_shortcut(partial(self._answer_another, answered))
        return answer

    def _answer_another(self, like: _Answered, body: bytes, respond: Callable[[bytes | None], None]) -> bool:
        """A `Shortcut`. It leaves every error to the usual way."""
        method, caller, network, query, earlier_options = like
        call = Call.brief(method, caller)

        def finish(outcome: Part | Exception) -> None:
            try:
                answer = None if isinstance(outcome, Exception) else self._answers.json(outcome)
                if answer:
                    self._policy.record(call, "OK", str)
            except Exception:  # raised from here, it would leave the rest of the batch unanswered
                answer = None
            respond(answer)

        try:
            rows, options = _rows_and_options(method, query, body)
            # Other options might be refused once the rows were counted, and the usual way would count again.
            is_alike = options is earlier_options or options == earlier_options
            return is_alike and self._join(call, network, rows, options, finish)
        except Exception:
            return False

    def _join(self, call: Call, network: str, rows: list[Any], options: Any, finish: Finish) -> bool:
        self._policy.check_network(call, network)
        if version := self._batcher.version_for(network, len(rows), options):
            self._batcher.add_rows(version, rows, options, finish)
        return version is not None


def _rows_and_options(method: str, query: _Query, body: bytes) -> tuple[list[Any], Any]:
    """The rows are left out if the request needs a stream."""
    try:
        rows = _decode_usual(body).rows
    except (ValueError, RecursionError):  # the general way reads more, and has the errors
        asked = asked_by(method, "", query, decode(body))
        return [] if asked.needs_stream else asked.flat_rows(), asked.options
    options, needs_stream = _asked_in(method, query)
    return [] if needs_stream else rows, options


@lru_cache(64)
def _asked_in(method: str, query: _Query) -> tuple[Any, bool]:
    """A query's options, which must not be changed, and whether it needs a stream."""
    asked = asked_by(method, "", query, [])
    return asked.options, asked.needs_stream


def _settle(waiting: asyncio.Future[Part], outcome: Part | Exception) -> None:
    if not waiting.cancelled():
        waiting.set_exception(outcome) if isinstance(outcome, Exception) else waiting.set_result(outcome)
