"""Following and stopping training jobs."""

from collections.abc import Iterator

from neurond.v1 import service_pb2 as pb
from neurond.v1.resources_pb2 import Job, JobEvent
from neurond_server.common.errors import as_error
from neurond_server.common.processes import ProcessTask
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue, is_over
from nn_core import InputError


class Jobs(Services):
    def WatchJob(self, request: pb.WatchJobRequest, call: Call) -> Iterator[pb.WatchJobResponse]:
        with self.store.read() as catalogue:
            job = catalogue.jobs.get(request.job_id)
            last = catalogue.jobs.last_events([job.id])[job.id]
        if not 0 <= request.after <= last:
            raise InputError(
                f"must be from 0 to the job's latest event, {last}, not {request.after}", "after"
            )
        if is_over(job) and request.after == last and not request.so_far:
            _raise_failure(self._acknowledged(job))
            return
        after = request.after
        for event in self._past(job.id, after, last) if request.so_far else self._events(job.id, after, call):
            yield pb.WatchJobResponse(event=event if request.planes else without_plane(event))

    def CancelJob(self, request: pb.CancelJobRequest, _: Call) -> pb.CancelJobResponse:
        with self.store.urgently(), self.store.write() as catalogue:
            job = catalogue.jobs.cancel(request.job_id)
        self.processes.notify(ProcessTask.DELIVER_EVENTS)
        return pb.CancelJobResponse(job=self._acknowledged(job))

    def GetJob(self, request: pb.GetJobRequest, _: Call) -> pb.GetJobResponse:
        with self.store.read() as catalogue:
            job = catalogue.jobs.get(request.job_id)
        return pb.GetJobResponse(job=self._acknowledged(job))

    def ListJobs(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        with self.store.read() as catalogue:
            jobs, token = catalogue.jobs.page(
                request.network, request.page_size, request.page_token, call.caller.networks
            )
        self.catch_up()
        return pb.ListJobsResponse(jobs=jobs, next_page_token=token)

    def DeleteJob(self, request: pb.DeleteJobRequest, _: Call) -> pb.DeleteJobResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.jobs.delete(request.job_id)

        return self.change(request.request_id, request.job_id, pb.DeleteJobResponse, act)

    def _events(self, job_id: str, after: int, call: Call) -> Iterator[JobEvent | None]:
        call.on_end(self.feed.wake_watchers)
        for event in self.feed.follow(job_id, after, call.is_active):
            job = self._acknowledged(event.finished) if event and event.HasField("finished") else None
            yield event
            if job:
                _raise_failure(job)

    def _past(self, job_id: str, after: int, last: int) -> Iterator[JobEvent]:
        while after < last:
            with self.store.read() as catalogue:
                catalogue.jobs.get(job_id)  # it may have been deleted
                events = catalogue.jobs.events(job_id, after)
            if events[-1].HasField("finished"):
                self._acknowledged(events[-1].finished)
            yield from events
            after = events[-1].sequence

    def _acknowledged(self, job: Job) -> Job:
        """Refresh the cache before reporting a published job, since its caller may predict at once."""
        if job.HasField("publication"):
            self.catch_up()
        return job


def without_plane(event: JobEvent | None) -> JobEvent | None:
    if event and event.HasField("plane"):
        return JobEvent(sequence=event.sequence, progress=event.progress)
    return event


def _raise_failure(job: Job) -> None:
    if job.HasField("failure"):
        raise as_error(job.failure)
