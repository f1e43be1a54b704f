"""The arguments and options that several commands take."""

import inspect
import os
import re
import sys
from typing import IO, TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, BadParameter, Context, Exit, Option

import neurond
from neurond.cli.output import say
from neurond.errors import NeurondError, invalid

if TYPE_CHECKING:
    from collections.abc import Callable

    from neurond.results import Publication

Value = TypeVar("Value")

_COMPLETION_SECONDS = 1.0
_HELD_BACK = 3  # the exit status


def network_names(context: Context) -> list[str]:
    """Network names for shell completion, from NEUROND_SERVER. None in local mode, which starts slowly."""
    # Bash cuts a typed HOST:PORT at its colon, and what is left is some other address.
    typed = context.params.get("server") or context.find_root().params.get("server")
    if typed or not (server := os.environ.get("NEUROND_SERVER")):
        return []
    try:
        with neurond.Client(server, timeout=_COMPLETION_SECONDS) as client:
            networks = client.list_networks()
    except NeurondError:
        return []
    # A shell would expand a name with other characters, which a real server never returns.
    return [each.name for each in networks if re.fullmatch(r"[\w.-]+", each.name)]


Name = Annotated[str, Argument(metavar="NAME", help="The network's name.", autocompletion=network_names)]
Reference = Annotated[
    str,
    Argument(
        metavar="NAME",
        help="NAME for its live version, NAME@NUMBER or NAME@ALIAS.",
        autocompletion=network_names,
    ),
]
_FILES = "CSV, Parquet, JSON, Excel or NumPy files; a folder; or - for stdin."
File = Annotated[list[str], Argument(metavar="FILE...", help=_FILES)]
FileOrLog = Annotated[
    list[str] | None, Argument(metavar="FILE...", help=f"{_FILES} Not needed with --logged.")
]
Logged = Annotated[bool, Option("--logged", help="Score on the logged rows that have outcomes.")]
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
TARGETS_HELP = "A second file that holds the targets, row for row."
Quantiles = Annotated[
    list[float] | None,
    Option("--quantile", metavar="Q", help="Regression: add this quantile, such as 0.9. May be repeated."),
]
Targets = Annotated[str | None, Option(metavar="FILE", help=TARGETS_HELP)]
ALIAS_HELP = "Move this alias to the new version, in place of live."
PROMOTE_HELP = "--promote skips the gate's checks. --no-promote moves no alias."
NOTE_HELP = "A few words on why, for the network's history."
Note = Annotated[str, Option(metavar="TEXT", help=NOTE_HELP, show_default=False)]
Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The server to use.  [env var: NEUROND_SERVER]")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def connect(server: str | None, *, writing: bool = False) -> "neurond.Client":
    client = neurond.Client(server)
    if writing:
        say(f"Writing to {client.location}.")
    return client


def exit_if_held_back(publication: "Publication") -> None:
    if publication.held_back:
        raise Exit(_HELD_BACK)


def file_in(file: str) -> str | IO[bytes]:
    # Unbuffered, since a thread that is still reading a buffered stdin at exit aborts the interpreter.
    return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) if file == "-" else file


def with_read_options(command: "Callable[..., None]") -> "Callable[..., None]":
    """Give a command the READ_OPTIONS, which it receives in its `**` parameter for `files_in`."""
    own = [
        each for each in inspect.signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD
    ]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in READ_OPTIONS.items()
    ]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return command


def files_in(files: list[str], given: dict[str, Any]) -> neurond.Files:
    return neurond.Files(*map(file_in, files), **{name: given[name] for name in READ_OPTIONS})


def files_unless_logged(files: list[str] | None, logged: bool, given: dict[str, Any]) -> neurond.Files | None:
    if not (files or logged):
        raise BadParameter("give a file, or --logged.", param_hint="FILE")
    return files_in(files, given) if files else None


def pairs(option: str, texts: list[str] | None, parse: "Callable[[str], Value]") -> dict[str, Value]:
    """Read the values of a repeated NAME=VALUE option."""
    found = {}
    for text in texts or ():
        name, equals, value = text.rpartition("=")
        try:
            if not equals:
                raise ValueError(text)
            found[name] = parse(value)
        except ValueError:
            raise invalid(option, f"write NAME=VALUE, not {text!r}") from None
    return found
