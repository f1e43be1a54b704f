"""What commands check before they delete or write anything."""

import sys
from typing import IO, Annotated

import typer

from neurond.errors import PreconditionError, invalid

STDOUT = ("-", "/dev/stdout", "/dev/fd/1")

Yes = Annotated[
    bool, typer.Option("--yes", "-y", help="Do not ask first. Needed where there is no terminal.")
]


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise PreconditionError(f"there is no terminal to ask on, so add --yes to confirm: {question}")
    typer.confirm(question, abort=True, err=True)


def file_out(file: str) -> str | IO[bytes]:
    """Where to write a binary file."""
    if file in STDOUT and sys.stdout.isatty():
        raise invalid("path", "will not write a binary file to a terminal; redirect it, or name a file")
    return sys.stdout.buffer if file in STDOUT else file
