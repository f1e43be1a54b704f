"""The neurond command. Results go to stdout; progress and messages go to stderr."""

import atexit
import io
import os
import sys
from typing import Annotated

import typer

from neurond.cli import (
    console,
    demo,
    model_files,
    monitoring,
    networks,
    outcomes,
    plain_networks,
    prediction,
    reporting,
    serving,
    store,
    thresholds,
    tokens,
    training,
)
from neurond.cli.help import GroupedCommands
from neurond.cli.output import say, show
from neurond.cli.shared import Server
from neurond.errors import NeurondError
from neurond.protocol.collecting import collect_seldom, settle

_ARGUMENTS = ("name", "network", "inputs", "path", "chunk")
_RENAMED = {
    "address": "--server",
    "class_weights": "--class-weight",
    "classes": "--class",
    "columns": "--column or --ignore",
    "top_k": "--top",
    "validation_inputs": "--validation",
}

app = typer.Typer(
    cls=GroupedCommands, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for module in (
    training,
    prediction,
    thresholds,
    reporting,
    monitoring,
    outcomes,
    networks,
    model_files,
    plain_networks,
    store,
    serving,
    console,
    tokens,
    demo,
):
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"neurond {version('neurond')}")
        raise typer.Exit


ShowVersion = Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")]


@app.callback()
def before(context: typer.Context, server: Server = None, _: ShowVersion = False) -> None:
    """Train and serve multi-layer perceptrons. With no server named, commands work on a local store."""
    if server:
        context.default_map = {context.invoked_subcommand or "": {"server": server}}
    context.call_on_close(sys.stdout.flush)  # here a closed pipe is still handled without a traceback


def main() -> None:
    _set_text_encoding()
    collect_seldom()
    atexit.register(settle)  # or Python would free every module's objects, one by one
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own logs only repeat the errors shown here
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that nothing here uses
    try:
        app(prog_name="neurond")
    except (NeurondError, OSError) as error:
        say(f"error: {_with_option_names(error)}")
        sys.exit(1)


def _set_text_encoding() -> None:
    """Use UTF-8 under the C locale. Under others, print characters that they lack as escapes."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Python decodes arguments, variables and file names by what it chose at its start, so start again.
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _with_option_names(error: Exception) -> str:
    """An error's message, with the request field that starts it replaced by the command's option for it."""
    field = getattr(error, "field", "")
    problem = str(error).removeprefix(f"{field}: ")
    if field in _ARGUMENTS:
        return problem
    commands = typer.main.get_group(app).commands
    params = next((commands[word].params for word in sys.argv[1:] if word in commands), [])
    flags = {each.name: each.opts[0] for each in params} | _RENAMED
    if not flags.get(field, "").startswith("--") or problem == str(error):
        return str(error)
    return f"{flags[field]}: {problem}"
