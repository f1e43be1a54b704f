"""Tell a file's format from its content, and cut any source into blocks."""

import gzip
import io
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from neurond_server.common.errors import ServiceError
from neurond_server.tables import limits
from neurond_server.tables.formats import binary
from neurond_server.tables.formats.delimited import read_delimited
from neurond_server.tables.formats.records import JSON_START, read_json
from neurond_server.tables.raw import Batch, Block
from nn_core.errors import InputError, quoted

# A file, or a function that gives the same batches each time it is called.
Source: TypeAlias = Path | Callable[[], Iterable[Batch]]

_FORMATS = "send CSV, Parquet, JSON, JSON Lines, xlsx, .npy or .npz"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_HEAD_BYTES = 1 << 20


def read_blocks(source: Source, known: Collection[str]) -> Iterator[Block]:
    """`known` holds column names that the caller expects, which help to find a header."""
    if not isinstance(source, Path):
        yield from map(Block, source())
        return
    with source.open("rb") as file:
        magic = file.read(6)
    try:
        yield from _read_file(source, magic, known)
    except (InputError, ServiceError, MemoryError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except UnicodeError:
        raise InputError("the file holds text that is not valid in its encoding; save it as UTF-8") from None
    except RecursionError:
        raise InputError("the file's JSON is nested too deeply to be a table") from None
    except BaseException as error:  # each library has its own errors, and a Rust panic is no Exception
        detail = quoted(str(error).replace(str(source), "the file"), 120)
        raise InputError(f"the file is damaged or is not a table: {detail}; {_FORMATS}") from error


def _read_file(path: Path, magic: bytes, known: Collection[str]) -> Iterator[Block]:
    if magic.startswith(b"PAR1\x15"):
        return binary.read_parquet(path)
    if magic == b"\x93NUMPY":
        return binary.read_npy(path)
    if magic.startswith(b"PK\x03\x04"):
        return binary.read_zip(path, known)
    return _read_text(path, magic.startswith(b"\x1f\x8b"), known)


def _read_text(path: Path, zipped: bool, known: Collection[str]) -> Iterator[Block]:
    limits.check_bytes(path.stat().st_size)
    with _LimitedGzip(path) if zipped else path.open("rb") as file:
        encoding, start = _sniff(file.read(_HEAD_BYTES))
        file.seek(0)
        with io.TextIOWrapper(file, encoding) as text:
            yield from read_json(text) if JSON_START.match(start) else read_delimited(text, known)


def _sniff(head: bytes) -> tuple[str, str]:
    """Return the encoding of a file that starts with `head`, and its first text."""
    from charset_normalizer import from_bytes

    end = len(head)
    while end > _HEAD_BYTES // 2 and head[end - 1] > 127:  # do not cut a character in two
        end -= 2
    # Tables are not prose, so how messy one looks says nothing. Nearly any bytes pass for cp1252.
    matches = from_bytes(head[:end], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    start = str(best)[:4096]
    if best is None or sum(character < "\t" for character in start) > 1 + len(start) / 50:
        raise InputError(
            f"the file is neither text (UTF-8, UTF-16, Windows-1252) nor a known format; {_FORMATS}"
        )
    return "utf_8_sig" if best.encoding == "utf_8" else best.encoding, start


class _LimitedGzip(gzip.GzipFile):
    def read1(self, size: Any = -1) -> bytes:
        limits.check_bytes(self.tell())
        return super().read1(size)
