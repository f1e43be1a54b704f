"""Prints results and messages, so that users' text cannot control a terminal."""

import dataclasses
import json
import sys
from datetime import datetime
from typing import Any

from neurond.results.text import printable


def say(*lines: str) -> None:
    """Print messages to stderr."""
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    """Print results to stdout."""
    for line in lines:
        print(printable(line))


def show_json(value: object) -> None:
    print(json.dumps(value, default=_jsonable))


def _jsonable(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else fields(value)


def fields(result: Any) -> dict[str, Any]:
    """A result as plain data, without the diagnostics, which only reports use."""
    return dataclasses.asdict(
        result, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "diagnostics"}
    )
