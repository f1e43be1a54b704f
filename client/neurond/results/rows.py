"""Answers as the rows that the CLI prints and that HTTP returns, in JSON or CSV."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from types import NoneType
from typing import Any

from neurond.protocol.labels import label_text
from neurond.protocol.spreadsheets import escape_formula
from neurond.results.predictions import Classifications, Predictions
from neurond.results.reasons import Explanation, reason_columns, reasons_object
from neurond.results.tabular import Columns, with_kept_columns

_needs_quotes = re.compile(r'[",\r\n]').search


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
    objects = map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
    return map(_with_reasons, objects, part.explanations) if part.explanations else objects


def json_lines(part: Predictions | Classifications) -> str:
    """A line for each of `json_rows`. Unless they have reasons, they are encoded a column at a time."""
    if part.explanations:
        return "".join(json.dumps(row) + "\n" for row in json_rows(part))
    columns = answer_columns(part)
    line = "{" + ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in columns) + "}\n"
    texts = [_texts(cells, _json_cells) for cells in columns.values()]
    return "".join(map(line.__mod__, zip(*texts, strict=True)))


def csv_lines(part: Predictions | Classifications, *, header: bool) -> str:
    columns = answer_columns(part)
    lines = [",".join(map(_csv_cell, columns))] if header else []
    lines += map(",".join, zip(*(_texts(cells, _csv_cells) for cells in columns.values()), strict=True))
    return "\n".join([*(line or '""' for line in lines), ""])  # an empty line would be no row


def _with_reasons(answer: dict[str, Any], row: Sequence[Explanation]) -> dict[str, Any]:
    """A row's JSON object, with its reasons. A key of the answer that they need gets `_` after it."""
    added, joined = reasons_object(row), dict[str, Any]()
    for name, value in answer.items():
        while name in added or name in joined:
            name += "_"
        joined[name] = value
    return joined | added


def _texts(cells: list[Any], spell: Callable[[list[Any]], list[str]]) -> list[str]:
    """What `spell` gives. msgspec writes most floats just as Python does, and ten times as fast."""
    if not (cells and set(map(type, cells)) <= {float, NoneType}):
        return spell(cells)
    import msgspec
    import numpy as np

    texts, sizes = msgspec.json.encode(cells).decode()[1:-1].split(","), np.abs(np.array(cells, float))
    others = np.flatnonzero(~((sizes >= 1e-4) & (sizes < 1e16))).tolist()  # gaps, and those with an exponent
    for index, text in zip(others, spell([cells[index] for index in others]), strict=True):
        texts[index] = text
    return texts


def _json_cells(cells: list[Any]) -> list[str]:
    return json.dumps(cells, separators=("\n", ""))[1:-1].splitlines()  # a cell's own line breaks are escaped


def _csv_cells(cells: list[Any]) -> list[str]:
    if set(map(type, cells)) - {NoneType} not in ({str}, {int}, {bool}):  # in a set, True would pass for 1.0
        return list(map(_csv_cell, cells))
    return list(map({cell: _csv_cell(cell) for cell in set(cells)}.__getitem__, cells))


def _csv_cell(cell: object) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else label_text(cell)
    text = escape_formula(cell)
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text
