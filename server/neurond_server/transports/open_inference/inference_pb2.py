"""The protocol's messages. scripts/generate-stubs writes their descriptors and types, beside this file.

They live in a pool of their own: tritonclient and MLServer each put the same names in the default
one, which refuses a second definition.
"""

from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

(_FILE,) = FileDescriptorSet.FromString(Path(__file__).with_suffix(".binpb").read_bytes()).file
_POOL = DescriptorPool()
DESCRIPTOR = _POOL.AddSerializedFile(_FILE.SerializeToString())

globals().update({name: GetMessageClass(each) for name, each in DESCRIPTOR.message_types_by_name.items()})
