"""The gRPC status of each of the server's errors."""

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from neurond.v1.resources_pb2 import Failure
from neurond_server.common.errors import STATUS_NAMES, Reason


def as_status(failure: Failure) -> grpc.Status:
    details = [AnyMessage()]
    details[0].Pack(error_details_pb2.ErrorInfo(reason=failure.reason, domain="neurond"))
    if failure.field:
        details.append(AnyMessage())
        details[1].Pack(error_details_pb2.BadRequest(field_violations=[{"field": failure.field}]))
    code = grpc.StatusCode[STATUS_NAMES[Reason(failure.reason)]].value[0]
    return rpc_status.to_status(status_pb2.Status(code=code, message=failure.message, details=details))
