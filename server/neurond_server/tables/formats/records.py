"""JSON Lines, and JSON arrays of rows."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from neurond.protocol.keys import Keys
from neurond_server.tables import footprint, limits
from neurond_server.tables.formats.delimited import read_line
from neurond_server.tables.raw import Block, flat
from nn_core.data.columns import UNNAMED
from nn_core.errors import InputError, quoted

# A comment or code fence above objects is no JSON, but the file should fail as JSON rather than pass as CSV.
JSON_START = re.compile(r'\s*((?:(?://|#|```).*\n){0,9}\{\s*["}]|\[\s*([\[\]{"\d-]|null|true|false))')

_HEAD_GROWTH, _ARRAY_GROWTH = 5, 7  # bytes in memory for each character: as lines, and as Python objects


def read_json(text: TextIO) -> Iterator[Block]:
    records = _records(text)
    names: dict[str, None] = {}
    keys, rows, size = Keys(), 0, 1024
    while chunk := list(islice(records, size)):
        objects = bool(names) or (rows == 0 and isinstance(chunk[0], dict))
        for row, record in enumerate(chunk, rows + 1):
            if isinstance(record, dict) != objects:
                raise InputError(
                    f"row {row}: {quoted(record)} is unlike the first row; make every row an object"
                )
        if objects:
            chunk = list(keys.respell(chunk))
            names.update(dict.fromkeys(chain.from_iterable(chunk)))
            limits.check_columns(len(names))
            yield Block({name: [flat(record.get(name)) for record in chunk] for name in names})
        else:
            yield Block({UNNAMED: [list(map(flat, row)) if isinstance(row, list) else row for row in chunk]})
        rows, size = rows + len(chunk), min(limits.block_rows(len(names)), 4096)


def _records(text: TextIO) -> Iterator[Any]:
    """Lines are rows if the first is a whole value and others follow. Otherwise the file is one value."""
    head = text.read(limits.LINE_CHARACTERS)
    first, _, rest = head.lstrip().partition("\n")
    if rest.strip() and _is_json(first):
        footprint.note_file(_HEAD_GROWTH * len(head))
        lines = chain(io.StringIO(head + read_line(text)), iter(lambda: read_line(text), ""))
        return (_decode(line.strip(), number) for number, line in enumerate(lines, 1) if line.strip())
    whole = head + text.read(limits.WHOLE_BYTES)
    limits.check_whole(len(whole), "a JSON array", limits.WHOLE_BYTES)
    footprint.note_file(_ARRAY_GROWTH * len(whole))
    return iter(_rows_of(_decode(whole, 1)))


def _rows_of(document: Any) -> Iterable[Any]:
    if isinstance(document, list):
        return document
    # An API's reply wraps its rows, as in {"data": [{...}, {...}]}.
    tables = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return tables[0] if len(tables) == 1 else [document]


def _is_json(line: str) -> bool:
    try:
        _decode(line, 1)
    except InputError:
        return False
    return True


def _decode(text: str, first_line: int) -> Any:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        line, rest = first_line + error.lineno - 1, quoted(text[error.pos :], 20)
        raise InputError(f"line {line} is not valid JSON: {error.msg}, at {rest}") from None
    if "\\ud" in text or "\\uD" in text:
        json.dumps(value, ensure_ascii=False).encode()  # refuses half a surrogate pair
    return value
