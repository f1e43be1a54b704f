"""A runner that has Ray run each job as a task.

Ray ends a process that loses its cluster. That is why this one stands between it and the server.
"""

import logging
import os
import queue
import re
import signal
import threading
import time
from typing import Any, NoReturn

import ray

from neurond.protocol.collecting import settle
from neurond_server.jobs.runner import DIED, DONE, WARNING, ServerPipe, Setup

_RETRY_SECONDS = 5.0
_LAST_CHECKPOINT_SECONDS = 7.0
_VERSIONS = re.compile(r"Ray: (\S+)\s+Python: (\S+)")  # as Ray reports a mismatch: the cluster's, then ours


def _job(setup: Setup, lease: tuple[str, int]) -> str:
    from neurond_server.jobs.worker import run_as_task  # only the node needs all that this loads
    from neurond_server.store import Lease

    return run_as_task(setup, Lease(*lease))


class Relay:
    def __init__(self, pipe: ServerPipe) -> None:
        self._pipe, self._cpus = pipe, pipe.setup.options.threads or 1
        self._leases: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._task: Any = None

    def serve(self) -> NoReturn:
        threading.Thread(target=self._listen, daemon=True).start()
        lease = self._leases.get()
        self._connect()
        # The store decides what is tried again. A process serves one job, so that it has that job's threads.
        job = ray.remote(num_cpus=self._cpus, max_retries=0, max_calls=1)(_job)
        while not (trouble := self._run(job, lease)):
            self._pipe.tell(DONE)
            lease = self._leases.get()
        self._die(trouble)

    def _die(self, trouble: str) -> NoReturn:
        self._pipe.tell(DIED, f"on Ray ({trouble})")
        os._exit(1)

    def _connect(self) -> None:
        # Ray tries for many minutes before it raises.
        slow = threading.Timer(
            _RETRY_SECONDS, self._pipe.tell, [WARNING, "waiting for Ray to answer; see --ray"]
        )
        slow.start()
        while True:
            try:
                ray.init(self._pipe.setup.options.ray, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, RuntimeError, ValueError) as error:
                if versions := _VERSIONS.findall(str(error)):  # waiting would not mend this
                    theirs, ours = (f"Ray {each[0]} on Python {each[1]}" for each in versions)
                    remedy = "install the same versions of both on the servers and on every node"
                    self._die(f"the cluster has {theirs} and this server has {ours}; {remedy}")
                self._pipe.tell(WARNING, f"cannot reach Ray, and will keep trying: {error}")
                ray.shutdown()
                time.sleep(_RETRY_SECONDS)
            else:
                slow.cancel()
                signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Ray has put its own handler in
                return

    def _run(self, job: Any, lease: tuple[str, int]) -> str:
        try:
            if not any(
                node["Alive"] and node["Resources"].get("CPU", 0) >= self._cpus for node in ray.nodes()
            ):
                self._pipe.tell(WARNING, f"waiting for a Ray node with {self._cpus} CPUs; see --threads")
            self._task = job.options(name=f"neurond job {lease[0]}").remote(self._pipe.setup, lease)
            return str(ray.get(self._task))
        except ray.exceptions.RayTaskError as error:
            return f"{type(error.cause).__name__}; is the same neurond installed on every node?"
        except Exception as error:
            return type(error).__name__
        finally:
            self._task = None

    def _listen(self) -> None:
        try:
            for lease in self._pipe.leases():
                self._leases.put(lease)
            if task := self._task:
                ray.cancel(task, recursive=False)  # it saves a checkpoint and exits, and `serve` with it
                time.sleep(_LAST_CHECKPOINT_SECONDS)
        finally:
            os._exit(0)


if __name__ == "__main__":
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    settle()
    Relay(ServerPipe()).serve()
