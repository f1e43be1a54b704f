"""Predicting, classifying and evaluating."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Classifications, Predictions
from neurond.v1.data_pb2 import Table as TableMessage
from neurond.v1.thresholds_pb2 import SetThresholdRequest
from neurond_server.common.errors import blaming
from neurond_server.models.loaded import LoadedVersion
from neurond_server.models.scores import scores_message
from neurond_server.prediction.batching import Batcher, Deliver, delivering
from neurond_server.prediction.predictor import Answer, Predictor
from neurond_server.prediction.replies import Part, Results, fill_reply
from neurond_server.prediction.streaming import answer_stream
from neurond_server.rows.sources import Spool, batch_of, form_of, lone_row, open_stream, open_table, rows_of
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.logged_rows import rows_to_score
from neurond_server.service.model_base import ModelServices
from neurond_server.store import Store
from neurond_server.tables import Batch, Reader, Remark, Source, count_rows, read_labels, sentences
from nn_core import InputError
from nn_core.data.columns import Table, row_count
from nn_core.evaluation.evaluate import evaluate_batches


class Answers(ModelServices):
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
        predictor = Predictor.asked(loaded, self.observers, options)
        with blaming("inputs"):
            yield from answer_stream(predictor, first, open_stream(self.store, tables, "inputs"))

    def Evaluate(self, requests: Iterator[pb.EvaluateRequest], _: Call) -> pb.EvaluateResponse:
        first, requests = peek(requests)
        loaded = self.cache.get(first.network)
        remarks: list[Remark] = []
        tables = rows_to_score(self, first.network, requests, logged=first.logged)
        with spooled(self.store, tables) as (inputs, targets):
            batches = labelled_batches(loaded, inputs, targets, remarks.extend)
            scores = evaluate_batches(loaded.model, batches, importance=first.importance)
        return pb.EvaluateResponse(
            version=loaded.number, scores=scores_message(scores), remarks=sentences(remarks)
        )

    def _answer(
        self,
        request: pb.PredictRequest | pb.ClassifyRequest,
        reply: Predictions | Classifications,
        rows: Batch | None,
    ) -> None:
        predictor = Predictor.asked(self.cache.get(request.network), self.observers, request.options)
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


no_rows: Source = list


@contextmanager
def spooled(
    store: Store, requests: Iterable[pb.EvaluateRequest | pb.CompareRequest | SetThresholdRequest]
) -> Iterator[tuple[Source, Source | None]]:
    """A stream's inputs, and its targets if they came apart, gathered so that they can be read again."""
    with blaming("inputs"), Spool(store, "inputs") as inputs, Spool(store, "targets") as targets:
        for request in requests:
            inputs.add(request.inputs)
            targets.add(request.targets)
        yield inputs.source() or no_rows, targets.source()


def labelled_batches(
    loaded: LoadedVersion,
    inputs: Source,
    targets: Source | None,
    on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None,
    extras: Sequence[str] = (),
) -> Iterator[tuple[Table, Table]]:
    """Inputs and their targets. The inputs also hold the columns `extras`."""
    names, schema, columns = (
        loaded.artifact.targets,
        loaded.artifact.schema,
        [*loaded.artifact.inputs, *extras],
    )
    if targets is None:
        if not names:
            raise InputError("are needed, since this model was given none by name", "targets")
        reader = Reader(schema, [*columns, *names], stands_alone=True)
        for table, _ in reader.stream(inputs, on_remarks=on_remarks):
            yield table, {name: table[name] for name in names}
        return
    with blaming("targets"):
        labels, done = read_labels(targets)[1], 0
    if labels.keys() == set(names):
        labels = {name: labels[name] for name in names}
    for table, _ in Reader(schema, columns).stream(inputs, on_remarks=on_remarks):
        rows, done = slice(done, done + row_count(table)), done + row_count(table)
        if done <= row_count(labels):
            yield table, {name: column[rows] for name, column in labels.items()}
    if done != row_count(labels):
        raise InputError(
            f"{done:,} rows of inputs need as many targets, not {row_count(labels):,}", "targets"
        )
