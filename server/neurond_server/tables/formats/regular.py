"""The quick ways to split a chunk of delimited text whose rows are all alike."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from neurond_server.tables.raw import Cells
from nn_core.kernels.decimals import DECIMAL, INTEGER, TEXT, take_numbers


def split_texts(data: bytes, separator: str, width: int) -> list[Cells] | None:
    """The columns as text. None unless every row has this width, and every quote is in its place."""
    if b'"' in data and not _well_quoted(data, separator):
        return None
    positions = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=positions, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [column.chunk(0) for column in table.combine_chunks().columns]


def split_numbers(data: bytes, separator: str, width: int, points: Mapping[int, bool]) -> list[Cells] | None:
    """Like `split_texts`, but a column in `points` comes as numbers if it holds only plain ones.

    `points` says whether each may have a decimal point. None if a row has no number, and so may be blank.
    """
    lines = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    sorts = np.full(width, TEXT, np.uint8)
    sorts[list(points)] = [DECIMAL if point else INTEGER for point in points.values()]
    most_rows = min(int(np.count_nonzero(lines == ord("\n"))), len(lines) // width)
    numbers, rest = np.empty((width, most_rows)), np.empty(len(lines) + most_rows + 1, np.uint8)
    rows, size = take_numbers(lines, ord(separator), sorts, numbers, rest)
    numeric = np.flatnonzero(sorts != TEXT)
    if rows and 0 < len(numeric) < len(points):  # some held text after all
        rows, size = take_numbers(lines, ord(separator), sorts, numbers, rest)
    if not (len(numeric) and rows):
        return None
    gaps = np.flatnonzero(np.isnan(numbers[numeric[0], :rows]))
    if np.isnan(numbers[np.ix_(numeric, gaps)]).all(axis=0).any():
        return None
    count = width - len(numeric)
    if (texts := split_texts(rest[:size].tobytes(), separator, count + 1) if count else []) is None:
        return None
    left = iter(texts)
    return [next(left) if sort == TEXT else numbers[index, :rows] for index, sort in enumerate(sorts)]


def _well_quoted(data: bytes, separator: str) -> bool:
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\n{mark}]*)'
    return bool(pc.match_substring_regex(pa.scalar(data), rf"^{cell}(?:[\n{mark}]{cell})*$").as_py())
