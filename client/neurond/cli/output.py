"""Printing. Lines for people have their control characters escaped. CSV keeps them, and defuses formulas."""

import dataclasses
import json
import re
import sys
from datetime import datetime
from typing import Any

from neurond.results.text import printable

_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![\d.]*(e[+-]?\d+)?$)")


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_json(value: object) -> None:
    print(json.dumps(value, default=_jsonable))


def _jsonable(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else fields(value)


def fields(result: Any) -> dict[str, Any]:
    """A result as plain data, without the samples that only a report has a use for."""
    return dataclasses.asdict(
        result, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "diagnostics"}
    )
