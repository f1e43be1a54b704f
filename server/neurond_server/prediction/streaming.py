"""Answering a stream. One thread reads and encodes rows while another predicts and replies."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from neurond.protocol import wire
from neurond.v1.data_pb2 import Column
from neurond.v1.service_pb2 import PredictStreamRequest, PredictStreamResponse
from neurond_server.prediction.predictor import Predictor
from neurond_server.prediction.read_ahead import ReadAhead
from neurond_server.prediction.reasons import Explain
from neurond_server.prediction.replies import Part, Results, fill_reply
from neurond_server.tables import Source
from nn_core.data.columns import Categories
from nn_core.features.encoder import Encoded, Encoder

_AHEAD_BYTES = 16 * wire.CHUNK_BYTES
_MOST_MERGED = 128  # messages


class _Piece(NamedTuple):
    """Encoded rows, and their reply with everything filled in except the answers."""

    rows: Encoded
    reply: PredictStreamResponse
    remarks: list[str]
    explain: Explain | None = None


def answer_stream(
    predictor: Predictor, first: PredictStreamRequest, opening: AbstractContextManager[Source]
) -> Iterator[PredictStreamResponse]:
    classifying = first.HasField("classify")
    merging = first.merge_replies and not (first.keep or predictor.reasons)
    encoder = predictor.version.model.encoder
    options = first.classify if classifying else first.predict

    def size(piece: _Piece) -> int:
        held = piece.rows.nbytes + len(piece.rows.x) * predictor.row_bytes + piece.reply.ByteSize()
        return max(held, room // _MOST_MERGED)

    room = wire.CHUNK_BYTES if merging else _AHEAD_BYTES  # a merged reply must fit one message
    with ReadAhead(_pieces(predictor, opening, first.keep), size, room) as ahead:
        for group in ahead.groups(linger=merging):
            whole = _joined(encoder, group)  # so that rows sent singly share one pass over the weights
            results = Results(predictor.version, predictor.run(whole.rows, whole.reply.first_row), options)
            done = 0
            for (x, unknown, _), reply, remarks, explain in [whole] if merging else group:
                answers = reply.classifications if classifying else reply.predictions
                fill_reply(answers, Part(results, slice(done, done + len(x)), unknown, explain))
                answers.remarks.extend(remarks)
                done += len(x)
                yield reply


def _pieces(
    predictor: Predictor, opening: AbstractContextManager[Source], keep: Sequence[str]
) -> Generator[_Piece, None, None]:
    done, empty_rows = 0, list[int]()
    with opening as source:
        for rows, kept, explain in predictor.encode_stream(source, keep, empty_rows.append):
            columns = [_text_column(name, texts) for name, texts in kept.items()]
            reply = PredictStreamResponse(first_row=done, empty_rows=sum(empty_rows), kept=columns)
            empty_rows.clear()
            done += len(rows.x)
            yield _Piece(rows, reply, predictor.take_remarks(), explain)


def _joined(encoder: Encoder, group: list[_Piece]) -> _Piece:
    if len(group) == 1:
        return group[0]
    empty_rows = sum(piece.reply.empty_rows for piece in group)
    reply = PredictStreamResponse(first_row=group[0].reply.first_row, empty_rows=empty_rows)
    remarks = [remark for piece in group for remark in piece.remarks]
    return _Piece(encoder.joined([piece.rows for piece in group]), reply, remarks)


def _text_column(name: str, texts: list[str]) -> Column:
    coded = Categories.of(texts)
    column = Column(name=name, levels=map(str, coded.levels))
    wire.pack(coded.codes, column.codes)
    return column
