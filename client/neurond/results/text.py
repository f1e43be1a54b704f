"""Values as text for people to read, in a terminal, a notebook or a report."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

from neurond.protocol.labels import label_text

METRICS = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
STOPS = {
    "epochs": "it reached its cap on epochs",
    "max_rows": "it reached its cap on rows",
    "time_limit": "its time was up",
    "target_error": "it reached the target error",
    "streak": "it reached the streak",
    "no_improvement": "validation had stopped improving",
    "trials": "it reached its cap on trials",
    "cancelled": "it was cancelled",
}

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WIDEST = 60


def printable(text: str) -> str:
    """The text with its control characters written as escapes."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lines of aligned columns, with numbers to the right."""
    rows = list(rows)
    columns = []
    for index, name in enumerate(header):
        numeric = all(type(row[index]) in (int, float, type(None)) for row in rows)
        texts = [cell(name), *(cell(row[index]) for row in rows)]
        width = max(map(_width, texts))
        gaps = [" " * (width - _width(text)) for text in texts]
        columns.append([gap + text if numeric else text + gap for text, gap in zip(texts, gaps, strict=True)])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def cell(value: object) -> str:
    """A value as short text for a table."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:#.4g}".rstrip(".")
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M")
    text = printable(label_text(value))
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_whole_column(lines: list[str], heading: str, texts: list[str]) -> list[str]:
    """Add a last column to a table, whose own columns cut long texts short."""
    width = max(map(len, lines))
    return [f"{line:{width}}  {text}".rstrip() for line, text in zip(lines, [heading, *texts], strict=True)]
