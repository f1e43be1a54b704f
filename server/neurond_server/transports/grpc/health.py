"""gRPC's standard health checks, which need no token."""

from collections.abc import Callable, Iterator

import grpc
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import DESCRIPTOR, HealthCheckRequest, HealthCheckResponse

from neurond_server.transports.grpc.pending import PendingRequests

HEALTH = DESCRIPTOR.services_by_name["Health"]


def add_health(server: grpc.Server, health: HealthServicer, pending: PendingRequests) -> None:
    """Serve health checks.

    Each request is taken as a stream, which is the same on the wire, so that `pending` can track it.
    """

    def check(requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext) -> object:
        return health.Check(pending.receive(requests, context) or HealthCheckRequest(), context)

    def watch(
        requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext, send: Callable[..., None]
    ) -> None:
        health.Watch(pending.receive(requests, context) or HealthCheckRequest(), context, send)

    watch.experimental_non_blocking = True  # type: ignore[attr-defined]
    coding = HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
    handlers = {
        "Check": grpc.stream_unary_rpc_method_handler(check, *coding),
        "Watch": grpc.stream_stream_rpc_method_handler(watch, *coding),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(HEALTH.full_name, handlers)])
