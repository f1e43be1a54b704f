"""Online learning over a stream."""

from collections.abc import Iterator
from dataclasses import replace

from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb
from neurond.v1.resources_pb2 import Publication
from neurond.v1.training_pb2 import Settings, Training
from neurond_server.common.errors import ServiceError, as_error, as_failure, blaming
from neurond_server.jobs.settings import column_kinds, core_options
from neurond_server.models.artifact import trained_artifact
from neurond_server.models.lineage import lineage_of
from neurond_server.models.messages import set_fields
from neurond_server.prediction.replies import fill_predictions
from neurond_server.rows.cells import form_of
from neurond_server.rows.sources import open_table
from neurond_server.service.access import Caller
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.tables import Reader, Schema, Source, read_labels, read_table
from nn_core import DivergedError, InputError, Learner
from nn_core.api import as_task
from nn_core.data.columns import Column, Label, Table
from nn_core.training.online import NEED_AN_END


class Learning(ModelServices):
    def Learn(self, requests: Iterator[pb.LearnRequest], call: Call) -> Iterator[pb.LearnResponse]:
        first, requests = peek(requests)
        stream = _LearningStream(self, first, call.caller)
        try:
            for request in requests:
                reply = pb.LearnResponse()
                if form_of(request.inputs, "inputs"):
                    stream.learn(request, reply)
                yield stream.complete(reply, stream.publish(interim=True) if request.publish else None)
        except DivergedError:
            raise
        except BaseException as error:  # a bad row or a dropped connection must not cost what was learned
            kept = stream.publish(interim=False)
            if kept and isinstance(error, InputError | ServiceError):
                note = f"what was learned before is kept as version {kept.version.number}"
                failure = as_failure(error)
                failure.message += f" ({note})"
                raise as_error(failure) from None
            raise
        yield stream.complete(pb.LearnResponse(), stream.publish(interim=False))


def _classes(first: pb.LearnRequest) -> list[Label]:
    try:
        return wire.parse_labels(first.classes, first.label_type)
    except ValueError:
        raise InputError("does not fit the classes; leave it out for text", "label_type") from None


class _LearningStream:
    """The state of one Learn call: its learner, its schema and the network that it publishes to."""

    def __init__(self, services: ModelServices, first: pb.LearnRequest, caller: Caller) -> None:
        self._services, self._caller, self._lineage = services, caller, lineage_of(first, caller.name)
        self._network, self._base, _ = services.plain_network(first.network)
        self._overrides = self._base.training.overrides if self._base.training else Settings()
        # A batch size that suited a whole table says nothing about a stream.
        kept = {k: v for k, v in set_fields(self._overrides).items() if k not in (*NEED_AN_END, "batch_size")}
        self._settings = Settings(**kept | set_fields(first.settings))
        task, options = as_task(self._settings.task), core_options(self._settings)
        self.learner = Learner(self._base.model, task=task, classes=_classes(first), **options)
        self._schema: Schema = self._base.schema
        self._asked = first.settings.columns
        self._reader: Reader | None = None
        self._labels: list[str] = []

    def learn(self, request: pb.LearnRequest, reply: pb.LearnResponse) -> None:
        apart = bool(form_of(request.targets, "targets"))
        with blaming("inputs"), open_table(self._services.store, request.inputs, "inputs") as source:
            inputs = self._read(source, apart)
        if apart:
            with blaming("targets"), open_table(self._services.store, request.targets, "targets") as source:
                targets: Table = read_labels(source)[1]
        else:
            targets = {name: inputs.pop(name) for name in self._labels}
            if not targets:
                raise InputError("send them, or name the target among the inputs", "targets")
        fill_predictions(reply.predictions, self.learner.learn(inputs, targets), packed=request.packed)

    def complete(self, reply: pb.LearnResponse, publication: Publication | None) -> pb.LearnResponse:
        reply.rows, reply.loss = self.learner.rows, self.learner.loss
        reply.rolling_accuracy = self.learner.rolling_accuracy
        if publication:
            reply.publication.CopyFrom(publication)
        return reply

    def publish(self, *, interim: bool) -> Publication | None:
        if not self.learner.rows or self._caller.revoked:
            return None
        overrides = self._overrides if self._base.training else self._settings
        training = Training(
            rows=self.learner.rows,
            overrides=overrides,
            settings=self._settings,
            continued=not self._base.model.untouched,
        )
        training.progress.rows, training.progress.loss = self.learner.rows, self.learner.loss
        training.progress.rolling_accuracy = self.learner.rolling_accuracy
        artifact = replace(trained_artifact(self.learner.model, self._schema, self._base), training=training)
        with self._services.publishing(artifact, self._network.name, "learn", self._lineage) as draft:
            publication = draft.publish(self._network, interim=interim)
        self._network = self._network._replace(live_moves=self._network.live_moves + publication.live)
        return publication

    def _read(self, source: Source, apart: bool) -> dict[str, Column]:
        """The first rows fix each column's kind for the rest of the stream."""
        if self._reader is None:
            labels = [] if apart else list(self._settings.target)
            remembered = self._base.schema if self._base.training else None
            self._schema, table = read_table(
                source, kinds=column_kinds(self._asked), labels=labels, remembered=remembered, unsplit=None
            )
            self._labels = [self._schema.find(name, "target") for name in labels]
            self._schema = self._schema.ordered([field.name for field in self._base.schema.fields])
            self._reader = Reader(self._schema, list(table))
        return self._reader.hold(source)
