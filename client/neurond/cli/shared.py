"""The arguments and options that several commands take."""

import os
import re
import sys
from typing import IO, TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Context, Exit, Option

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
File = Annotated[str, Argument(metavar="FILE", help="CSV, Parquet, JSON, xlsx, npy or npz; or - for stdin.")]
TARGETS_HELP = "A second file that holds the targets, row for row."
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
