"""Taking in rows, and starting the jobs that train on them."""

from collections.abc import Iterator

from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table
from neurond.v1.resources_pb2 import Job
from neurond_server.common.limits import LIMITS
from neurond_server.common.names import check_name
from neurond_server.common.processes import ProcessTask
from neurond_server.jobs.settings import column_kinds, core_options, tuning_budget
from neurond_server.models.lineage import lineage_of
from neurond_server.models.publishing import Promotion
from neurond_server.rows.cells import form_of
from neurond_server.rows.sources import read_options, store_dataset
from neurond_server.service.calls import Call
from neurond_server.service.jobs import Jobs, without_plane
from neurond_server.service.logged_rows import add_logged_rows
from neurond_server.service.model_base import ModelServices
from neurond_server.store import TABLES
from neurond_server.store.jobs import datasets_of
from nn_core import InputError
from nn_core.api import as_task, check_options


class Training(ModelServices, Jobs):
    def UploadDataset(
        self, requests: Iterator[pb.UploadDatasetRequest], call: Call
    ) -> pb.UploadDatasetResponse:
        tables = (request.table for request in requests)
        dataset = store_dataset(self.store, tables, "table", call.caller.networks)
        call.subjects["dataset"] = dataset.id
        return pb.UploadDatasetResponse(dataset=dataset)

    def Train(self, request: pb.TrainRequest, call: Call) -> Iterator[pb.TrainResponse]:
        _check(request)
        self.supervisor.warm()
        if request.logged:
            add_logged_rows(self, request, call)
        for name in TABLES:
            table: Table = getattr(request, name)
            read_options(table)  # refuse wrong ones now, and not in the job
            if form_of(table, name) not in ("", "dataset"):
                stored = store_dataset(self.store, [table], name, call.caller.networks)
                table.CopyFrom(Table(dataset=stored.id, options=table.options))

        def act() -> Job:
            LIMITS.check(
                "queued_jobs", catalogue.jobs.queued() + 1, "too many jobs are waiting, so try later"
            )
            for dataset in datasets_of(request):
                catalogue.datasets.use(dataset)
            network = catalogue.networks.get_or_create(request.network)
            return catalogue.jobs.create(network, request, self.supervisor.local_owner, call.caller.name)

        with self.store.write() as catalogue:
            job_id = catalogue.once(request.request_id, request.network, Job, act).id
        call.subjects["job"] = job_id
        call.log("job accepted")
        self.processes.notify(ProcessTask.START_JOBS)
        yield pb.TrainResponse(job_id=job_id)
        for event in self._events(job_id, 0, call):
            yield pb.TrainResponse(job_id=job_id, event=without_plane(event))


def _check(request: pb.TrainRequest) -> None:
    """Refuse at once whatever can be seen to be wrong without reading the rows."""
    check_name(request.network)
    Promotion.of(request)
    lineage_of(request, token_name="")
    if not (form_of(request.inputs, "inputs") or request.logged):
        raise InputError("there are no rows; send some, or the id of an uploaded dataset", "inputs")
    if request.fresh and request.warm_start:
        raise InputError("cannot go with warm_start; choose one", "fresh")
    if request.HasField("tuning"):
        tuning_budget(request)
        if request.warm_start:
            raise InputError("cannot go with tuning, which trains from new weights", "warm_start")
        if request.settings.HasField("members"):
            raise InputError("cannot go with tuning, which chooses them", "members")
    as_task(request.settings.task)
    column_kinds(request.settings.columns)
    check_options(core_options(request.settings))
