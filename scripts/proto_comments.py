"""Prints the comments of a descriptor set's methods, messages and fields as JSON, for /openapi.json."""

import json
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

comments = {}
for file in FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file:
    for location in file.source_code_info.location:
        if not location.leading_comments:
            continue
        part, names = file, []
        for number, index in zip(location.path[::2], location.path[1::2], strict=False):
            part = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)[index]
            names.append(part.name)
        if names:
            comments[".".join(names)] = " ".join(location.leading_comments.split())
print(json.dumps(comments, indent=0, sort_keys=True))
