"""Times of day, as microseconds since midnight."""

import re
from typing import Any

import numpy as np
from msgspec.structs import replace

from neurond_server.tables.parsing.cells import is_missing
from neurond_server.tables.parsing.numbers import NumberParser
from neurond_server.tables.parsing.parser import Parser
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Column

NO_MOMENT = -(2**63)  # NaT, as NumPy stores it
# 18:30, 18h30, 18.30.00, 6:30 p.m. or 6 PM
CLOCK = (
    r"(\d\d?)(?:(?:[:h]|\.(?=\d\d\.))(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.? ?m))"
    r" ?(?:([ap])(?:\. ?)?m\.?)?"
)
_TIME = re.compile(CLOCK, re.IGNORECASE)


class TimeParser(Parser):
    """A field with the unit "s" also takes durations, which `nn_core` does not tell from times of day."""

    dtype = "m8[us]"
    arrays = "m"
    complaint = "is not a time of day; write it like 18:30:00"

    def __call__(self, cell: Any, field: Field, notation: Notation | None) -> int:
        try:
            return time(cell)
        except ValueError:
            if not (field.unit and isinstance(cell, str)):
                raise
            return round(1e6 * NumberParser()(cell, replace(field, scale=1), Notation.POINT))

    def in_bulk(self, cells: Cells, field: Field, notation: Notation | None, first_row: int) -> Column | None:
        typed = isinstance(cells, np.ndarray) and cells.dtype.kind == "m"
        return np.asarray(cells, self.dtype) if typed else None


def time(cell: Any) -> int:
    if is_missing(cell):
        return NO_MOMENT
    if not (clock := _TIME.fullmatch(str(cell).strip())):
        raise ValueError
    hour, minute, second = int(clock[1]), int(clock[2] or 0), float((clock[3] or "0").replace(",", "."))
    if hour > (12 if clock[4] else 23) or minute > 59 or second >= 61:
        raise ValueError
    if clock[4]:
        hour = hour % 12 + 12 * (clock[4].lower() == "p")
    return round(((hour * 60 + minute) * 60 + second) * 1e6)
