"""True and false, as words or as 1 and 0."""

import math
from typing import Any

import numpy as np

from neurond_server.tables.parsing.cells import is_missing
from neurond_server.tables.parsing.parser import Parser
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column

BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BOOLEANS: dict[object, float] = {1: 1.0, 0: 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
_BOOLEANS |= {spelling: value for word, value in BOOLEAN_WORDS.items() for spelling in (word, word[0])}


class BooleanParser(Parser):
    arrays = "b"
    complaint = "is not true or false; correct it or leave the cell empty"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> float:
        value = _BOOLEANS.get(cell.strip().lower() if isinstance(cell, str) else cell)
        if value is None and not is_missing(cell):
            raise ValueError
        return math.nan if value is None else value

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        return cells.astype(np.uint8) if isinstance(cells, np.ndarray) and cells.dtype.kind == "b" else None
