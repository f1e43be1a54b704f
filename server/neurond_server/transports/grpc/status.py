"""The gRPC status of each of the server's errors."""

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import Reason

_CODES = {
    Reason.INVALID_INPUT: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.BAD_MODEL_FILE: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.DIVERGED: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Reason.ALREADY_EXISTS: grpc.StatusCode.ALREADY_EXISTS,
    Reason.NOT_READY: grpc.StatusCode.FAILED_PRECONDITION,
    Reason.IN_USE: grpc.StatusCode.FAILED_PRECONDITION,
    Reason.LIMIT_REACHED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.DISK_FULL: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.DATA_LOSS: grpc.StatusCode.DATA_LOSS,
    Reason.NO_TOKEN: grpc.StatusCode.UNAUTHENTICATED,
    Reason.NOT_ALLOWED: grpc.StatusCode.PERMISSION_DENIED,
    Reason.INTERRUPTED: grpc.StatusCode.ABORTED,
    Reason.WORKER_DIED: grpc.StatusCode.ABORTED,
    Reason.UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Reason.INTERNAL: grpc.StatusCode.INTERNAL,
}
CODE_NAMES = {"OK", "CANCELLED", *(code.name for code in _CODES.values())}  # all that a call can end with


def as_status(failure: Failure) -> grpc.Status:
    details = [AnyMessage()]
    details[0].Pack(error_details_pb2.ErrorInfo(reason=failure.reason, domain="neurond"))
    if failure.field:
        details.append(AnyMessage())
        details[1].Pack(error_details_pb2.BadRequest(field_violations=[{"field": failure.field}]))
    code = _CODES[Reason(failure.reason)].value[0]
    return rpc_status.to_status(status_pb2.Status(code=code, message=failure.message, details=details))
