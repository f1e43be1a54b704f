"""The server's errors, each with a reason that transports turn into their own status codes."""

import errno
import logging
from enum import StrEnum

from neurond.v1.resources_pb2 import Failure
from nn_core import DivergedError, InputError, ModelFileError

log = logging.getLogger("neurond")

# Errors travel in metadata, twice over, and clients may refuse more than 8 KB of it.
_MESSAGE_BYTES = 1500


class Reason(StrEnum):
    INVALID_INPUT = "INVALID_INPUT"
    BAD_MODEL_FILE = "BAD_MODEL_FILE"
    DIVERGED = "DIVERGED"
    NOT_FOUND = "NOT_FOUND"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    NOT_READY = "NOT_READY"
    IN_USE = "IN_USE"
    LIMIT_REACHED = "LIMIT_REACHED"
    DISK_FULL = "DISK_FULL"
    DATA_LOSS = "DATA_LOSS"
    NO_TOKEN = "NO_TOKEN"
    NOT_ALLOWED = "NOT_ALLOWED"
    INTERRUPTED = "INTERRUPTED"
    WORKER_DIED = "WORKER_DIED"
    UNAVAILABLE = "UNAVAILABLE"
    INTERNAL = "INTERNAL"


# gRPC's name for each one's status, which logs and metrics use for every transport.
STATUS_NAMES = {
    Reason.INVALID_INPUT: "INVALID_ARGUMENT",
    Reason.BAD_MODEL_FILE: "INVALID_ARGUMENT",
    Reason.DIVERGED: "INVALID_ARGUMENT",
    Reason.NOT_FOUND: "NOT_FOUND",
    Reason.ALREADY_EXISTS: "ALREADY_EXISTS",
    Reason.NOT_READY: "FAILED_PRECONDITION",
    Reason.IN_USE: "FAILED_PRECONDITION",
    Reason.LIMIT_REACHED: "RESOURCE_EXHAUSTED",
    Reason.DISK_FULL: "RESOURCE_EXHAUSTED",
    Reason.DATA_LOSS: "DATA_LOSS",
    Reason.NO_TOKEN: "UNAUTHENTICATED",
    Reason.NOT_ALLOWED: "PERMISSION_DENIED",
    Reason.INTERRUPTED: "ABORTED",
    Reason.WORKER_DIED: "ABORTED",
    Reason.UNAVAILABLE: "UNAVAILABLE",
    Reason.INTERNAL: "INTERNAL",
}
CODE_NAMES = {"OK", "CANCELLED", *STATUS_NAMES.values()}  # all that a call can end with


class ServiceError(Exception):
    """A request cannot be carried out, for a reason that its caller can act on."""

    def __init__(self, reason: Reason, message: str, field: str = "") -> None:
        super().__init__(message)
        self.reason, self.field = reason, field


class BusyError(ServiceError):
    """A limit is reached for now, and the same request may pass later."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.LIMIT_REACHED, message)


class DamagedError(ServiceError):
    """Something in the store is missing or has been altered. `subject` names it, as in "churn@3"."""

    def __init__(self, message: str, subject: str = "") -> None:
        super().__init__(Reason.DATA_LOSS, message)
        self.subject = subject


class GoneError(ServiceError):
    """A version or a dataset was deleted between looking it up and reading its file."""

    def __init__(self) -> None:
        super().__init__(Reason.NOT_FOUND, "it was deleted while it was being read")


def as_error(failure: Failure) -> ServiceError:
    """The error to raise for a failure that was recorded, or that came from another process."""
    return ServiceError(Reason(failure.reason), failure.message, failure.field)


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class blaming:  # noqa: N801 (like contextlib's own; a generator would cost each prediction more)
    """Within this block, an InputError that names no field is given the name `field`."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InputError) and not error.field:
            raise type(error)(error.problem, self._field) from None


def as_failure(error: Exception, *, logged: bool = True) -> Failure:
    """Describe an error for the caller. One that is not the caller's doing is logged instead."""
    message, field = str(error), ""
    if isinstance(error, ServiceError):
        reason, field = error.reason, error.field
    elif isinstance(error, InputError):
        reason = Reason.BAD_MODEL_FILE if isinstance(error, ModelFileError) else Reason.INVALID_INPUT
        field = error.field
    elif isinstance(error, DivergedError):
        reason = Reason.DIVERGED
    elif isinstance(error, MemoryError):
        reason, message = (
            Reason.LIMIT_REACHED,
            "the server ran out of memory; use less data or smaller layers",
        )
    elif is_disk_full(error):
        reason, message = (
            Reason.DISK_FULL,
            "the store's disk is full, and nothing was changed; free some space",
        )
    else:
        if logged:
            log.error("internal error", exc_info=error)
        reason, message = Reason.INTERNAL, f"an internal error ({type(error).__name__}); see the server's log"
    message = message.encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")
    return Failure(reason=reason, message=message, field=field[:100])
