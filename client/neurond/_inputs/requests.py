"""Builds request messages. An argument that does not fit its field raises an error that names it."""

import getpass
import os
import socket
import uuid
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from neurond._inputs.cells import plain
from neurond._inputs.files import Files
from neurond.errors import invalid
from neurond.protocol import wire
from neurond.v1.training_pb2 import Settings

Request = TypeVar("Request", bound=Message)


def build(kind: type[Request], **fields: Any) -> Request:
    """None leaves a field unset. A request that can carry an id gets one, which makes retries safe."""
    known = kind.DESCRIPTOR.fields_by_name
    request = kind(**({"request_id": uuid.uuid4().hex} if "request_id" in known else {}))
    if "author" in known:
        fields = {"author": _author()} | fields
    for name, value in fields.items():
        if name not in known:
            guess = "".join(f"; did you mean {each}?" for each in get_close_matches(name, list(known), n=1))
            raise invalid(name, f"there is no such setting{guess}")
        try:
            request.MergeFrom(kind(**{name: value}))
        except (TypeError, ValueError, OverflowError) as error:
            raise invalid(name, f"cannot be {str(value)[:60]!r} ({error})") from None
    return request


def _author() -> str:
    """Who is asking, for a network's history."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # an account with no name, as in many containers
        user = str(os.getuid())
    return _unicode(os.environ.get("NEUROND_AUTHOR") or f"{user}@{socket.gethostname()}")


def file_name(data: object) -> str:
    """The name, without its folder, of a file that is given by its path. Otherwise empty."""
    if isinstance(data, Files):
        return file_name(data.paths[0]) + (", ..." if data.paths[1:] else "") if data.paths else ""
    return _unicode(Path(data).name) if isinstance(data, str | os.PathLike) else ""


def _unicode(text: str) -> str:
    """The system's names may hold bytes that are not text, which a message cannot carry."""
    return os.fsencode(text).decode(errors="replace")


def settings_message(settings: Mapping[str, Any]) -> Settings:
    fields = {name: value for name, value in settings.items() if value is not None}
    for name in fields.keys() & {"target", "increasing", "decreasing"}:
        several = isinstance(fields[name], Iterable) and not isinstance(fields[name], str)
        fields[name] = list(map(str, fields[name] if several else [fields[name]]))
    for name in ("columns", "class_weights"):
        if isinstance(fields.get(name), Mapping):
            fields[name] = {wire.label_text(plain(key)): value for key, value in fields[name].items()}
    return build(Settings, **fields)


def levels_of(quantiles: Any) -> list[Any]:
    """The levels of quantiles, from a list, an array or a lone number."""
    return list(quantiles) if isinstance(quantiles, Iterable) else [] if quantiles is None else [quantiles]


def label_field(label: object) -> str | None:
    """A class label as a request spells it. None leaves the field unset."""
    return None if label is None else wire.label_text(plain(label))
