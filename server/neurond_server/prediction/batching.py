"""Answers small calls that are waiting together in one pass over the model.

Most of what a pass costs is the same for one row as for fifty. Each call is still read by itself, so that
no other's cells can change what its own mean, and it gets just the answer that it would get alone.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.message import Message

from neurond_server.common.errors import blaming
from neurond_server.models.cache import VersionCache
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.predictor import Observers, Options
from neurond_server.prediction.replies import Part, Results, predictor_for
from neurond_server.rows.cells import batch_of_rows
from neurond_server.tables import Batch, Row
from nn_core.features.encoder import Encoded

MOST_BYTES = 32 << 10  # of a request that is small enough to be parsed between other calls

# Of one call, so that its reading, its arithmetic and its reply each take well under a millisecond.
_MOST_ROWS, _MOST_CELLS, _MOST_PRODUCTS, _MOST_REPLY_BYTES = 64, 4096, 8_000_000, 256 << 10

# Is given a call's part of the results, or its error. It must not raise.
Finish: TypeAlias = Callable[[Part | Exception], None]
# Is given a function that makes a call's reply, or raises its error. It must not raise either.
Deliver: TypeAlias = Callable[[Callable[[], Message]], None]
# Puts a request in a batch, and returns True; or returns False if it must be answered alone, on a thread.
Join: TypeAlias = Callable[[Any, "Batcher", Deliver], bool]


class _Waiting(NamedTuple):
    rows: list[Row] | Encoded
    sent: Batch | Sequence[Any]  # the caller's own columns or rows, for the log
    finish: Finish


class Batcher:
    """It belongs to the one thread on which a transport takes in calls, and never keeps that waiting.

    That thread must call `flush` once it has taken in all that has arrived.
    """

    def __init__(self, cache: VersionCache, observers: Observers) -> None:
        self._cache, self._observers = cache, observers
        self._groups: dict[object, tuple[LoadedVersion, Options, list[_Waiting]]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._groups

    def version_for(self, reference: str, rows: int, options: Options) -> LoadedVersion | None:
        """The version that will answer such a call, or None if the call is slow and needs a thread."""
        version = self._cache.get_loaded(reference)
        # A first answer may have to load or compile kernels.
        if not (version and version.has_answered) or options.reasons or options.HasField("explain"):
            return None
        is_small = (
            0 < rows <= _MOST_ROWS
            and rows * version.reader.width <= _MOST_CELLS
            and rows * version.products <= _MOST_PRODUCTS
            and rows * version.row_bytes <= _MOST_REPLY_BYTES
        )
        return version if is_small else None

    def add(self, version: LoadedVersion, batch: Batch, options: Options, finish: Finish) -> None:
        """Read a call's columns, and keep it for the next flush. Raises if they cannot be read."""
        predictor = predictor_for(version, self._observers, options)
        with blaming("inputs"):
            read = predictor.read(batch)
            rows = [read] if isinstance(read, Row) else predictor.encode(read)
        self._keep(version, options, _Waiting(rows, batch, finish))

    def add_rows(self, version: LoadedVersion, sent: Sequence[Any], options: Options, finish: Finish) -> None:
        """`add`, for rows as `batch_of_rows` takes them."""
        if not self.add_plain_rows(version, sent, options, finish):
            self.add(version, batch_of_rows(sent, "inputs"), options, finish)

    def add_plain_rows(
        self, version: LoadedVersion, sent: Sequence[Any], options: Options, finish: Finish
    ) -> bool:
        """`add_rows`, if they are objects that hold no surprise."""
        if not (version.row_encoder and (rows := version.reader.read_rows(sent))):
            return False
        self._keep(version, options, _Waiting(rows, sent, finish))
        return True

    def flush(self) -> None:
        """Answer all the calls that have been added."""
        groups, self._groups = self._groups, {}
        for version, options, calls in groups.values():
            for call, outcome in zip(calls, self._outcomes(version, options, calls), strict=True):
                call.finish(outcome)

    def _keep(self, version: LoadedVersion, options: Options, call: _Waiting) -> None:
        key = version, type(call.rows), type(options), options.SerializeToString()
        (self._groups.get(key) or self._groups.setdefault(key, (version, options, [])))[2].append(call)

    def _outcomes(
        self, version: LoadedVersion, options: Options, calls: list[_Waiting]
    ) -> Sequence[Part | Exception]:
        answer = None
        try:
            predictor = predictor_for(version, self._observers, options)
            with blaming("inputs"):
                for call in calls if predictor.logs else ():
                    predictor.note_sent(_as_batch(call.sent))
                answer = predictor.run(_joined(version, [call.rows for call in calls]))
                return _parts(Results(version, answer, options), calls)
        except Exception as error:
            if answer or len(calls) == 1:  # once answered, they have been counted, and must not be again
                return [error] * len(calls)
        return [self._outcomes(version, options, [call])[0] for call in calls]  # none has been counted yet


class LoopBatcher(Batcher):
    """One on an event loop, which flushes itself after all that a turn of the loop has read."""

    def _keep(self, version: LoadedVersion, options: Options, call: _Waiting) -> None:
        if not self._groups:
            asyncio.get_running_loop().call_soon(self.flush)
        super()._keep(version, options, call)


def delivering(write: Callable[[Part], Message], deliver: Deliver) -> Finish:
    """How to finish a call whose reply is the message that `write` makes of its part."""

    def reply_to(outcome: Part | Exception) -> Message:
        if isinstance(outcome, Exception):
            raise outcome
        with blaming("inputs"):
            return write(outcome)

    return lambda outcome: deliver(lambda: reply_to(outcome))


def _as_batch(sent: Batch | Sequence[Any]) -> Batch:
    return sent if isinstance(sent, Mapping) else batch_of_rows(sent, "inputs")


def _joined(version: LoadedVersion, parts: list[Any]) -> Encoded:
    if isinstance(parts[0], Encoded):
        return version.model.encoder.joined(parts)
    assert version.row_encoder
    return version.row_encoder.encode([row for rows in parts for row in rows])


def _parts(results: Results, calls: list[_Waiting]) -> list[Part]:
    parts, start, row_encoder = [], 0, results.version.row_encoder
    for rows, _, _ in calls:
        if isinstance(rows, Encoded):
            count, unknown = len(rows.x), rows.unknown
        else:
            assert row_encoder
            count, unknown = len(rows), results.answer.unknown and row_encoder.count_unknown(rows)
        parts.append(Part(results, slice(start, start := start + count), unknown))
    return parts
