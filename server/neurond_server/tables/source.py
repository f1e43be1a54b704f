"""Where a table comes from, and what the caller knows about how it is written."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from neurond_server.tables.raw import Batch
from neurond_server.tables.schema import Notation, Schema


@dataclass(frozen=True)
class ReadOptions:
    """The user's answers to what a file cannot show. Whatever is left empty is worked out."""

    sheet: str = ""
    encoding: str = ""
    date_order: Notation | None = None
    decimal_mark: Notation | None = None


@dataclass(frozen=True)
class File:
    path: Path
    options: ReadOptions


# A file, or a function that gives the same batches each time it is called.
Source: TypeAlias = Path | File | Callable[[], Iterable[Batch]]


def options_of(source: Source) -> ReadOptions:
    return source.options if isinstance(source, File) else ReadOptions()


@dataclass(frozen=True)
class Hints:
    """What helps a format's reader to find the table in a file."""

    names: Collection[str]  # that its columns are likely to have
    earlier: Schema  # of the training table, if there was one
    options: ReadOptions
    # Columns whose plain numbers may come parsed, and whether each may have a decimal point.
    # Whoever reads the blocks keeps this up to date, as it learns how the file is written.
    numbers: Mapping[str, bool]
