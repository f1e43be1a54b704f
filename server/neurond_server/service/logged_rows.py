"""The logged rows that have outcomes, and their use in a training."""

from neurond.protocol.keys import fold
from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2 import TrainRequest
from neurond.v1.training_pb2 import Settings
from neurond_server.common.errors import blaming
from neurond_server.common.processes import ProcessTask
from neurond_server.jobs.settings import inherit
from neurond_server.models.loaded import LoadedVersion
from neurond_server.rows.cells import form_of
from neurond_server.rows.labelled_log import LabelledLog
from neurond_server.rows.segments import Parquet, entries_table, to_parquet
from neurond_server.rows.sources import open_table, store_dataset
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.store import Store
from neurond_server.tables import Batch, Reader
from nn_core import InputError
from nn_core.data.columns import Kind


def labelled_log(services: ModelServices, name: str) -> LabelledLog:
    services.processes.run(ProcessTask.SAVE_LOGS)  # so that a caller finds what this server has just answered
    return LabelledLog(services.store, name)


def add_logged_rows(services: ModelServices, request: TrainRequest, call: Call) -> None:
    """Have a training read a copy of the labelled log, after any rows of its own, and ignore the ids."""
    if request.HasField("targets") or request.HasField("weights"):
        raise InputError("needs the earlier rows' targets and weights among their columns", "logged")
    labelled, live = labelled_log(services, request.network), services.cache.get(request.network)
    earlier = _earlier_rows(services.store, live, request.inputs) if form_of(request.inputs, "inputs") else []
    networks, mark = call.caller.networks, labelled.log.snapshot_mark
    copy = store_dataset(services.store, labelled.as_table(earlier), "logged", networks, mark)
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


def _earlier_rows(store: Store, live: LoadedVersion, table: Table) -> list[Parquet]:
    """A table of the kind that the live version learned from, spelled as the log is."""
    parts, artifact = [], live.artifact

    def keep(rows: Batch, is_bound: bool) -> None:
        parts.append(Parquet(to_parquet(entries_table({}, rows if is_bound else reader.as_sent(rows)))))

    reader = Reader(artifact.schema, [*artifact.inputs, *artifact.targets])
    with blaming("inputs"), open_table(store, table, "inputs") as source:
        for _ in reader.stream(source, on_sent=keep):
            pass
    return parts
