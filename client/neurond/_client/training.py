"""The client's methods that train, and that list and follow jobs."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Unpack

from neurond._client.base import ClientBase
from neurond._client.job import TrainingJob
from neurond._client.learning import Learning
from neurond._inputs.cells import plain
from neurond._inputs.requests import build, file_name, settings_message
from neurond._transport import interruption as _interruption
from neurond.errors import NeurondError, UnavailableError
from neurond.protocol import wire
from neurond.results import Job, Label, Listing, Progress, TrainResult
from neurond.results.messages import convert
from neurond.settings import Settings, TrainOptions
from neurond.v1 import service_pb2 as pb

_REQUEST_FIELDS = ("fresh", "warm_start", "forget", "logged", "alias", "promote", "note", "request_id")


class TrainingMethods(ClientBase):
    def train(
        self,
        network: str,
        inputs: Any = None,
        targets: Any = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
        show_progress: bool | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainResult:
        """Train and wait. A new name creates an automatic network.

        Give `targets` row for row, or name the `target` column. `on_progress` cancels the job by
        returning False; so does an exception in it, or Ctrl-C. Its best weights are then kept.
        `show_progress` draws a bar. By default only a notebook gets one, and only with no `on_progress`.
        """
        return _wait(self.start_training(network, inputs, targets, **options), on_progress, show_progress)

    def start_training(
        self, network: str, inputs: Any = None, targets: Any = None, **options: Unpack[TrainOptions]
    ) -> TrainingJob:
        """Like `train`, but return as soon as the job is accepted."""
        return self._start(network, inputs, targets, dict(options))

    def tune(
        self,
        network: str,
        inputs: Any = None,
        targets: Any = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
        show_progress: bool | None = None,
        trials: int | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainResult:
        """Like `train`, but search for better settings than those not given, and publish the best blend.

        The search ends after `time_limit` seconds, 600 by default, or that many `trials`. Each report
        has its `leaderboard`, once the default recipe has been tried.
        """
        job = self.start_tuning(network, inputs, targets, trials=trials, **options)
        return _wait(job, on_progress, show_progress)

    def start_tuning(
        self,
        network: str,
        inputs: Any = None,
        targets: Any = None,
        *,
        trials: int | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainingJob:
        """Like `tune`, but return as soon as the job is accepted."""
        settings: dict[str, Any] = dict(options)
        tuning = build(pb.Tuning, time_limit=settings.pop("time_limit", None), trials=trials)
        return self._start(network, inputs, targets, settings, tuning)

    def watch(self, job_id: str) -> TrainingJob:
        """Rejoin a job, from the start of its history."""
        job = TrainingJob(self._connection, job_id)
        job.status()
        return job

    def learn(self, network: str, *, classes: Iterable[Label] = (), **settings: Unpack[Settings]) -> Learning:
        """Open a stream that trains a plain network online. Give `classes` if it has no labels yet."""
        classes = list(map(plain, classes))
        labels = {"classes": list(map(wire.label_text, classes)), "label_type": wire.label_type(classes)}
        first = build(pb.LearnRequest, network=network, settings=settings_message(settings), **labels)
        return Learning(self._connection, first)

    def get_job(self, job_id: str) -> Job:
        return convert(self._request("GetJob", job_id=job_id).job, Job)

    def list_jobs(self, network: str | None = None) -> Listing[Job]:
        """All jobs, or one network's, newest first."""
        return self._list("Jobs", Job, network=network)

    def delete_job(self, job_id: str) -> None:
        self._request("DeleteJob", job_id=job_id)

    def _start(
        self,
        network: str,
        inputs: Any,
        targets: Any,
        settings: dict[str, Any],
        tuning: pb.Tuning | None = None,
    ) -> TrainingJob:
        flags = {name: settings.pop(name, None) for name in _REQUEST_FIELDS}
        flags["file_name"] = file_name(inputs)
        tables = {
            name: settings.pop(name, None) for name in ("weights", "validation_inputs", "validation_targets")
        }
        request = build(
            pb.TrainRequest, network=network, settings=settings_message(settings), tuning=tuning, **flags
        )
        for name, data in {"inputs": inputs, "targets": targets, **tables}.items():
            if data is not None or (name == "inputs" and not request.logged):
                getattr(request, name).CopyFrom(self._uploaded_table(data, name))

        def start() -> TrainingJob:
            replies = self._connection.receive(self._stub.Train, request)
            return TrainingJob(self._connection, next(replies).job_id, replies)

        with _interruption.deferred():  # until the job's id is known, nobody could cancel it
            return self._connection.retrying(start)


def _wait(
    job: TrainingJob, on_progress: Callable[[Progress], object] | None, shown: bool | None
) -> TrainResult:
    try:
        return job.result(on_progress, show_progress=shown)
    except UnavailableError:  # a lost connection does not cancel a job
        raise
    except BaseException:
        with suppress(NeurondError):
            job.cancel()
            job.result(show_progress=False)
        raise
