"""JSON Lines, and JSON arrays of rows."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any, TextIO

import msgspec

from neurond.protocol.keys import Keys, fold
from neurond_server.tables import footprint, limits
from neurond_server.tables.formats.delimited import read_line
from neurond_server.tables.raw import Block, flat
from neurond_server.tables.schema import LIST_SPLITS
from neurond_server.tables.source import Hints
from nn_core.data.columns import UNNAMED, Kind
from nn_core.errors import InputError, quoted

# A comment or code fence above the rows is no JSON, but the file should fail as JSON rather than pass as CSV.
JSON_START = re.compile(r'\s*(?:(?://|#|```).*\n){0,9}(\{\s*["}]|\[\s*([\[\]{"\d-]|null|true|false))')

_HEAD_GROWTH, _ARRAY_GROWTH = 5, 7  # bytes in memory for each character: as lines, and as Python objects


def read_json(text: TextIO, hints: Hints) -> Iterator[Block]:
    records = _records(text, hints)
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
            yield Block({name: _column(chunk, name) for name in names})
        else:
            yield Block({UNNAMED: [list(map(flat, row)) if isinstance(row, list) else row for row in chunk]})
        rows, size = rows + len(chunk), min(limits.block_rows(len(names)), 4096)


def _column(records: list[Any], name: str) -> list[Any]:
    cells = list(map(dict.get, records, repeat(name)))
    return cells if {list, dict}.isdisjoint(map(type, cells)) else list(map(flat, cells))


def _records(text: TextIO, hints: Hints) -> Iterator[Any]:
    """Lines are rows if the first is a whole value and others follow. Otherwise the file is one value."""
    head = text.read(limits.LINE_CHARACTERS)
    first, _, rest = head.lstrip().partition("\n")
    if rest.strip() and _is_json(first):
        footprint.note_file(_HEAD_GROWTH * len(head))
        lines = chain(io.StringIO(head + read_line(text)), iter(lambda: read_line(text), ""))
        return (_decode_line(line, number) for number, line in enumerate(lines, 1) if not line.isspace())
    whole = head + text.read(limits.WHOLE_BYTES)
    limits.check_whole(len(whole), "a JSON array", limits.WHOLE_BYTES)
    footprint.note_file(_ARRAY_GROWTH * len(whole))
    return iter(_rows_of(_decode(whole, 1), hints))


def _rows_of(document: Any, hints: Hints) -> Iterable[Any]:
    if isinstance(document, list):
        return document
    # An API's reply wraps its rows, as in {"data": [{...}, {...}]}.
    names = {fold(name.partition(".")[0]) for name in hints.names}
    tables = {key: value for key, value in document.items() if _are_objects(value)}
    if len(tables) == 1 and names.isdisjoint(map(fold, tables)):
        return list(*tables.values())
    if names.isdisjoint(map(fold, document)) and len(found := list(_tables_naming(document, names))) == 1:
        return found[0]
    return _frame_rows(document, hints) or [document]


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _tables_naming(value: Any, names: set[str]) -> Iterator[list[Any]]:
    """The lists of objects, at any depth of a document, that have one of these keys."""
    if isinstance(value, dict):
        for inner in value.values():
            yield from _tables_naming(inner, names)
    elif _are_objects(value) and names.intersection(map(fold, value[0])):
        yield value


def _frame_rows(document: dict[str, Any], hints: Hints) -> list[Any] | None:
    """The rows of a data frame that was saved by columns, by index or "split". None for a single row."""
    parts = list(document.values())
    if document.keys() - {"index"} in ({"columns", "data"}, {"columns", "rows"}):
        rows = document["data" if "data" in document else "rows"]
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in rows]
    if all(isinstance(part, list) for part in parts) and len(set(map(len, parts))) == 1:
        takes_lists = any(
            each.kind is Kind.VECTOR or each.split in LIST_SPLITS for each in hints.earlier.fields
        )
        return (
            None
            if takes_lists
            else [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
        )
    if not parts or not all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return None
    names = set(map(fold, hints.names))
    outer, inner = (bool(names.intersection(map(fold, keys))) for keys in (document, parts[0]))
    numbered = [all(key[:1].isdecimal() for key in keys) for keys in (document, parts[0])]
    if (inner and not outer) or (not outer and numbered == [True, False]):
        return parts
    if outer or numbered[1]:
        return [{name: part[index] for name, part in document.items()} for index in parts[0]]
    return None


def _is_json(line: str) -> bool:
    try:
        _decode(line, 1)
    except InputError:
        return False
    return True


def _decode_line(line: str, number: int) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:  # the slower decoder also reads NaN, and says more of what is wrong
        return _decode(line.strip(), number)


def _decode(text: str, first_line: int) -> Any:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        line, rest = first_line + error.lineno - 1, quoted(text[error.pos :], 20)
        raise InputError(f"line {line} is not valid JSON: {error.msg}, at {rest}") from None
    if "\\ud" in text or "\\uD" in text:
        json.dumps(value, ensure_ascii=False).encode()  # refuses half a surrogate pair
    return value
