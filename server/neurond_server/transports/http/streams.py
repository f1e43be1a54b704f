"""Sends a stream of replies as server-sent events or as a download. These run on threads."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import as_failure
from neurond_server.transports.http.messages import to_json
from neurond_server.web.errors import CallerLeftError, error_object
from neurond_server.web.exchange import Exchange
from neurond_server.web.json_values import encode

EVENT_STREAM = "text/event-stream"

_UNBUFFERED = [(b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]  # the second is for nginx


def send_events(exchange: Exchange, replies: Iterator[Any]) -> None:
    """An error before the first reply gets its status. A later one is the last event."""
    if (first := next(replies, None)) is None:  # this status stops a browser from connecting again
        exchange.wait(exchange.begin(EVENT_STREAM, 204))
        return exchange.wait(exchange.end())
    exchange.wait(exchange.begin(EVENT_STREAM, headers=_UNBUFFERED))
    try:
        for index, reply in enumerate(chain([first], replies)):
            exchange.wait(exchange.write(_event(reply, is_first=not index)))
    except CallerLeftError:
        raise
    except Exception as error:
        exchange.wait(exchange.end(_error_event(as_failure(error, logged=False))))
        raise
    return exchange.wait(exchange.end())


def send_file(exchange: Exchange, replies: Iterator[Any], media_type: str) -> None:
    """An error before the first reply gets its status. A later one breaks the connection."""
    first = next(replies, None)
    headers = [(b"content-disposition", b"attachment"), *_UNBUFFERED]
    if version := getattr(first, "version", 0):
        headers.append((b"neurond-version", b"%d" % version))
    exchange.wait(exchange.begin(media_type, headers=headers))
    for reply in chain([first], replies) if first is not None else ():
        exchange.wait(exchange.write(reply.chunk))
    exchange.wait(exchange.end())


def _event(reply: Any, is_first: bool) -> bytes:
    if "event" in reply.DESCRIPTOR.fields_by_name:
        if reply.HasField("event"):
            return b"id: %d\ndata: %s\n\n" % (reply.event.sequence, to_json(reply))
        if not (is_first and reply.ListFields()):  # Train's first reply carries the job's id
            return b": heartbeat\n\n"
    return b"data: %s\n\n" % to_json(reply)


def _error_event(failure: Failure) -> bytes:
    return b"event: error\ndata: %s\n\n" % encode(error_object(failure))
