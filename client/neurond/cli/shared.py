"""What most commands share: their usual arguments and options, and connecting."""

import inspect
import os
import re
import shlex
from collections.abc import Callable
from typing import Annotated, TypeVar

from typer import Argument, Context, Option

import neurond
from neurond.cli.output import say
from neurond.errors import NeurondError, invalid

Value = TypeVar("Value")

_COMPLETION_SECONDS = 1.0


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
Quantiles = Annotated[
    list[float] | None,
    Option("--quantile", metavar="Q", help="Regression: add this quantile, such as 0.9. May be repeated."),
]
Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The server to use.  [env var: NEUROND_SERVER]")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def connect(server: str | None, *, writing: bool = False) -> "neurond.Client":
    client = neurond.Client(server)
    if writing:
        say(f"Writing to {client.location}.")
    return client


def pairs(option: str, texts: list[str] | None, parse: Callable[[str], Value]) -> dict[str, Value]:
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


def set_parameters(command: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Replace a command's signature, from which Typer reads its arguments and options."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def command_line(*words: str, server: str | None) -> str:
    """A command to suggest, for the same server."""
    return shlex.join(["neurond", *words, *(["--server", server] if server else [])])
