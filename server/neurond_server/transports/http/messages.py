"""Messages to and from JSON, by protobuf's own mapping, with errors that name the field at fault."""

import re
from collections import deque
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from neurond.protocol.labels import label_text
from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import blaming
from neurond_server.web.json_values import as_sent, encode
from nn_core.errors import InputError, quoted

FieldPath: TypeAlias = tuple[Any, ...]  # the descriptors of the fields that lead to one, and its own

_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_EXPECTED = {
    FieldDescriptor.CPPTYPE_BOOL: "true or false",
    FieldDescriptor.CPPTYPE_DOUBLE: "a number",
    FieldDescriptor.CPPTYPE_FLOAT: "a number",
    FieldDescriptor.CPPTYPE_INT32: "a whole number within 32 bits",
    FieldDescriptor.CPPTYPE_INT64: "a whole number within 64 bits",
    FieldDescriptor.CPPTYPE_STRING: "text",
    FieldDescriptor.CPPTYPE_MESSAGE: "an object",
}
_MOST_LISTED = 20
_LABELS = ("positive", "explain", "classes")  # answers give labels as numbers or booleans, if they were


def to_json(message: Message) -> bytes:
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return encode(fields)


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def is_repeated(field: Any) -> bool:
    """Whether it is a list or a map. Releases of protobuf share no attribute that says so."""
    return not field.has_presence and isinstance(field.default_value, list)


@cache
def parameters(descriptor: Any) -> dict[str, FieldPath]:
    """The fields that a query can set. Each goes by its own name, or if that is taken, by its dotted path."""
    found: dict[str, FieldPath] = {}
    waiting = deque[FieldPath]((field,) for field in descriptor.fields)
    while waiting:
        *_, field = path = waiting.popleft()
        if field.message_type and not is_repeated(field):
            waiting.extend((*path, inner) for inner in field.message_type.fields)
        elif is_map(field) or not (field.message_type or field.type == FieldDescriptor.TYPE_BYTES):
            found[_dotted(path) if field.name in found else field.name] = path
    return found


def merge_query(message: Message, query: Iterable[tuple[str, str]], others: Iterable[str] = ()) -> None:
    """A list's name is repeated for each item, and a map's for each KEY=VALUE.

    `others` are names that the caller reads itself, which an error may suggest.
    """
    known, values = _spellings(message.DESCRIPTOR), dict[FieldPath, Any]()
    for name, text in query:
        if not (path := known.get(name)):
            raise _unknown(name, [*known, *others])
        field = path[-1]
        if is_map(field):
            key, equals, value = text.rpartition("=")
            if not equals:
                raise InputError(f"write KEY=VALUE, not {quoted(text)}", name)
            values.setdefault(path, {})[key] = value
        elif is_repeated(field):
            values.setdefault(path, []).append(text)
        elif path in values:
            raise InputError("is given twice; give it once", name)
        else:
            is_boolean = field.type == FieldDescriptor.TYPE_BOOL
            values[path] = as_boolean(name, text) if is_boolean else text
    for path, value in values.items():
        _set_at(message, path, value)


def as_boolean(name: str, text: str) -> bool:
    """A query's yes or no. A name with no value means yes."""
    if text.lower() not in _BOOLEANS:
        raise InputError(f"must be true or false, not {quoted(text)}", name)
    return _BOOLEANS[text.lower()]


def merge_object(message: Message, fields: Any, others: Iterable[str] = ()) -> None:
    """A key is a field's name, or any name that a query could use."""
    if not isinstance(fields, dict):
        raise InputError(f"the JSON must be an object, not {_shown(fields)}")
    descriptor: Any = message.DESCRIPTOR
    known = _spellings(descriptor)
    for name, value in fields.items():
        if field := descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name):
            _set(message, field, value)
        elif name in known:
            _set_at(message, known[name], value)
        else:
            raise _unknown(name, [*descriptor.fields_by_name, *known, *others])


def add_rows(table: Table, rows: list[Any]) -> None:
    for row in as_sent(rows):
        value = table.rows.add()
        if isinstance(row, dict) and row:
            value.struct_value.update(row)  # several times quicker than ParseDict
        else:
            json_format.ParseDict(row, value)


@cache
def _spellings(descriptor: Any) -> dict[str, FieldPath]:
    return parameters(descriptor) | {_dotted(path): path for path in parameters(descriptor).values()}


def _dotted(path: FieldPath) -> str:
    return ".".join(field.name for field in path)


def _set_at(message: Message, path: FieldPath, value: Any) -> None:
    for field in path[:-1]:
        message = getattr(message, field.name)
    _set(message, path[-1], value)


def _set(message: Message, field: Any, value: Any) -> None:
    if value is None:
        return
    if is_repeated(field) and not is_map(field):
        value = value if isinstance(value, list) else [value]
        message.ClearField(field.name)
    if isinstance(message, Table) and field.name == "rows":
        add_rows(message, value)
    elif field.message_type and not is_map(field):
        for item in value if is_repeated(field) else [value]:
            if not isinstance(item, dict):
                raise InputError(f"must be an object, not {_shown(item)}", field.name)
            inner = getattr(message, field.name).add() if is_repeated(field) else getattr(message, field.name)
            inner.SetInParent()
            with blaming(field.name):
                merge_object(inner, item)
    else:
        _set_plain(message, field, value)


def _set_plain(message: Message, field: Any, value: Any) -> None:
    """Set a field that holds no messages."""
    items = value if isinstance(value, list) else list(value.values()) if isinstance(value, dict) else [value]
    item_field = field.message_type.fields_by_name["value"] if is_map(field) else field
    if field.name in _LABELS and not isinstance(value, dict):
        items = [label_text(item) if isinstance(item, int | float) else item for item in items]
        value = items if isinstance(value, list) else items[0]
    try:
        if not all(_suits(item_field, item) for item in items):
            raise ValueError
        json_format.ParseDict({field.name: value}, message)
    except (json_format.ParseError, ValueError, OverflowError):
        expected = _EXPECTED.get(item_field.cpp_type) or f"one of {', '.join(field.enum_type.values_by_name)}"
        expected = "base64 text" if field.type == FieldDescriptor.TYPE_BYTES else expected
        form = (
            "an object, with each value " if is_map(field) else "a list, with each item " * is_repeated(field)
        )
        raise InputError(f"must be {form}{expected}, not {_shown(value)}", field.name) from None


def _suits(field: Any, item: Any) -> bool:
    """Protobuf would take true, "1_0" and "nan" for numbers."""
    if field.cpp_type in (FieldDescriptor.CPPTYPE_STRING, FieldDescriptor.CPPTYPE_BOOL):
        return isinstance(item, str if field.cpp_type == FieldDescriptor.CPPTYPE_STRING else bool)
    if isinstance(item, str):
        return bool(field.enum_type or _NUMBER.fullmatch(item))
    return type(item) in (int, float)


def _shown(value: Any) -> str:
    if isinstance(value, dict) or (isinstance(value, list) and {dict, list} & set(map(type, value))):
        return "this object" if isinstance(value, dict) else "this list"
    return quoted(value) if isinstance(value, str) else encode(value)[:60].decode(errors="ignore")


def _unknown(name: str, known: Iterable[str]) -> InputError:
    names = sorted({each for each in known if "." in name or "." not in each})
    if guesses := get_close_matches(name[:100], names, n=1, cutoff=0.7):
        remedy = f"did you mean {guesses[0]}?"
    elif 0 < len(names) <= _MOST_LISTED:
        remedy = f"the fields are {', '.join(names)}"
    else:
        remedy = "/openapi.json lists those that there are"
    return InputError(f"there is no such field; {remedy}", name[:100])
