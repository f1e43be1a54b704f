"""Predicting, classifying and evaluating."""

from collections.abc import Iterator

from grpc import ServicerContext

from neurond import wire
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Column
from neurond.v1.data_pb2 import Table as TableMessage
from neurond_server.errors import blaming
from neurond_server.handlers.base import Services, peek
from neurond_server.limits import LIMITS, MIB
from neurond_server.rows import Spool, batch_of, form_of, open_stream, open_table
from neurond_server.scores import scores_message
from neurond_server.serving import Served
from neurond_server.tables import Reader, Source, read_labels
from nn_core import InputError
from nn_core.columns import UNNAMED, Categories, Table, row_count
from nn_core.scores import evaluate_batches


class Answers(Services):
    def Predict(self, request: pb.PredictRequest, _: ServicerContext) -> pb.PredictResponse:
        served, reply = self.registry.get(request.network), pb.PredictResponse()
        with blaming("inputs"):
            served.predict(self._whole(served, request.inputs), request.options, reply.predictions)
        return reply

    def Classify(self, request: pb.ClassifyRequest, _: ServicerContext) -> pb.ClassifyResponse:
        served, reply = self.registry.get(request.network), pb.ClassifyResponse()
        with blaming("inputs"):
            served.classify(self._whole(served, request.inputs), request.options, reply.classifications)
        return reply

    def PredictStream(
        self, requests: Iterator[pb.PredictStreamRequest], _: ServicerContext
    ) -> Iterator[pb.PredictStreamResponse]:
        first, requests = peek(requests)
        served, done, empty_rows = self.registry.get(first.network), 0, list[int]()

        def answer(table: Table) -> pb.PredictStreamResponse:
            reply = pb.PredictStreamResponse(first_row=done, empty_rows=sum(empty_rows))
            empty_rows.clear()
            if first.HasField("classify"):
                served.classify(table, first.classify, reply.classifications, done)
            else:
                served.predict(table, first.predict, reply.predictions, done)
            return reply

        pieces = (_ordered(served, request.inputs) for request in requests)
        with blaming("inputs"), open_stream(self.store, pieces, "inputs") as source:
            for table, kept in served.reader.stream(source, keep=first.keep, on_empty=empty_rows.append):
                widest = sum(max(map(len, texts), default=0) for texts in kept.values())
                for rows in served.slices(table, widest):
                    part = {name: column[rows] for name, column in table.items()}
                    reply = answer(part)
                    reply.kept.extend(_text_column(name, texts[rows]) for name, texts in kept.items())
                    done += row_count(part)
                    yield reply
        if not done:  # even the answer to no rows names its version and its outputs
            yield answer(served.reader.read({UNNAMED: []}))

    def Evaluate(self, requests: Iterator[pb.EvaluateRequest], _: ServicerContext) -> pb.EvaluateResponse:
        first, requests = peek(requests)
        served = self.registry.get(first.network)
        with (
            blaming("inputs"),
            Spool(self.store, "inputs") as inputs,
            Spool(self.store, "targets") as targets,
        ):
            for request in requests:
                inputs.add(_ordered(served, request.inputs))
                targets.add(request.targets)
            batches = _labelled(served, inputs.source() or list, targets.source())
            scores = evaluate_batches(served.model, batches, importance=first.importance)
        return pb.EvaluateResponse(version=served.number, scores=scores_message(scores))

    def _whole(self, served: Served, inputs: TableMessage) -> Table:
        form = form_of(_ordered(served, inputs), "inputs")
        if form in ("rows", "columns"):
            table = served.reader.read(batch_of(inputs, "inputs"))
            _check_reply(served, row_count(table))
            return table
        if not form:
            raise InputError("there are no rows; send at least one", "inputs")
        with open_table(self.store, inputs, "inputs") as source:
            return served.reader.whole(source, lambda rows: _check_reply(served, rows))


def _check_reply(served: Served, rows: int) -> None:
    LIMITS.check(
        "message_mib", rows * served.row_bytes / MIB, "the answer is too large, so use PredictStream"
    )


def _ordered(served: Served, table: TableMessage) -> TableMessage:
    """An object's keys arrive in no order, so they cannot stand for positions."""
    if served.positional and table.rows:
        cells = table.rows[0].struct_value.fields.values()
        if len(cells) > 1 and not any(cell.HasField("list_value") for cell in cells):
            raise InputError("this model's inputs have no names; send each row as an array", "inputs")
    return table


def _text_column(name: str, texts: list[str]) -> Column:
    coded = Categories.of(texts)
    column = Column(name=name, levels=map(str, coded.levels))
    wire.pack(coded.codes, column.codes)
    return column


def _labelled(served: Served, inputs: Source, targets: Source | None) -> Iterator[tuple[Table, Table]]:
    names = served.artifact.targets
    if targets is None:
        if not names:
            raise InputError("are needed, since this model was given none by name", "targets")
        for table, _ in Reader(served.artifact.schema, [*served.artifact.inputs, *names]).stream(inputs):
            yield table, {name: table[name] for name in names}
        return
    with blaming("targets"):
        labels, done = read_labels(targets)[1], 0
    if labels.keys() == set(names):
        labels = {name: labels[name] for name in names}
    for table, _ in served.reader.stream(inputs):
        rows, done = slice(done, done + row_count(table)), done + row_count(table)
        if done <= row_count(labels):
            yield table, {name: column[rows] for name, column in labels.items()}
    if done != row_count(labels):
        raise InputError(
            f"{done:,} rows of inputs need as many targets, not {row_count(labels):,}", "targets"
        )
