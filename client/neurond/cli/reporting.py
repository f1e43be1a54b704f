"""The command that writes an HTML report."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli.guards import STDOUT
from neurond.cli.output import show, show_json
from neurond.cli.reading import Targets, files_in, with_read_options
from neurond.cli.shared import Json, Reference, Server, connect
from neurond.errors import invalid

app = typer.Typer()


@app.command()
@with_read_options
def report(
    name: Reference,
    file: Annotated[
        list[str] | None,
        Argument(metavar="FILE", help="Rows with their targets. By default, the scores kept from training."),
    ] = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="PAGE", help="Where to write it; - for stdout.")
    ] = "report.html",
    targets: Targets = None,
    importance: Annotated[bool, Option(help="Measure how much each column of FILE matters.")] = True,
    as_json: Json = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Write an HTML report on a version. It shows scores, mistakes, learning curves and columns."""
    page = Path(output).expanduser()
    if output not in STDOUT:  # before the work, which may be long
        if page.is_dir() or not page.parent.is_dir():
            raise invalid("output", f"cannot write {output}; name a file in a folder that exists")
        if page.exists() and any(
            Path(each).exists() and page.samefile(each) for each in (*(file or ()), targets) if each
        ):
            raise invalid("output", f"{output} holds the rows; name another file")
    with connect(server) as client:
        made = client.report(name, files_in(file, reading) if file else None, targets, importance=importance)
    if output in STDOUT:
        sys.stdout.buffer.write(made.html.encode())
        return
    made.save(page)
    written = {"network": made.network, "version": made.version, "file": output}
    show_json(written) if as_json else show(f"Wrote a report on {made.network}@{made.version} to {output}.")
