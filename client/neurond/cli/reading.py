"""The arguments that name tables, and the options for reading them."""

import inspect
import sys
from collections.abc import Callable
from typing import IO, Annotated, Any

from typer import Argument, BadParameter, Option

import neurond
from neurond.cli.shared import set_parameters

_FILES = "CSV, Parquet, JSON, Excel or NumPy files; a folder; or - for stdin."
File = Annotated[list[str], Argument(metavar="FILE", help=_FILES)]
FileOrLog = Annotated[list[str] | None, Argument(metavar="FILE", help=f"{_FILES} Not needed with --logged.")]
Logged = Annotated[bool, Option("--logged", help="Score on the logged rows that have outcomes.")]
TARGETS_HELP = "A second file that holds the targets, row for row."
Targets = Annotated[str | None, Option(metavar="FILE", help=TARGETS_HELP)]

_READING = "Reading files"
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The workbook's sheet to read.", rich_help_panel=_READING)
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="A text file's encoding, such as gbk or cp1251.", rich_help_panel=_READING),
]
DateOrder = Annotated[
    str | None,
    Option(metavar="ORDER", help="How to read 01/02/03: dmy, mdy or ymd.", rich_help_panel=_READING),
]
DecimalMark = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark: . or ,", rich_help_panel=_READING)
]
READ_OPTIONS = {"sheet": Sheet, "encoding": Encoding, "date_order": DateOrder, "decimal_mark": DecimalMark}


def file_in(file: str) -> str | IO[bytes]:
    # Unbuffered, since a thread that is still reading a buffered stdin at exit aborts the interpreter.
    return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) if file == "-" else file


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the READ_OPTIONS, which it receives in its `**` parameter for `files_in`."""
    own = [
        each for each in inspect.signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD
    ]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in READ_OPTIONS.items()
    ]
    return set_parameters(command, [*own, *added])


def files_in(files: list[str], given: dict[str, Any]) -> neurond.Files:
    return neurond.Files(*map(file_in, files), **{name: given[name] for name in READ_OPTIONS})


def files_unless_logged(files: list[str] | None, logged: bool, given: dict[str, Any]) -> neurond.Files | None:
    if not (files or logged):
        raise BadParameter("give a file, or --logged.", param_hint="FILE")
    return files_in(files, given) if files else None
