"""Several files of one table, which travel as a zip archive."""

import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryFile
from urllib.parse import unquote
from zipfile import ZipFile, ZipInfo

from neurond.protocol.parts import is_table_part
from neurond_server.tables import limits, raw
from neurond_server.tables.raw import Block, Cells
from neurond_server.tables.remarks import Remark
from neurond_server.tables.schema import match
from nn_core.errors import InputError, listed, quoted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_archive(path: Path, read_file: Callable[[Path], Iterator[Block]]) -> Iterator[Block]:
    """The rows of each file in turn. All must have the columns of the first, in any order."""
    with ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not each.is_dir() and is_table_part(each.filename)]
        limits.check_bytes(sum(each.file_size for each in members))
        names: list[str] = []
        for member in (each for each in members if each.file_size):
            try:
                for block in _read_part(archive, member, read_file):
                    columns = {**_partitions(member.filename, raw.count_rows(block.columns)), **block.columns}
                    names = names or list(columns)
                    pairs = match(names, columns)
                    # JSON rows may lack a key, so only a header has to agree.
                    if block.laid_out and (odd := {*names, *columns} - {*pairs, *pairs.values()}):
                        raise InputError(
                            f"its columns differ from those of the first file in {listed(sorted(odd))}"
                        )
                    spellings = {given: name for name, given in pairs.items()}
                    yield replace(
                        block,
                        columns={spellings.get(name, name): cells for name, cells in columns.items()},
                        remarks=tuple(
                            Remark(topic, f"{detail} in {quoted(member.filename)}")
                            for topic, detail in block.remarks
                        ),
                    )
            except InputError as error:
                raise InputError(f"in {quoted(member.filename)}, {error.problem}", error.field) from None


def _read_part(
    archive: ZipFile, member: ZipInfo, read_file: Callable[[Path], Iterator[Block]]
) -> Iterator[Block]:
    """On Linux the unpacked file has no name, so a job that is killed leaves no rows behind."""
    is_linux = sys.platform == "linux"
    with (TemporaryFile if is_linux else NamedTemporaryFile)(prefix="neurond-") as unpacked:
        with archive.open(member) as packed:
            shutil.copyfileobj(packed, unpacked)
        unpacked.flush()
        yield from read_file(Path(f"/proc/self/fd/{unpacked.fileno()}" if is_linux else unpacked.name))


def _partitions(name: str, rows: int) -> dict[str, Cells]:
    """The columns that a partitioned export keeps in its folders' names, as in year=2024/part-0.parquet."""
    pairs = (folder.split("=", 1) for folder in PurePosixPath(name).parent.parts if "=" in folder)
    return {
        unquote(key): [None if value == _NULL_PARTITION else unquote(value)] * rows for key, value in pairs
    }
