"""gRPC reflection, for services whose descriptors live in different pools."""

from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection, reflection_pb2

# Version 1 is v1alpha under another name, so the library's servicer and messages do for both.
REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
REFLECTION_NAMES = ("grpc.reflection.v1.ServerReflection", REFLECTION.full_name)


def reflecting(*services: Any) -> reflection.ReflectionServicer:
    """A servicer that describes these services, given as descriptors, and itself."""
    pool = DescriptorPool()

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        pool.AddSerializedFile(file.serialized_pb)

    for service in (*services, REFLECTION):
        add(service.file)
    alpha = FileDescriptorProto.FromString(REFLECTION.file.serialized_pb)
    renamed = text_format.Parse(
        text_format.MessageToString(alpha).replace("v1alpha", "v1"), FileDescriptorProto()
    )
    renamed.ClearField("options")  # which mark it as deprecated
    pool.AddSerializedFile(renamed.SerializeToString())
    return reflection.ReflectionServicer([*(each.full_name for each in services), *REFLECTION_NAMES], pool)
