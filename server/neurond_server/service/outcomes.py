"""Logging a network's predictions, recording their outcomes, and using the two as labelled rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from neurond.protocol.keys import fold
from neurond.v1 import outcomes_pb2 as pb
from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2 import CompareRequest, EvaluateRequest, TrainRequest
from neurond.v1.thresholds_pb2 import SetThresholdRequest
from neurond.v1.training_pb2 import Settings
from neurond_server.common.errors import Reason, ServiceError, blaming
from neurond_server.common.names import Reference
from neurond_server.common.processes import Task
from neurond_server.jobs.settings import inherit
from neurond_server.models.loaded import LoadedVersion
from neurond_server.rows.labelled_log import LabelledLog, log_of
from neurond_server.rows.outcomes import outcome_entries, record_outcomes
from neurond_server.rows.segments import Parquet, entries_table, to_parquet
from neurond_server.rows.sources import form_of, open_stream, open_table, store_dataset
from neurond_server.service.base import Services, peek
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue
from neurond_server.tables import Batch, Reader, Remark, sentences
from nn_core import InputError
from nn_core.data.columns import Kind
from nn_core.errors import quoted

_MOST_DAYS = 3650
_LONGEST_NAME = 200


class Outcomes(Services):
    def SetLog(self, request: pb.SetLogRequest, _: Call) -> pb.SetLogResponse:
        id_column = request.id_column.strip()
        if request.HasField("days") and not 0 < request.days <= _MOST_DAYS:
            raise InputError(f"must be above 0 and at most {_MOST_DAYS:,}, not {request.days:g}", "days")
        if len(id_column) > _LONGEST_NAME:
            raise InputError(f"must be at most {_LONGEST_NAME} characters", "id_column")

        def act(catalogue: Catalogue) -> pb.SetLogResponse:
            network = catalogue.networks.get(request.network)
            live, before = catalogue.networks.live(network), catalogue.logs.find(network.id)
            targets = (
                [fold(each.name) for each in live.message.columns if each.role == "target"] if live else []
            )
            if id_column and fold(id_column) in targets:
                raise InputError(f"{quoted(id_column)} is the target; name the column of ids", "id_column")
            if not (column := id_column or (before and before.id_column)):
                raise InputError("is needed; name the column that holds each row's id", "id_column")
            if not (days := request.days or (before and before.days)):
                raise InputError("is needed; say for how long entries are kept, such as 90", "days")
            catalogue.logs.set(network.id, column, days)
            catalogue.logs.expire(catalogue.jobs.needed_datasets())
            return pb.SetLogResponse(log=catalogue.logs.describe(network.id))

        return self.change(request.request_id, request.network, pb.SetLogResponse, act)

    def DeleteLog(self, request: pb.DeleteLogRequest, _: Call) -> pb.DeleteLogResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.logs.delete(
                catalogue.networks.get(request.network).id, catalogue.jobs.needed_datasets()
            )

        return self.change(request.request_id, request.network, pb.DeleteLogResponse, act)

    def RecordOutcomes(
        self, requests: Iterator[pb.RecordOutcomesRequest], _: Call
    ) -> pb.RecordOutcomesResponse:
        first, requests = peek(requests)
        id_column, live = log_of(self.store, first.network).id_column, self.cache.get(first.network)
        if not (names := live.artifact.targets):
            problem = f"the target of {first.network!r} has no name, so no column can hold its outcomes"
            raise ServiceError(Reason.NOT_READY, f"{problem}; train it with --target", "network")
        remarks: list[Remark] = []
        tables = (request.inputs for request in requests)
        with blaming("inputs"), _blaming_id_column(), open_stream(self.store, tables, "inputs") as source:
            read = Reader(live.artifact.schema, names).stream(
                source, keep=[id_column], on_remarks=remarks.extend
            )
            parts = ((kept[id_column], {name: table[name] for name in names}) for table, kept in read)
            entries, skipped = outcome_entries(live.model, parts, new_classes=first.new_classes)
        reply = record_outcomes(self.store, self._labelled(first.network), entries)
        reply.MergeFrom(pb.RecordOutcomesResponse(skipped=skipped, remarks=sentences(remarks)))
        return reply

    def ExportLog(self, request: pb.ExportLogRequest, _: Call) -> Iterator[pb.ExportLogResponse]:
        for chunk in self._labelled(request.network).export(everything=request.everything):
            yield pb.ExportLogResponse(chunk=chunk)

    def logged_rows(
        self, reference: str, requests: Iterable[EvaluateRequest | CompareRequest | SetThresholdRequest]
    ) -> Iterator[EvaluateRequest]:
        """A stream that sends the labelled log, in place of one that asks for it."""
        if any(form_of(each.inputs, "inputs") or form_of(each.targets, "targets") for each in requests):
            raise InputError("cannot go with a table; score on one or the other", "logged")
        return (
            EvaluateRequest(inputs=piece)
            for piece in self._labelled(Reference.parse(reference)[0]).as_table()
        )

    def add_logged_rows(self, request: TrainRequest, call: Call) -> None:
        """Have a training read a copy of the labelled log, after any rows of its own, and ignore the ids."""
        if request.HasField("targets") or request.HasField("weights"):
            raise InputError("needs the earlier rows' targets and weights among their columns", "logged")
        labelled, live = self._labelled(request.network), self.cache.get(request.network)
        earlier = self._earlier_rows(live, request.inputs) if form_of(request.inputs, "inputs") else []
        networks, mark = call.caller.networks, labelled.log.snapshot_mark
        copy = store_dataset(self.store, labelled.as_table(earlier), "logged", networks, mark)
        request.inputs.CopyFrom(Table(dataset=copy.id))
        request.file_name = " and ".join(filter(None, [request.file_name[:900], "the prediction log"]))

        settings, id_column = request.settings, labelled.log.id_column
        for name in [name for name in settings.columns if fold(name) == fold(id_column)]:
            del settings.columns[name]
        training = None if request.forget else live.artifact.training
        coming, _ = inherit(
            request, training.overrides if training else Settings(), automatic=live.model.automatic
        )
        if not coming.target:
            settings.target.extend(live.artifact.targets)
        if fold(coming.group_column) != fold(id_column):  # a column of groups is no input either
            settings.columns[id_column] = Kind.IGNORED

    def _earlier_rows(self, live: LoadedVersion, table: Table) -> list[Parquet]:
        """A table of the kind that the live version learned from, spelled as the log is."""
        parts, artifact = [], live.artifact

        def keep(rows: Batch, is_bound: bool) -> None:
            parts.append(Parquet(to_parquet(entries_table({}, rows if is_bound else reader.as_sent(rows)))))

        reader = Reader(artifact.schema, [*artifact.inputs, *artifact.targets])
        with blaming("inputs"), open_table(self.store, table, "inputs") as source:
            for _ in reader.stream(source, on_sent=keep):
                pass
        return parts

    def _labelled(self, name: str) -> LabelledLog:
        self.processes.run(Task.SAVE_LOGS)  # so that a caller finds what this server has just answered
        return LabelledLog(self.store, name)


@contextmanager
def _blaming_id_column() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.field != "keep":
            raise
        raise InputError(f"{error.problem}. Outcomes need the log's id column") from None
