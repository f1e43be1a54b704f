"""Cells that hold a list or an object, either as a JSON value or as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from neurond_server.tables.parsing.parser import REFUSALS

_LONGEST_LITERAL = 10_000  # characters that Python's own parser is given
_POSTGRES_ITEM = re.compile(r'"((?:[^"\\]|\\.)*)"|([^,"{}]+)')
_SPARK_KEYS = {"type", "size", "indices", "values"}
_LONGEST_SPARSE = 1 << 20


def structure(cell: Any) -> list[Any] | dict[str, Any] | None:
    """The list or object in a cell, as JSON, Python, NumPy or PostgreSQL prints it; otherwise None."""
    if isinstance(cell, str):
        text = cell.strip()
        cell = _decode(text) if text[:1] + text[-1:] in ("[]", "{}") else None
    if isinstance(cell, dict) and cell.keys() == _SPARK_KEYS:
        with suppress(*REFUSALS, IndexError):
            return _spark_vector(cell)
    if isinstance(cell, list) and cell and all(_is_map_entry(item) for item in cell):
        return dict(cell)
    return cell if isinstance(cell, list | dict) else None


def _decode(text: str) -> object:
    with suppress(*REFUSALS):
        return json.loads(text)
    inside = text[1:-1]
    with suppress(ValueError):  # Python prints nan, and NumPy prints no commas
        return [float(item) for item in inside.split("," if "," in text else None)]
    if "'" in text and len(text) <= _LONGEST_LITERAL:
        with suppress(*REFUSALS, SyntaxError, MemoryError):
            value = ast.literal_eval(re.sub(r"'\s+'", "','", text))
            return json.loads(json.dumps(sorted(value) if isinstance(value, set) else value))
    if text[0] == "{" and not _POSTGRES_ITEM.sub("", inside).strip(",") and not re.search(r": |\w{8}-", text):
        return [quoted or bare for quoted, bare in _POSTGRES_ITEM.findall(inside) if bare != "NULL"]
    return None


def _is_map_entry(item: object) -> bool:
    """Arrow gives a map as a list of pairs."""
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)


def _spark_vector(cell: dict[str, Any]) -> list[Any]:
    if cell["type"]:  # 1 is dense and 0 is sparse
        return list(cell["values"])
    if cell["size"] > _LONGEST_SPARSE:
        raise ValueError
    dense = [0.0] * int(cell["size"])
    for index, value in zip(cell["indices"], cell["values"], strict=True):
        dense[int(index)] = value
    return dense
