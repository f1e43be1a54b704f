"""One table that is in several files, or in a file that needs options to be read."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from neurond.errors import invalid
from neurond.protocol.parts import is_table_part


class Files:
    """Files and folders that hold one table, with options for reading them.

    `sheet` names a workbook's sheet and `encoding` a text file's, such as "gbk". `date_order` is "dmy", "mdy"
    or "ymd", and `decimal_mark` is "." or ",". One open file may stand in place of the paths.
    """

    def __init__(
        self,
        *paths: str | os.PathLike[str] | IO[Any],
        sheet: str | None = None,
        encoding: str | None = None,
        date_order: str | None = None,
        decimal_mark: str | None = None,
    ) -> None:
        self.paths = paths
        given = {"sheet": sheet, "encoding": encoding, "date_order": date_order, "decimal_mark": decimal_mark}
        self.options = {name: value for name, value in given.items() if value}


def members(paths: list[Path], field: str) -> list[tuple[str, Path]]:
    """Each file with its name in the archive. A folder's files keep their subfolders' names."""
    found = []
    for path in paths:
        if not path.is_dir():
            found.append((path.name.lstrip("._~") or "file", path))
            continue
        inside = ((each.relative_to(path).as_posix(), each) for each in sorted(path.rglob("*")))
        if not (parts := [(name, each) for name, each in inside if is_table_part(name) and each.is_file()]):
            raise invalid(field, f"the folder {os.fspath(path)!r} has no files")
        found += parts
    if len({name for name, _ in found}) < len(found):
        return [(f"{number}/{name}", path) for number, (name, path) in enumerate(found, 1)]
    return found


def archived(files: list[tuple[str, Path]], chunk_bytes: int) -> Iterator[bytes]:
    """A zip archive of the files. The same files give the same bytes, so the server stores them once."""
    with TemporaryFile() as packed:
        with ZipFile(packed, "w") as archive:
            for name, path in files:
                with path.open("rb") as file, archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
        packed.seek(0)
        yield from iter(lambda: packed.read(chunk_bytes), b"")
