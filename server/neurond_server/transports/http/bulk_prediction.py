"""Answers through PredictStream: a file or a dataset of any size, or rows that want `keep` or CSV."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from neurond.protocol.wire import CHUNK_BYTES
from neurond.results import Classifications, Predictions, replies
from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2 import PredictStreamRequest
from neurond_server.common.errors import blaming
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.service.policy import CallPolicy
from neurond_server.store.scratch import ScratchFile
from neurond_server.transports.http.answers import CSV, csv_answer, json_answer
from neurond_server.transports.http.bodies import table_chunks
from neurond_server.transports.http.messages import add_rows
from neurond_server.transports.http.prediction_requests import Asked
from neurond_server.web.errors import CallerLeftError
from neurond_server.web.exchange import JSON, Exchange
from nn_core import InputError


def answer_in_parts(
    service: NetworkService, policy: CallPolicy, exchange: Exchange, call: Call, asked: Asked, is_file: bool
) -> None:
    """Runs on a thread. The answer waits on disk until it is whole, so a bad last row gets its status."""
    first = PredictStreamRequest(network=asked.network, keep=asked.keep, inputs=asked.table)
    getattr(first, call.method.lower()).CopyFrom(asked.options)
    call.method = "PredictStream"
    policy.check(call, first)
    policy.streams.add(call)
    with blaming("inputs"):
        add_rows(first.inputs, asked.rows or [])
    if not (is_file or asked.rows or asked.table.dataset):
        raise InputError("there are no rows; send at least one", "inputs")
    versions = []

    def requests() -> Iterator[PredictStreamRequest]:
        if is_file:
            first.inputs.file = b""
        yield first
        for chunk in table_chunks(exchange, "inputs") if is_file else ():
            yield PredictStreamRequest(inputs=Table(file=chunk))

    def parts(stream: Any) -> Iterator[Predictions | Classifications]:
        for reply in stream:
            if not call.is_active():
                raise CallerLeftError
            if first.HasField("classify"):
                part: Predictions | Classifications = replies.classifications(reply.classifications, reply)
            else:
                part = replies.predictions(reply.predictions, reply)
            versions.append(part.version)
            yield part

    write, media_type = (
        (csv_answer, f"{CSV}; charset=utf-8") if exchange.accepts(CSV) else (json_answer, JSON)
    )
    stream: Any = service.PredictStream(requests(), call)
    with closing(stream), closing(ScratchFile(service.store.blobs.folder)) as scratch:
        for piece in write(parts(stream)):
            scratch.write(piece)
        headers = [
            (b"content-length", b"%d" % scratch.path.stat().st_size),
            (b"neurond-version", b"%d" % versions[0]),
        ]
        exchange.wait(exchange.begin(media_type, headers=headers))
        with scratch.path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                exchange.wait(exchange.write(chunk))
    exchange.wait(exchange.end())
