"""The neurond command. Results go to stdout; progress and messages go to stderr."""

import os
import sys

import typer

from neurond.cli import answering, demo, managing, serving, training
from neurond.cli.output import say
from neurond.cli.shared import Server
from neurond.errors import NeurondError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for module in (training, answering, managing, serving, demo):
    app.add_typer(module.app)


@app.callback()
def before(server: Server = None) -> None:
    """Train and serve multi-layer perceptrons. With no server named, commands work on a local store."""
    if server:
        os.environ["NEUROND_SERVER"] = server


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own logs only repeat the errors shown here
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that nothing here uses
    try:
        app()
    except (NeurondError, OSError) as error:
        message, field = str(error), getattr(error, "field", "")
        if flag := training.FLAGS.get(field):
            message = message.replace(f"{field}: ", f"{flag}: ", 1)
        say(f"error: {message}")
        sys.exit(1)
