"""Tells a JSON request from a file, whatever label curl or a library gave it, and reads a file in pieces."""

import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from neurond_server.common.limits import LIMITS, MIB
from neurond_server.web.errors import HttpError
from neurond_server.web.exchange import JSON, Exchange
from nn_core import InputError

_UNLABELLED = ("", "application/x-www-form-urlencoded", "text/plain")  # what clients send unless told
_OPENS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_STRIPPED_BY_CURL = re.compile(rb"[\r\n\0]")


async def holds_json(exchange: Exchange) -> bool:
    """Whether the body is a JSON request, or is empty. Any other is a file."""
    if (media_type := exchange.media_type()) == JSON:
        return True
    refuse_forms(exchange)
    if media_type not in _UNLABELLED:
        return False
    start = await exchange.peek()
    return not start or bool(_OPENS_JSON.match(start))


async def holds_object(exchange: Exchange) -> bool:
    """The same, for a route that takes a JSON array as a file."""
    if not await holds_json(exchange):
        return False
    opening = _OPENS_JSON.match(await exchange.peek())
    return not (opening and opening[0].endswith(b"["))


def refuse_forms(exchange: Exchange) -> None:
    if exchange.media_type().startswith("multipart/"):
        problem = "a form cannot be read; send the file as the whole body, as with curl --data-binary @FILE"
        raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, problem)


def table_chunks(exchange: Exchange, field: str) -> Iterator[bytes]:
    """The pieces of a table's file, for a thread other than the loop's."""
    LIMITS.check("upload_mib", exchange.declared_bytes() / MIB, f"{field} is too large")
    return with_line_breaks(exchange.chunks(), field)


def with_line_breaks(chunks: Iterable[bytes], field: str) -> Iterator[bytes]:
    """Raises at the end of a text with none. `curl -d @FILE` joins lines, which may make a valid row."""
    is_intact = None
    for chunk in filter(None, chunks):
        is_json = is_intact is None and _OPENS_JSON.match(chunk)
        is_intact = bool(is_intact or is_json or _STRIPPED_BY_CURL.search(chunk))
        yield chunk
    if is_intact is False:
        remedy = "curl -d removes them, so use --data-binary @FILE. Send a lone row as JSON"
        raise InputError(f"the body is neither JSON nor a file with line breaks; {remedy}", field)
