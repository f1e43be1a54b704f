"""Answers a route by making its RPC's requests from the HTTP request, and sending the replies."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from neurond.v1.data_pb2 import Table
from neurond.v1.service_pb2 import TrainResponse, UploadDatasetRequest
from neurond_server.service.calls import Call
from neurond_server.service.network_service import NetworkService
from neurond_server.transports.http import bodies
from neurond_server.transports.http.messages import as_boolean, merge_object, merge_query, to_json
from neurond_server.transports.http.routes import Reply, Route
from neurond_server.transports.http.schemas import input_schema
from neurond_server.transports.http.streams import EVENT_STREAM, send_events, send_file
from neurond_server.web.calls import Calls
from neurond_server.web.errors import CallerLeftError
from neurond_server.web.exchange import Exchange
from neurond_server.web.json_values import FOR_A_FILE, decode, encode
from nn_core import InputError


class RpcExchange:
    """One request to one route."""

    def __init__(self, service: NetworkService, calls: Calls, exchange: Exchange, route: Route) -> None:
        self._service, self._calls, self._exchange, self._route = service, calls, exchange, route
        self._rpc, self._waits = route.descriptor, False

    async def answer(self, path: Mapping[str, str]) -> None:
        exchange, route = self._exchange, self._route
        async with self._calls.open(exchange, route.rpc) as call:
            # A body that is read whole is awaited here, where a slow caller holds no thread.
            has_file = bool(route.file) and not (route.takes_json and await bodies.holds_object(exchange))
            is_streamed = has_file and self._streams_file()
            body = await exchange.body() if route.takes_json and not is_streamed else b""
            await self._calls.on_thread(self._run, call, path, body, has_file)

    def _streams_file(self) -> bool:
        """Whether a file goes to the service in pieces. Train's is uploaded so, and Learn's must be whole."""
        rpc = self._rpc
        return self._route.reply is Reply.JOB or bool(rpc.client_streaming and not rpc.server_streaming)

    def _run(self, call: Call, path: Mapping[str, str], body: bytes, has_file: bool) -> None:
        if self._rpc.client_streaming or self._rpc.server_streaming:
            self._calls.policy.streams.add(call)
        request = self._request(path, b"" if has_file else body)
        self._calls.policy.check(call, request)
        if self._route.reply is Reply.SCHEMA:
            return self._respond(encode(input_schema(self._service.cache.get(request.network))))
        if has_file and self._route.file == "inputs" and request.inputs.dataset:
            raise InputError("give a file or a dataset, not both", "inputs")
        if has_file and self._route.reply is Reply.JOB:
            uploads = (UploadDatasetRequest(table=Table(file=chunk)) for chunk in self._chunks(call))
            request.inputs.dataset = self._service.UploadDataset(uploads, call).dataset.id
        elif has_file and not self._streams_file():
            request.inputs.file = b"".join(bodies.with_line_breaks([body], "inputs"))
        handle = getattr(self._service, self._route.rpc)
        if self._rpc.client_streaming:
            result = handle(self._requests(call, request, has_file and self._streams_file()), call)
        else:
            result = handle(request, call)
        if not self._rpc.server_streaming:
            return self._respond(to_json(result))
        with closing(result), closing(_while_wanted(result, call)) as replies:
            return self._send(replies)

    def _request(self, path: Mapping[str, str], body: bytes) -> Any:
        request, query = GetMessageClass(self._rpc.input_type)(), self._exchange.query()
        if self._route.reply is Reply.JOB:
            self._waits = any(as_boolean(name, text) for name, text in query if name == "wait")
            query = [pair for pair in query if pair[0] != "wait"]
        merge_query(request, query, ["wait"] if self._route.reply is Reply.JOB else [])
        if body:
            fields = decode(body, FOR_A_FILE if self._route.file else "send an object, or use the query")
            if self._route.file and isinstance(fields, dict) and "rows" in fields:  # as for a prediction
                merge_object(request, {self._route.file: {"rows": fields.pop("rows")}})
            if self._route.reply is Reply.JOB and isinstance(fields, dict) and "wait" in fields:
                raise InputError("goes in the query, as in /train?wait", "wait")
            merge_object(request, fields)
        if self._route.rpc == "WatchJob" and (last := self._exchange.header(b"last-event-id")):
            merge_query(request, [("after", last)])
        if "version" in path and "version" not in self._rpc.input_type.fields_by_name:
            path = {"network": "{network}@{version}".format_map(path)}
        merge_query(request, path.items())
        return request

    def _requests(self, call: Call, first: Any, has_file: bool) -> Iterator[Any]:
        field = self._route.file
        if has_file and field == "inputs":
            first.inputs.file = b""  # so that its options go with the file's first piece
        yield first
        for chunk in self._chunks(call) if has_file else ():
            yield type(first)(**{field: chunk if field == "chunk" else Table(file=chunk)})

    def _chunks(self, call: Call) -> Iterator[bytes]:
        field, exchange = self._route.file, self._exchange
        bodies.refuse_forms(exchange)
        for chunk in exchange.chunks() if field == "chunk" else bodies.table_chunks(exchange, field):
            call.caller.check_unrevoked()
            yield chunk

    def _send(self, replies: Iterator[Any]) -> None:
        exchange, form = self._exchange, self._route.reply
        if form is Reply.FILE:
            send_file(exchange, replies, self._route.media_type)
        elif form is Reply.EVENTS or (form is Reply.JOB and exchange.accepts(EVENT_STREAM)):
            send_events(exchange, replies)
        elif form is Reply.JOB:
            self._send_job(next(replies), replies)
        else:
            merged = next(replies)
            for reply in replies:
                merged.MergeFrom(reply)
            self._respond(to_json(merged))

    def _send_job(self, first: TrainResponse, rest: Iterator[TrainResponse]) -> None:
        exchange, location = self._exchange, [(b"location", f"/v1/jobs/{first.job_id}".encode())]
        reply, status = (deque(rest, 1)[0], 200) if self._waits else (first, 202)
        exchange.wait(exchange.respond(to_json(reply) + b"\n", status=status, headers=location))

    def _respond(self, body: bytes) -> None:
        self._exchange.wait(self._exchange.respond(body + b"\n"))


def _while_wanted(replies: Iterator[Any], call: Call) -> Generator[Any, None, None]:
    """The service ends a stream early when its caller leaves, and that must not pass for its end."""
    yield from replies
    if not call.is_active():
        raise CallerLeftError
