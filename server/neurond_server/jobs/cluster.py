"""The other CPUs of the Ray cluster that a job is running on, as executors for a search's trials."""

import threading
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from nn_core import DivergedError
from nn_core.automl.plans import MemberPlan
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.resources import available_cores
from nn_core.training.progress import Monitor
from nn_core.training.trainer import Subset
from nn_core.tuning import ExecutorLostError, TrialExecutor, train_locally

_MOST_EXECUTORS = 64  # beyond which scoring the trials holds them up
_POLL_SECONDS = 0.2


def _train(member: MemberPlan, index: int, rows: list[Indices], *examples: Examples) -> tuple[Floats, Floats]:
    # Arrays from Ray's store are read-only, and the order of rows is not.
    training, validation = (Subset(each, own.copy()) for each, own in zip(examples, rows, strict=True))
    return train_locally(replace(member, split=(training, validation)), index, Monitor())


class Cluster:
    def __init__(self) -> None:
        # Ray tries it again if its node is lost.
        self._task = ray.remote(num_cpus=1)(_train).options(name="neurond trial")
        self._lock = threading.Lock()
        self._stored: dict[int, Any] = {}

    def executors(self) -> list[TrialExecutor]:
        free = int(ray.available_resources().get("CPU", 0))
        return [partial(self._train, rank) for rank in range(min(free, _other_cpus(), _MOST_EXECUTORS))]

    def _train(self, rank: int, member: MemberPlan, index: int, monitor: Monitor) -> tuple[Floats, Floats]:
        rows = [each.rows for each in member.inputs]
        examples = [self._put(each.examples) for each in member.inputs]
        task = self._task.remote(replace(member, split=(), cross_fitting=None), index, rows, *examples)  # type: ignore[arg-type]
        while not ray.wait([task], timeout=_POLL_SECONDS)[0]:
            if monitor.cancelled or rank >= _other_cpus():
                ray.cancel(task)
                raise ExecutorLostError
        try:
            arrays: tuple[Floats, Floats] = ray.get(task)
        except DivergedError:
            raise
        except ray.exceptions.RayError as error:
            raise ExecutorLostError from error
        return arrays

    def _put(self, examples: Examples) -> Any:
        """The rows travel to each node once."""
        with self._lock:
            if id(examples) not in self._stored:
                self._stored[id(examples)] = ray.put(examples)
            return self._stored[id(examples)]


def _other_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0)) - available_cores()
