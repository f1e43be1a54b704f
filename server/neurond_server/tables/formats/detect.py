"""Tell a file's format from its content, and cut any source into blocks."""

import gzip
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any
from zipfile import ZipFile

from neurond_server.common.errors import ServiceError
from neurond_server.tables import limits
from neurond_server.tables.formats import binary
from neurond_server.tables.formats.archives import read_archive
from neurond_server.tables.formats.delimited import read_delimited
from neurond_server.tables.formats.encodings import NAME_ENCODING, find_encoding
from neurond_server.tables.formats.non_data import without_non_data
from neurond_server.tables.formats.records import JSON_START, read_json
from neurond_server.tables.formats.sheets import WORKBOOK_PART, read_workbook
from neurond_server.tables.raw import Block
from neurond_server.tables.schema import Schema
from neurond_server.tables.source import File, Hints, Source, options_of
from nn_core.errors import InputError, quoted

_FORMATS = "send CSV, Parquet, JSON, JSON Lines, xlsx, xls, .npy or .npz"
_HEAD_BYTES = 1 << 20


def read_blocks(
    source: Source,
    names: Collection[str],
    earlier: Schema | None = None,
    stands_alone: bool = False,
    numbers: Mapping[str, bool] = MappingProxyType({}),
) -> Iterator[Block]:
    """`names` are columns that the caller expects, and `earlier` is the schema of the last training.

    If it `stands_alone`, no other table is paired with it row by row, so a frame's totals can be left out.
    `numbers` is as in `Hints`.
    """
    if callable(source):
        return without_non_data(map(Block, source())) if stands_alone else map(Block, source())
    hints = Hints(names, earlier or Schema(()), options_of(source), numbers)
    return _read_file(source.path if isinstance(source, File) else source, hints, in_archive=False)


def _read_file(path: Path, hints: Hints, in_archive: bool = True) -> Iterator[Block]:
    with path.open("rb") as file:
        magic = file.read(6)
    try:
        yield from _read_format(path, magic, hints, in_archive)
    except (InputError, ServiceError, MemoryError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except UnicodeError:
        raise InputError(f"the file holds text that is not valid in its encoding; {NAME_ENCODING}") from None
    except RecursionError:
        raise InputError("the file's JSON is nested too deeply to be a table") from None
    except BaseException as error:  # each library has its own errors, and a Rust panic is no Exception
        detail = quoted(str(error).replace(str(path), "the file"), 120)
        raise InputError(f"the file is damaged or is not a table: {detail}; {_FORMATS}") from error


def _read_format(path: Path, magic: bytes, hints: Hints, in_archive: bool) -> Iterator[Block]:
    members: list[str] = []
    if magic.startswith(b"PK\x03\x04"):
        with ZipFile(path) as archive:
            members = archive.namelist()
    if WORKBOOK_PART in members or magic.startswith(b"\xd0\xcf\x11\xe0"):
        return without_non_data(read_workbook(path, hints))
    if magic == b"\x93NUMPY":
        return binary.read_npy(path)
    if members and all(name.endswith(".npy") for name in members):
        return binary.read_npz(path)
    if members and (in_archive or {"mimetype", "[Content_Types].xml"} & set(members)):
        raise InputError(f"the file is an archive or a document that cannot be read; {_FORMATS}")
    if members:
        return read_archive(path, lambda part: _read_file(part, hints))
    if magic.startswith(b"PAR1\x15"):
        return without_non_data(binary.read_parquet(path))
    return without_non_data(_read_text(path, magic.startswith(b"\x1f\x8b"), hints))


def _read_text(path: Path, zipped: bool, hints: Hints) -> Iterator[Block]:
    limits.check_bytes(path.stat().st_size)
    with _LimitedGzip(path) if zipped else path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        end = len(head)
        while end > _HEAD_BYTES // 2 and head[end - 1] > 127:  # do not cut a character in two
            end -= 2
        asked = hints.options.encoding
        try:
            encoding, remarks = (asked, ()) if asked else find_encoding(head[:end], hints.earlier.encoding)
        except InputError:
            _refuse_binary(head.decode("latin_1"))  # for a picture, no encoding is the remedy
            raise
        file.seek(0)
        with io.TextIOWrapper(file, "utf_8_sig" if encoding == "utf_8" else encoding) as text:
            start = text.read(_HEAD_BYTES // 16)
            _refuse_binary(start)
            text.seek(0)
            for block in read_json(text, hints) if JSON_START.match(start) else read_delimited(text, hints):
                yield replace(block, remarks=(*remarks, *block.remarks))
                remarks = ()


def _refuse_binary(start: str) -> None:
    if sum(character < "\t" for character in start[:4096]) > 1 + len(start[:4096]) / 50:
        raise InputError(f"the file is neither text nor a known format; {_FORMATS}")


class _LimitedGzip(gzip.GzipFile):
    def read1(self, size: Any = -1) -> bytes:
        limits.check_bytes(self.tell())
        return super().read1(size)
