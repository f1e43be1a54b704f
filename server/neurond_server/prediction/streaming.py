"""Answering a stream. One thread reads and encodes rows while another predicts and replies."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from neurond.protocol import wire
from neurond.v1.data_pb2 import Column
from neurond.v1.service_pb2 import PredictStreamRequest, PredictStreamResponse
from neurond_server.models.loaded import Served
from neurond_server.prediction.read_ahead import ReadAhead
from neurond_server.tables import Row, Source
from nn_core.data.columns import UNNAMED, Categories
from nn_core.features.encoder import Encoded
from nn_core.kernels.layout import Floats

_AHEAD_BYTES = 16 * wire.CHUNK_BYTES
_MOST_MERGED = 128  # messages


class _Piece(NamedTuple):
    """Encoded rows, and their reply but for the answers."""

    x: Floats
    unknown: dict[str, int]
    reply: PredictStreamResponse


def answer_stream(
    served: Served, first: PredictStreamRequest, opening: AbstractContextManager[Source]
) -> Iterator[PredictStreamResponse]:
    classifying, merging = first.HasField("classify"), first.merge_replies and not first.keep
    options = first.classify if classifying else first.predict

    def size(piece: _Piece) -> int:
        held = piece.x.nbytes + len(piece.x) * served.row_bytes + piece.reply.ByteSize()
        return max(held, room // _MOST_MERGED)

    room = wire.CHUNK_BYTES if merging else _AHEAD_BYTES  # a merged reply must fit one message
    with ReadAhead(_pieces(served, opening, first.keep), size, room) as ahead:
        for group in ahead.groups(linger=merging):
            whole = _joined(group)  # so that rows sent singly share one pass over the weights
            outputs = served.model.answer(whole.x, whole.reply.first_row)
            for x, unknown, reply in [whole] if merging else group:
                answers = reply.classifications if classifying else reply.predictions
                served.fill(outputs[: len(x)], unknown, options, answers)
                outputs = outputs[len(x) :]
                yield reply


def _pieces(
    served: Served, opening: AbstractContextManager[Source], keep: Sequence[str]
) -> Generator[_Piece, None, None]:
    encoder, done, empty_rows = served.model.encoder, 0, list[int]()

    def piece(encoded: Encoded, kept: Iterable[Column] = ()) -> _Piece:
        nonlocal done
        reply = PredictStreamResponse(first_row=done, empty_rows=sum(empty_rows), kept=kept)
        empty_rows.clear()
        done += len(encoded.x)
        return _Piece(*encoded, reply)

    with opening as source:
        tables = served.reader.stream(
            source, keep=keep, on_empty=empty_rows.append, takes_rows=encoder.takes_rows
        )
        for table, kept in tables:
            if isinstance(table, Row):
                yield piece(encoder.encode_row(table))
                continue
            widest = sum(max(map(len, texts), default=0) for texts in kept.values())
            for rows in served.slices(table, widest):
                encoded = encoder.encode({name: column[rows] for name, column in table.items()}, done)
                yield piece(encoded, [_text_column(name, texts[rows]) for name, texts in kept.items()])
    if not done:  # even the answer to no rows names its version and its outputs
        yield piece(encoder.encode(served.reader.read({UNNAMED: []})))


def _joined(group: list[_Piece]) -> _Piece:
    if len(group) == 1:
        return group[0]
    unknown = sum((Counter(piece.unknown) for piece in group if piece.unknown), Counter[str]())
    empty_rows = sum(piece.reply.empty_rows for piece in group)
    reply = PredictStreamResponse(first_row=group[0].reply.first_row, empty_rows=empty_rows)
    return _Piece(np.concatenate([piece.x for piece in group]), unknown, reply)


def _text_column(name: str, texts: list[str]) -> Column:
    coded = Categories.of(texts)
    column = Column(name=name, levels=map(str, coded.levels))
    wire.pack(coded.codes, column.codes)
    return column
