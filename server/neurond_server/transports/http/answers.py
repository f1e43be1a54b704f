"""Writes the answer to a prediction, as JSON or CSV."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from neurond.protocol import wire
from neurond.results import Classifications, Predictions
from neurond.results.rows import csv_lines, json_rows
from neurond_server.prediction.replies import Part, Results
from neurond_server.web.json_values import encode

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
            yield separator + encode(rows)[1:-1]
            separator = b","
        for name, count in counts.items():
            count.update(getattr(part, name))
        remarks += part.remarks
        empty_rows += part.empty_rows
    notes: dict[str, Any] = {**counts, "empty_rows": empty_rows, "remarks": remarks}
    notes = {name: note for name, note in notes.items() if note}
    yield b"]," + encode(notes)[1:] + b"\n" if notes else b"]}\n"


class SharedAnswers:
    """Writes what `json_answer` would for each call of a batch, from objects that are made once for all."""

    def __init__(self) -> None:
        self._results: Results | None = None
        self._objects: list[dict[str, Any]] = []

    def json(self, part: Part) -> bytes:
        results = part.results
        if results is not self._results:
            self._results, self._objects = results, list(json_rows(_as_client_has(results)))
        answer = {"version": results.version.number, "rows": self._objects[part.rows], **part.warnings()}
        return encode(answer) + b"\n"


def _as_client_has(results: Results) -> Predictions | Classifications:
    version, outputs = results.version, results.answer.outputs
    if found := results.classification:
        classes = wire.parse_labels(map(wire.label_text, found.classes), wire.label_type(found.classes))
        return Classifications(
            version.number, classes, found.indices, found.probabilities, results.top, {}, {}, 0
        )
    lower, upper = results.bounds or (None, None)
    return Predictions(
        version.number,
        version.output_names,
        outputs,
        lower,
        upper,
        {},
        {},
        0,
        levels=results.levels,
        quantiles=results.quantiles,
    )


def csv_answer(parts: Iterable[Predictions | Classifications]) -> Iterator[bytes]:
    for index, part in enumerate(parts):
        yield csv_lines(part, header=not index).encode()
