"""How much one table may ask of the server."""

from neurond_server.common.limits import LIMITS, MIB
from nn_core.errors import InputError

WHOLE_BYTES = 128 << 20  # of a workbook or a JSON array, which become Python objects all at once
NPZ_BYTES = 4 << 30
SHEET_CELLS = 20_000_000
LINE_CHARACTERS = 16 << 20  # and so of a cell

BLOCK_CELLS = 1_000_000  # how much of a file is in hand at once
CONVERTED_CELLS = 4 * BLOCK_CELLS  # and how many values that may become


def check_columns(count: int) -> None:
    LIMITS.check("columns", count, f"the table has {count:,} columns, so send wide data as one vector column")


def check_bytes(size: int) -> None:
    LIMITS.check("upload_mib", size / MIB, "the table is too large after decompression, so split it")


def check_sent(cells: int) -> None:
    """A null stands for a whole vector of missing values, so a small message can ask for much."""
    LIMITS.check("message_mib", cells / MIB, "a message has too many values, so send fewer rows in it")


def check_whole(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{what} is read whole, so its limit is {limit >> 20:,} MiB after decompression; "
            "use CSV, JSON Lines or Parquet"
        )


def block_rows(width: int) -> int:
    return min(max(BLOCK_CELLS // max(width, 1), 256), 16_384)
