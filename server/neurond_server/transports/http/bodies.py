"""Tells a JSON request from a file, whatever label curl or a library gave it, and reads a file in pieces."""

import re
from collections.abc import Iterator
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


def refuse_forms(exchange: Exchange) -> None:
    if exchange.media_type().startswith("multipart/"):
        problem = "a form cannot be read; send the file as the whole body, as with curl --data-binary @FILE"
        raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, problem)


def table_chunks(exchange: Exchange, field: str) -> Iterator[bytes]:
    """The pieces of a table's file, for a thread other than the loop's.

    A text with no line break is refused: `curl -d @FILE` joins all its lines, and might make one valid row.
    """
    LIMITS.check("upload_mib", exchange.declared_bytes() / MIB, f"{field} is too large")
    start = exchange.wait(exchange.peek())
    is_intact = not start or bool(_OPENS_JSON.match(start))
    for chunk in exchange.chunks():
        is_intact = is_intact or bool(_STRIPPED_BY_CURL.search(chunk))
        yield chunk
    if not is_intact:
        remedy = "curl -d removes them, so use --data-binary @FILE. End a lone row with one too"
        raise InputError(f"the file has no line breaks; {remedy}", field)
