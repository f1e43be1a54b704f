"""Predicting and classifying."""

from collections.abc import Iterator

from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Classifications, Predictions
from neurond.v1.data_pb2 import Table as TableMessage
from neurond_server.common.errors import blaming
from neurond_server.prediction.batching import Batcher, Deliver, delivering
from neurond_server.prediction.predictor import Answer, Predictor
from neurond_server.prediction.replies import Part, Results, fill_reply, predictor_for
from neurond_server.prediction.streaming import answer_stream
from neurond_server.rows.cells import batch_of, form_of, lone_row, rows_of
from neurond_server.rows.sources import open_stream, open_table
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.tables import Batch, count_rows
from nn_core import InputError


class Predicting(ModelServices):
    def Predict(self, request: pb.PredictRequest, _: Call, rows: Batch | None = None) -> pb.PredictResponse:
        """`rows` stand in for the request's inputs, if a transport has read them from its own form."""
        reply = pb.PredictResponse()
        self._answer(request, reply.predictions, rows)
        return reply

    def Classify(
        self, request: pb.ClassifyRequest, _: Call, rows: Batch | None = None
    ) -> pb.ClassifyResponse:
        reply = pb.ClassifyResponse()
        self._answer(request, reply.classifications, rows)
        return reply

    def join_batch(
        self, request: pb.PredictRequest | pb.ClassifyRequest, batcher: Batcher, deliver: Deliver
    ) -> bool:
        """The quick way to answer Predict and Classify: see `Join`."""
        inputs, options, finish = request.inputs, request.options, delivering(_response, deliver)
        if (form := form_of(inputs, "inputs")) == "rows":
            if version := batcher.version_for(request.network, len(inputs.rows), options):
                batcher.add_rows(version, rows_of(inputs), options, finish)
            return bool(version)
        if form != "columns":
            return False
        row, version = lone_row(inputs), batcher.version_for(request.network, 1, options)
        if row and version and batcher.add_plain_rows(version, [row], options, finish):
            return True
        batch = batch_of(inputs, "inputs")
        if version := batcher.version_for(request.network, count_rows(batch), options):
            batcher.add(version, batch, options, finish)
        return bool(version)

    def PredictStream(
        self, requests: Iterator[pb.PredictStreamRequest], _: Call
    ) -> Iterator[pb.PredictStreamResponse]:
        first, requests = peek(requests)
        loaded = self.cache.get(first.network)
        tables = (request.inputs for request in requests)
        options = first.classify if first.HasField("classify") else first.predict
        options.unwatched |= first.predict.unwatched
        predictor = predictor_for(loaded, self.observers, options)
        with blaming("inputs"):
            yield from answer_stream(predictor, first, open_stream(self.store, tables, "inputs"))

    def _answer(
        self,
        request: pb.PredictRequest | pb.ClassifyRequest,
        reply: Predictions | Classifications,
        rows: Batch | None,
    ) -> None:
        predictor = predictor_for(self.cache.get(request.network), self.observers, request.options)
        with blaming("inputs"):
            answer = (
                self._predict(predictor, request.inputs) if rows is None else predictor.answer_batch(rows)
            )
            fill_reply(reply, Results(predictor.version, answer, request.options).whole())
        if remarks := predictor.take_remarks():
            reply.remarks.extend(remarks)

    def _predict(self, predictor: Predictor, inputs: TableMessage) -> Answer:
        form = form_of(inputs, "inputs")
        if form in ("rows", "columns"):
            return predictor.answer_batch(batch_of(inputs, "inputs"))
        if not form:
            raise InputError("there are no rows; send at least one", "inputs")
        with open_table(self.store, inputs, "inputs") as source:
            return predictor.answer_source(source)


def _response(part: Part) -> pb.PredictResponse | pb.ClassifyResponse:
    if part.results.classification:
        fill_reply((classified := pb.ClassifyResponse()).classifications, part)
        return classified
    fill_reply((predicted := pb.PredictResponse()).predictions, part)
    return predicted
