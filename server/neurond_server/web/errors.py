"""The HTTP status of each of the server's errors, and their form as JSON."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import TypeAlias

from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import BusyError, Reason, ServiceError

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

STATUSES = {
    Reason.INVALID_INPUT: 400,
    Reason.BAD_MODEL_FILE: 400,
    Reason.DIVERGED: 400,
    Reason.NO_TOKEN: 401,
    Reason.NOT_ALLOWED: 403,
    Reason.NOT_FOUND: 404,
    Reason.ALREADY_EXISTS: 409,
    Reason.NOT_READY: 409,
    Reason.IN_USE: 409,
    Reason.INTERRUPTED: 409,
    Reason.LIMIT_REACHED: 413,
    Reason.DATA_LOSS: 500,
    Reason.WORKER_DIED: 500,
    Reason.INTERNAL: 500,
    Reason.UNAVAILABLE: 503,
    Reason.DISK_FULL: 507,
}


class HttpError(ServiceError):
    """A fault in a request, for which HTTP has a status of its own."""

    def __init__(self, status: HTTPStatus, message: str, headers: Headers = ()) -> None:
        super().__init__(Reason.INVALID_INPUT, message)
        self.status, self.headers = status, headers


class CallerLeftError(Exception):
    """The connection closed before the request had all come, or before the response had all gone."""


def status_of(error: Exception, failure: Failure) -> tuple[int, Headers]:
    """The status for an error that `as_failure` has described, and the headers that go with it."""
    if isinstance(error, HttpError):
        return error.status.value, error.headers
    status = 429 if isinstance(error, BusyError) else STATUSES[Reason(failure.reason)]
    if status in (429, 503):
        return status, [(b"retry-after", b"1")]
    return status, [(b"www-authenticate", b"Bearer")] if status == 401 else []


def error_object(failure: Failure) -> dict[str, str]:
    """The message is under "error", which is where the Open Inference Protocol's clients look for it."""
    return {"error": failure.message, "reason": failure.reason, "field": failure.field}
