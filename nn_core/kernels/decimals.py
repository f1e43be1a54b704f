"""Reads the plain numbers in lines of delimited text, several times as fast as a general parser."""

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import entry_point

TEXT, INTEGER, DECIMAL = range(3)  # what a column's cells are expected to be

# Such a count of digits and its power of ten are both exact, so their quotient is rightly rounded.
_MOST_DIGITS = 15
_POWERS = (10 ** np.arange(_MOST_DIGITS + 1)).astype(float)
_NEWLINE, _QUOTE, _MINUS, _POINT, _ZERO, _NINE = b'\n"-.09'

_Bytes = NDArray[np.uint8]


@entry_point
def take_numbers(
    lines: _Bytes, separator: int, sorts: _Bytes, numbers: NDArray[np.float64], rest: _Bytes
) -> tuple[int, int]:
    """Part `lines`, which end in a newline, into `numbers` (columns, rows) and the `rest`.

    An empty number is NaN. The rest has a line for each row, with a separator after each TEXT cell.
    A column that holds anything unexpected becomes TEXT in `sorts`, and the results are then void.
    Returns how many rows and bytes were written; none if a row has the wrong number of cells.
    """
    place = row = size = 0
    while place < len(lines):
        if row == numbers.shape[1]:
            return 0, 0
        for column in range(len(sorts)):
            if sorts[column] != TEXT:
                negative = lines[place] == _MINUS
                end = start = place + negative
                value, point = 0, -1
                while True:
                    if _ZERO <= lines[end] <= _NINE:
                        value = 10 * value + (lines[end] - _ZERO)
                    elif lines[end] == _POINT and point < 0 and sorts[column] == DECIMAL:
                        point = end
                    else:
                        break
                    end += 1
                ends_here = lines[end] == separator or lines[end] == _NEWLINE
                if ends_here and 0 < end - start - (point >= 0) <= _MOST_DIGITS:
                    magnitude = value / _POWERS[end - point - 1 if point >= 0 else 0]
                    numbers[column, row], place = magnitude * (1 - 2 * negative), end
                elif ends_here and end == place:
                    numbers[column, row] = np.nan
                else:
                    sorts[column] = TEXT
            if sorts[column] == TEXT:
                quoted = False
                while quoted or not (lines[place] == separator or lines[place] == _NEWLINE):
                    quoted ^= lines[place] == _QUOTE
                    rest[size], size, place = lines[place], size + 1, place + 1
                    if place == len(lines):
                        return 0, 0
                rest[size], size = separator, size + 1
            if (lines[place] == _NEWLINE) != (column == len(sorts) - 1):
                return 0, 0
            place += 1
        rest[size], size, row = _NEWLINE, size + 1, row + 1
    return row, size
