"""Answers as the rows that the CLI prints and that HTTP returns, in JSON or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from neurond.protocol.labels import label_text
from neurond.protocol.spreadsheets import escape_formula, is_formula
from neurond.results.predictions import Classifications, Predictions
from neurond.results.reasons import Explanation, reason_columns, reasons_object
from neurond.results.tabular import Columns, with_kept_columns


def answer_columns(part: Predictions | Classifications) -> Columns:
    """The kept columns, the answers and the reasons. Of a class, the label and its probability."""
    if isinstance(part, Predictions):
        return part.to_dict()
    import numpy as np

    found, labels = Columns(), [*part.classes, None]
    for rank, indices in enumerate([part.indices, *part.runner_up_indices()], 1):
        picked, scores = indices.tolist(), part.probabilities[np.arange(len(indices)), indices].tolist()
        suffix = f"_{rank}" if rank > 1 else ""
        found["label" + suffix] = [labels[index] for index in picked]
        if -1 in picked:
            scores = [None if index < 0 else score for index, score in zip(picked, scores, strict=True)]
        found["probability" + suffix] = scores
    if not (part.kept or part.explanations):
        return found
    return with_kept_columns(part.kept, slice(None), [*found.items(), *reason_columns(part.explanations)])


def columns_without_reasons(part: Predictions | Classifications) -> Columns:
    return answer_columns(replace(part, explanations=[]) if part.explanations else part)


def json_rows(part: Predictions | Classifications) -> Iterator[dict[str, Any]]:
    columns = columns_without_reasons(part)
    objects = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return map(_with_reasons, objects, part.explanations) if part.explanations else objects


def json_lines(part: Predictions | Classifications) -> str:
    """A line for each of `json_rows`. Unless they have reasons, they are encoded a column at a time."""
    if part.explanations:
        return "".join(json.dumps(row) + "\n" for row in json_rows(part))
    columns = answer_columns(part)
    line = "{" + ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in columns) + "}\n"
    # Within a cell, a line break is escaped.
    texts = (json.dumps(cells, separators=("\n", ""))[1:-1].splitlines() for cells in columns.values())
    return "".join(map(line.__mod__, zip(*texts, strict=True)))


def csv_lines(part: Predictions | Classifications, *, header: bool) -> str:
    columns, writer = answer_columns(part), csv.writer(text := io.StringIO(), lineterminator="\n")
    if header:
        writer.writerow(map(escape_formula, columns))
    writer.writerows(zip(*map(_escape_formulas, columns.values()), strict=True))
    return text.getvalue()


def _with_reasons(answer: dict[str, Any], row: Sequence[Explanation]) -> dict[str, Any]:
    """A row's JSON object, with its reasons. A key of the answer that they need gets `_` after it."""
    added, joined = reasons_object(row), dict[str, Any]()
    for name, value in answer.items():
        while name in added or name in joined:
            name += "_"
        joined[name] = value
    return joined | added


def _escape_formulas(cells: Sequence[Any]) -> Iterable[Any]:
    if cells and isinstance(cells[0], float):
        return cells
    distinct = set(cells)
    if set(map(type, distinct)) == {str} and not any(map(is_formula, distinct)):
        return cells
    changed = {each: escape_formula(label_text(each)) for each in distinct if isinstance(each, str | bool)}
    return map(changed.get, cells, cells)
