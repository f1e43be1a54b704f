"""JSON Schemas: of messages as protobuf maps them to JSON, and of the rows that a version takes."""

from functools import cache
from importlib import resources
from typing import Any, TypeAlias

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from neurond_server.models.loaded import LoadedVersion
from neurond_server.tables.schema import LIST_SPLITS, Field, Split
from neurond_server.transports.http.messages import is_map, is_repeated

Schema: TypeAlias = dict[str, Any]

_NUMBER = {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
_PLAIN: dict[int, Schema] = {
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_DOUBLE: _NUMBER,
    FieldDescriptor.TYPE_FLOAT: _NUMBER,
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_INT64: {"type": ["string", "integer"], "format": "int64", "pattern": "^-?[0-9]+$"},
    FieldDescriptor.TYPE_STRING: {"type": "string"},
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Value": {},
}
_CELL_TYPES = {
    "f": ["number", "string"],
    "b": ["boolean", "number", "string"],
    "O": ["string", "number", "boolean"],
}


def comment_on(descriptor: Any) -> str:
    """What the .proto file says of a method, a message or a field."""
    return _comments().get(descriptor.full_name.removeprefix("neurond.v1."), "")


@cache
def _comments() -> dict[str, str]:
    return msgspec.json.decode(
        (resources.files(__package__) / "comments.json").read_bytes(), type=dict[str, str]
    )


class Components:
    """Collects the schemas of the messages that are referred to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = {}

    def of_message(self, message: Any) -> Schema:
        if message.full_name in _WELL_KNOWN:
            return _WELL_KNOWN[message.full_name]
        if message.name not in self.schemas:
            self.schemas[message.name] = {}  # for a message that holds itself
            self.schemas[message.name] = self.of_fields(message.fields) | {"description": comment_on(message)}
        return reference(message.name)

    def of_fields(self, fields: Any) -> Schema:
        properties = {each.name: self.of_field(each) | {"description": comment_on(each)} for each in fields}
        return {"type": "object", "properties": properties}

    def of_field(self, field: Any) -> Schema:
        if is_map(field):
            values = self.of_field(field.message_type.fields_by_name["value"])
            return {"type": "object", "additionalProperties": values}
        if field.message_type:
            item = self.of_message(field.message_type)
        elif field.enum_type:
            item = {"type": "string", "enum": list(field.enum_type.values_by_name)}
        else:
            item = _PLAIN[field.type]
        return {"type": "array", "items": item} if is_repeated(field) else item


def reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def input_schema(version: LoadedVersion) -> Schema:
    """Of one row. It names no level or range, since a token that only predicts may read it."""
    fields = version.artifact.input_fields
    about = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"{version.network}@{version.number}",
    }
    if len(fields) == 1 and not fields[0].name:
        return about | _cell_schema(fields[0])
    properties = {field.name: _cell_schema(field) for field in fields}
    return about | {"type": "object", "properties": properties, "required": list(properties)}


def _cell_schema(field: Field) -> Schema:
    """The first of its types is the usual one. Text is read as a file's cell is, and null is missing."""
    kind = field.kind
    if field.split in LIST_SPLITS:
        holds = "tags" if field.split is Split.TAGS else "numbers"
        return {"type": ["array", "string", "null"], "description": f"list of {holds}"}
    if kind.has_width:
        sizes = {"minItems": field.width, "maxItems": field.width, "items": {"type": ["number", "null"]}}
        return {"type": ["array", "null"], "description": kind.value, **sizes}
    types = _CELL_TYPES.get(kind.dtype.kind, ["string", "number"])
    return {"type": [*types, "null"], "description": kind.value + (field.unit and f" ({field.unit})")}
