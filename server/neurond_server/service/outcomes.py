"""Turning a network's prediction log on and off, recording outcomes in it, and exporting it."""

from collections.abc import Iterator
from contextlib import contextmanager

from neurond.protocol.keys import fold
from neurond.v1 import outcomes_pb2 as pb
from neurond_server.common.errors import Reason, ServiceError, blaming
from neurond_server.rows.labelled_log import log_of
from neurond_server.rows.outcomes import outcome_entries, record_outcomes
from neurond_server.rows.sources import open_stream
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.logged_rows import labelled_log
from neurond_server.service.model_base import ModelServices
from neurond_server.store import Catalogue
from neurond_server.tables import Reader, Remark, sentences
from nn_core import InputError
from nn_core.errors import quoted

_MOST_DAYS = 3650
_LONGEST_NAME = 200


class Outcomes(ModelServices):
    def SetLog(self, request: pb.SetLogRequest, _: Call) -> pb.SetLogResponse:
        id_column = request.id_column.strip()
        if request.HasField("days") and not 0 < request.days <= _MOST_DAYS:
            raise InputError(f"must be above 0 and at most {_MOST_DAYS:,}, not {request.days:g}", "days")
        if len(id_column) > _LONGEST_NAME:
            raise InputError(f"must be at most {_LONGEST_NAME} characters", "id_column")
        if id_column:
            self._check_new_id(request.network, id_column)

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

    def _check_new_id(self, name: str, id_column: str) -> None:
        """The ids may get a new name. Another column's values would be mixed up with the logged ids."""
        with self.store.read() as catalogue:
            log = catalogue.logs.find(catalogue.networks.get(name).id)
        is_new = log and fold(log.id_column) != fold(id_column)
        if is_new and fold(id_column) in map(fold, labelled_log(self, name).sent_columns):
            remedy = "to use it as the id, export the log, turn it off and begin a new one"
            raise InputError(
                f"the logged rows hold {quoted(id_column)} beside their ids; {remedy}", "id_column"
            )

    def DeleteLog(self, request: pb.DeleteLogRequest, _: Call) -> pb.DeleteLogResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.logs.delete(
                catalogue.networks.get(request.network).id, catalogue.jobs.needed_datasets()
            )

        return self.erase(request.request_id, request.network, pb.DeleteLogResponse, act)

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
        reply = record_outcomes(self.store, labelled_log(self, first.network), entries)
        reply.MergeFrom(pb.RecordOutcomesResponse(skipped=skipped, remarks=sentences(remarks)))
        return reply

    def ExportLog(self, request: pb.ExportLogRequest, _: Call) -> Iterator[pb.ExportLogResponse]:
        for chunk in labelled_log(self, request.network).export(everything=request.everything):
            yield pb.ExportLogResponse(chunk=chunk)


@contextmanager
def _blaming_id_column() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.field != "keep":
            raise
        raise InputError(f"{error.problem}. Outcomes need the log's id column") from None
