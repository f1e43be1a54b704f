"""Categories: any text, number or code, kept as a label."""

import json
import re
import unicodedata
from typing import Any

from neurond_server.tables.parsing.parser import Parser
from neurond_server.tables.raw import EXACT
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Categories, Column, Label


class CategoryParser(Parser):
    complaint = "is too large for a JSON number to keep its digits; send it as a string"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> Label | None:
        return category(cell, numeric=field.notation is not None)

    def column(self, values: list[Any]) -> Column:
        return Categories.of(values)


def category(cell: object, numeric: bool = False) -> Label | None:
    """Tidy a level. Among `numeric` levels, 3,5 is the twin of 3.5."""
    if isinstance(cell, str):
        text = cell.strip()
        if numeric and re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text):
            return text.replace(",", ".")
        return (text if text.isascii() else unicodedata.normalize("NFC", text)) or None
    if isinstance(cell, float) and abs(cell) >= EXACT:
        raise ValueError
    if cell is None or isinstance(cell, int | float):
        return cell if cell == cell else None
    return json.dumps(cell)
