"""How much one table may ask of the server."""

from nn_core.errors import InputError

COLUMNS = 20_000
BYTES = 16 << 30  # after decompression
WHOLE_BYTES = 128 << 20  # of a workbook or a JSON array, which become Python objects all at once
NPZ_BYTES = 4 << 30
SHEET_CELLS = 20_000_000
LINE_CHARACTERS = 16 << 20  # and so of a cell

BLOCK_CELLS = 1_000_000  # how much of a file is in hand at once


def check_columns(count: int) -> None:
    if count > COLUMNS:
        raise InputError(
            f"The table has {count:,} columns and the limit is {COLUMNS:,}. "
            "Send wide numeric data as one vector column."
        )


def check_bytes(size: int) -> None:
    if size > BYTES:
        raise InputError(f"The table is over the limit of {BYTES >> 30} GiB after decompression. Split it.")


def check_whole(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{what} is read whole, so its limit is {limit >> 20:,} MiB after decompression. "
            "Use CSV, JSON Lines or Parquet."
        )


def block_rows(width: int) -> int:
    return min(max(BLOCK_CELLS // max(width, 1), 256), 16_384)
