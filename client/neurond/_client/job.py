"""A handle on a training job."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TypeAlias

import numpy as np

from neurond._client.progress import in_notebook, progress_bar
from neurond._transport.connection import Connection
from neurond.errors import JobError
from neurond.results import Job, Progress, Reading, TrainResult
from neurond.results.messages import convert, fields_of
from neurond.v1 import resources_pb2
from neurond.v1 import service_pb2 as pb

Event: TypeAlias = Progress | Reading | str
Replies: TypeAlias = Iterator[pb.TrainResponse | pb.WatchJobResponse]

# Long enough for a server to restart, or for a link to come back.
_REJOIN_SECONDS = 120.0


class TrainingJob:
    """A job on the server. Iterate it for its progress. It reconnects without losing or repeating events."""

    def __init__(self, connection: Connection, job_id: str, replies: Replies | None = None) -> None:
        self.id = job_id
        self._connection, self._replies = connection, replies
        self._seen = 0
        self._finished: resources_pb2.Job | None = None

    def __iter__(self) -> Iterator[Progress]:
        return (event for event in self.events() if isinstance(event, Progress))

    def events(self) -> Iterator[Event]:
        """Yield progress, how the data was read, and remarks. A second call resumes after the last event."""
        while reply := self._connection.retrying(self._next_reply, _REJOIN_SECONDS):
            event = reply.event
            self._seen = event.sequence or self._seen
            if event.HasField("finished"):
                self._finished = event.finished
            elif event.HasField("progress"):
                yield convert(event.progress, Progress)
            elif event.HasField("reading"):
                yield convert(event.reading, Reading)
            elif event.remark:
                yield event.remark

    def result(
        self, on_progress: Callable[[Progress], object] | None = None, *, show_progress: bool | None = None
    ) -> TrainResult:
        """Wait for the end. `on_progress` cancels the job by returning False, and is not called again.

        `show_progress` draws a bar. By default only a notebook gets one, and only with no `on_progress`.
        """
        if show_progress is None:
            show_progress = in_notebook() and not on_progress
        with progress_bar() if show_progress else nullcontext(lambda _: None) as draw:
            for progress in self:
                draw(progress)
                answer = on_progress(progress) if on_progress else None
                if isinstance(answer, bool | np.bool_) and not answer:
                    self.cancel()
                    on_progress = None
        if not (self._finished and self._finished.HasField("publication")):
            raise JobError(f"job {self.id} was cancelled with no weights to keep", "CANCELLED")
        publication = self._finished.publication
        return TrainResult(**fields_of(publication), **fields_of(publication.version.training))

    def cancel(self) -> Job:
        """Ask it to stop. Its best weights are kept as a version that is not made live."""
        request = pb.CancelJobRequest(job_id=self.id)
        return convert(self._connection.call(self._connection.stub.CancelJob, request).job, Job)

    def status(self) -> Job:
        request = pb.GetJobRequest(job_id=self.id)
        return convert(self._connection.call(self._connection.stub.GetJob, request).job, Job)

    def _next_reply(self) -> pb.TrainResponse | pb.WatchJobResponse | None:
        request = pb.WatchJobRequest(job_id=self.id, after=self._seen)
        # Whatever cuts the wait short, Ctrl-C included, ends the stream. The next call then opens another.
        replies, self._replies = self._replies, None
        replies = replies or self._connection.receive(self._connection.stub.WatchJob, request)
        reply = next(replies, None)
        self._replies = replies if reply else None
        return reply
