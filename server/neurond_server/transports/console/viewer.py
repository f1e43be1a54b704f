"""The service as one viewer of the console may call it. Every call goes through `CallPolicy`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from numpy.typing import NDArray

from neurond.errors import NotFoundError
from neurond.protocol import wire
from neurond.results import Classifications, InputColumn, Network, Predictions, Progress, Version, replies
from neurond.results.messages import convert
from neurond.v1 import service_pb2
from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.service.access import Caller
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.service.permissions import RULES
from neurond_server.transports.console.job_events import JobEvents
from neurond_server.transports.console.recent import Recent
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import Exchange
from nn_core import InputError

_METHODS = service_pb2.DESCRIPTOR.services_by_name["NetworkService"].methods_by_name
_PAGE_SIZE = 1000
_JOB_EVENTS = Recent[str, JobEvents](32)


class Viewer:
    """Its methods block, so they are for a thread other than the loop's. It is a report's `Source`."""

    def __init__(self, service: NetworkService, calls: Calls, exchange: Exchange, caller: Caller) -> None:
        self._service, self._calls, self._exchange = service, calls, exchange
        self.name, self.role = caller.name, caller.role

    def may(self, method: str) -> bool:
        """Whether to offer an action. The policy decides again when it is taken."""
        return self.role >= RULES[method].role

    def call(self, method: str, /, **fields: Any) -> Any:
        """The reply to one request with these fields. A stream of replies comes as a list."""
        try:
            request = GetMessageClass(_METHODS[method].input_type)(**fields)
        except (TypeError, ValueError):
            raise InputError("this page's address or form is malformed; go back and try again") from None
        return self._exchange.wait(self._call(method, request))

    def all(self, things: str, **fields: Any) -> list[Any]:
        """The messages of every page of a list, as in `all("Versions", network=name)`."""
        found, token = list[Any](), ""
        while True:
            page = self.call(f"List{things}", page_size=_PAGE_SIZE, page_token=token, **fields)
            found += getattr(page, things.lower())
            if not (token := page.next_page_token):
                return found

    def job_events(self, job_id: str) -> JobEvents:
        """Of a running job only the new events are fetched, which shows that the viewer may see the rest.

        A finished job's are fetched whole, since the store takes deleted data out of them.
        """

        def following(known: JobEvents) -> JobEvents:
            news = self.call("WatchJob", job_id=job_id, after=known.sequence, so_far=True, planes=True)
            return known.followed_by(each.event for each in news)

        cached = _JOB_EVENTS.get(job_id)
        if not (events := following(cached or JobEvents())).is_over:
            return _JOB_EVENTS.put(job_id, events)
        _JOB_EVENTS.discard(job_id)
        return following(JobEvents()) if cached else events

    def get_network(self, name: str) -> Network:
        return convert(self.call("GetNetwork", network=name).network, Network)

    def get_version(self, network: str) -> Version:
        return convert(self.call("GetVersion", network=network).version, Version)

    def list_versions(self, name: str) -> list[Version]:
        return [convert(each, Version) for each in self.all("Versions", network=name)]

    def describe_inputs(self, network: str) -> list[InputColumn]:
        return [convert(each, InputColumn) for each in self.call("DescribeInputs", network=network).inputs]

    def get_weights(self, network: str) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        return replies.weights(self.call("GetWeights", network=network))

    def watch(self, job_id: str) -> Iterator[Progress]:
        try:
            return iter(self.job_events(job_id).history())
        except ServiceError as error:
            if error.reason is Reason.NOT_FOUND:
                raise NotFoundError(str(error), error.reason) from None
            raise

    def predictions(self, network: str, inputs: Any, *, unwatched: bool) -> Predictions:
        options = {"packed": True, "unwatched": unwatched}
        reply = self.call("Predict", network=network, inputs=_matrix(inputs), options=options)
        return replies.predictions(reply.predictions)

    def classify(self, network: str, inputs: Any, *, unwatched: bool) -> Classifications:
        options = {"packed": True, "unwatched": unwatched}
        reply = self.call("Classify", network=network, inputs=_matrix(inputs), options=options)
        return replies.classifications(reply.classifications)

    async def _call(self, method: str, request: Message) -> Any:
        async with self._calls.open(self._exchange, method) as call:
            call.is_traffic = False  # or a typo in a tried row would count against its network's health
            return await self._calls.on_thread(self._invoke, call, request)

    def _invoke(self, call: Call, request: Message) -> Any:
        about, policy = _METHODS[call.method], self._calls.policy
        if about.client_streaming or about.server_streaming:
            policy.streams.add(call)
        policy.check(call, request)
        reply = getattr(self._service, call.method)(
            iter([request]) if about.client_streaming else request, call
        )
        return list(reply) if about.server_streaming else reply


def _matrix(rows: NDArray[np.float64]) -> Table:
    table = Table()
    wire.pack(rows, table.columns.add().values)
    return table
