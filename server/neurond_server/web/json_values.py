"""Reads JSON as callers really write it, with NaN and with integers of any length."""

import json
from codecs import BOM_UTF8
from typing import Any

import msgspec

from nn_core import InputError
from nn_core.data.columns import EXACT

FOR_A_FILE = "for a file, add its Content-Type, such as text/csv or application/jsonl"

_DEEPEST = 24  # a message may nest 100 deep, and takes three levels for each object
_TOO_DEEP = f"lists and objects are nested too deeply; the most is {_DEEPEST} levels"

encode = msgspec.json.encode  # which writes NaN as null


def decode(body: bytes, remedy: str = FOR_A_FILE) -> Any:
    """NaN, which Python writes for a missing value, is read as null."""
    body = body.removeprefix(BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            if b"NaN" not in body and b"Infinity" not in body:
                raise
        value = json.loads(body.decode(), parse_constant=lambda word: None if word == "NaN" else float(word))
        msgspec.json.encode(value)  # refuses half of a surrogate pair, as its decoder would have
        return value
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        problem = f"the body is not valid JSON ({str(error).removeprefix('JSON is malformed: ')[:200]})"
        raise InputError(f"{problem}; {remedy}") from None


def as_sent(value: Any, depth: int = 0) -> Any:
    """A value as a message carries it: numbers as floats, but as text an integer that would be rounded."""
    kind = type(value)
    if kind is int:
        return float(value) if -EXACT <= value <= EXACT else str(value)
    if kind is not list and kind is not dict:
        return value
    if depth == _DEEPEST:
        raise InputError(_TOO_DEEP)
    if kind is list:
        return [as_sent(item, depth + 1) for item in value]
    return {key: as_sent(item, depth + 1) for key, item in value.items()}
