"""gRPC reflection, for services whose descriptors live in different pools."""

from typing import Any

from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection, reflection_pb2

REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]


def reflecting(*services: Any) -> reflection.ReflectionServicer:
    """A servicer that describes these services, given as descriptors, and itself."""
    services, pool = (*services, REFLECTION), DescriptorPool()

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        pool.AddSerializedFile(file.serialized_pb)

    for service in services:
        add(service.file)
    return reflection.ReflectionServicer([service.full_name for service in services], pool)
