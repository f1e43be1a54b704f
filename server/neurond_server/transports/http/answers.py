"""Writes the answer to a prediction, as JSON or CSV."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from neurond.results import Classifications, Predictions
from neurond.results.rows import json_rows, write_csv

CSV = "text/csv"

_COUNTS = ("unknown", "out_of_range", "missing")


def json_answer(parts: Iterable[Predictions | Classifications]) -> Iterator[bytes]:
    """One object, a piece at a time. There is at least one part. Counts and remarks are left out if empty."""
    counts, remarks, empty_rows = {name: Counter[str]() for name in _COUNTS}, list[str](), 0
    separator = b""
    for index, part in enumerate(parts):
        if not index:
            yield b'{"version":%d,"rows":[' % part.version
        if rows := list(json_rows(part)):
            yield separator + msgspec.json.encode(rows)[1:-1]
            separator = b","
        for name, count in counts.items():
            count.update(getattr(part, name))
        remarks += part.remarks
        empty_rows += part.empty_rows
    notes: dict[str, Any] = {**counts, "empty_rows": empty_rows, "remarks": remarks}
    notes = {name: note for name, note in notes.items() if note}
    yield b"]," + msgspec.json.encode(notes)[1:] + b"\n" if notes else b"]}\n"


def csv_answer(parts: Iterable[Predictions | Classifications]) -> Iterator[bytes]:
    for index, part in enumerate(parts):
        write_csv(text := io.StringIO(), part, header=not index)
        yield text.getvalue().encode()
