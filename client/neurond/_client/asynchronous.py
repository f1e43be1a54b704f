"""The client for asyncio. Each method runs the blocking one on a thread, through `bridge`."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Self

from neurond._client.bridge import Arguments, Bridge, long, opening, run, short, stream
from neurond._client.client import Client
from neurond._client.job import TrainingJob
from neurond._client.learning import Learning
from neurond.errors import closed
from neurond.results import Publication


class AsyncTrainingJob(Bridge[TrainingJob]):
    """`TrainingJob` for asyncio. Cancelling a task that waits on it leaves the job running."""

    def __init__(self, job: TrainingJob) -> None:
        super().__init__(lambda: job)
        self.id = job.id

    __aiter__ = stream(TrainingJob.__iter__)
    events = stream(TrainingJob.events)
    result = long(TrainingJob.result)
    cancel = short(TrainingJob.cancel)
    status = short(TrainingJob.status)


class AsyncLearning(Bridge[Learning]):
    """`Learning` for asyncio. Closing it, or leaving an `async with` block, adds the new version."""

    def __init__(self, learning: Learning) -> None:
        super().__init__(lambda: learning)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def publication(self) -> Publication | None:
        return self._get_blocking().publication

    send = long(Learning.send)
    publish = long(Learning.publish)
    close = long(Learning.close)


def _with_arguments_of(
    _: Callable[Arguments, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, Arguments], None]]:
    """Tells type checkers what a method's *args and **kwargs are."""
    return lambda method: method


class AsyncClient(Bridge[Client]):
    """`Client` for asyncio, with the same arguments and methods. Tasks may share one.

    Cancelling a task does what Ctrl-C does to `Client`: the call ends, and `train` cancels its job.
    """

    @_with_arguments_of(Client)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self._opened)
        self._open = partial(Client, *args, **kwargs)  # not yet, since local mode takes a moment to start
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        await run(self._opened, undo=Client.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """In local mode this stops the private server, and interrupts any job of its own."""
        await run(self._close)

    train = long(Client.train)
    start_training = opening(Client.start_training, AsyncTrainingJob, undo=TrainingJob.cancel)
    tune = long(Client.tune)
    start_tuning = opening(Client.start_tuning, AsyncTrainingJob, undo=TrainingJob.cancel)
    watch = opening(Client.watch, AsyncTrainingJob)
    learn = opening(Client.learn, AsyncLearning, undo=Learning.close)
    upload = long(Client.upload)

    predict = short(Client.predict)
    predictions = short(Client.predictions)
    predict_stream = stream(Client.predict_stream)
    classify = short(Client.classify)
    classify_stream = stream(Client.classify_stream)
    evaluate = long(Client.evaluate)
    compare = long(Client.compare)
    threshold = long(Client.threshold)
    report = long(Client.report)
    monitor = short(Client.monitor)
    list_traffic = short(Client.list_traffic)
    list_drift = short(Client.list_drift)
    describe_inputs = short(Client.describe_inputs)
    preview = long(Client.preview)
    console_link = short(Client.console_link)

    set_log = short(Client.set_log)
    delete_log = short(Client.delete_log)
    record_outcomes = long(Client.record_outcomes)
    export_log = long(Client.export_log)

    create_network = short(Client.create_network)
    get_network = short(Client.get_network)
    list_networks = short(Client.list_networks)
    delete_network = short(Client.delete_network)
    get_weights = short(Client.get_weights)
    reset = short(Client.reset)

    get_version = short(Client.get_version)
    list_versions = short(Client.list_versions)
    delete_version = short(Client.delete_version)
    prune = short(Client.prune)
    promote = short(Client.promote)
    rollback = short(Client.rollback)
    history = short(Client.history)
    delete_alias = short(Client.delete_alias)
    save = long(Client.save)
    load = long(Client.load)
    export = long(Client.export)

    create_token = short(Client.create_token)
    list_tokens = short(Client.list_tokens)
    revoke_token = short(Client.revoke_token)

    check = long(Client.check)
    backup = long(Client.backup)
    restore = long(Client.restore)

    get_job = short(Client.get_job)
    list_jobs = short(Client.list_jobs)
    delete_job = short(Client.delete_job)
    get_dataset = short(Client.get_dataset)
    list_datasets = short(Client.list_datasets)
    delete_dataset = short(Client.delete_dataset)

    def _opened(self) -> Client:
        with self._lock:
            if self._closed:
                raise closed()
            self._client = self._client or self._open()
            return self._client

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        if self._client:
            self._client.close()
