"""Commands that save, export and load models."""

from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli.guards import STDOUT, file_out
from neurond.cli.output import say, show, show_json
from neurond.cli.publishing import NewAlias, Note, Promote, show_publication
from neurond.cli.reading import file_in
from neurond.cli.shared import Json, Name, Quantiles, Reference, Server, connect

app = typer.Typer()


ModelFile = Annotated[
    str, Argument(metavar="FILE", help="Safetensors, or JSON if it ends in .json; or - for a pipe.")
]


@app.command()
def save(name: Reference, file: ModelFile, as_json: Json = False, server: Server = None) -> None:
    """Write a version to a model file."""
    with connect(server) as client:
        _written("Saved", name, client.save(name, file_out(file)), file, as_json)


@app.command()
def export(
    name: Reference,
    file: Annotated[
        str, Argument(metavar="FILE", help="The file to write, such as model.onnx; or - for stdout.")
    ],
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Regression: the prediction interval's coverage. Default: 0.9."),
    ] = None,
    quantiles: Quantiles = None,
    matrix: Annotated[
        bool, Option("--matrix", help="Take one matrix, in place of an input per column.")
    ] = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Write a version as an ONNX file, to predict without a server."""
    with connect(server) as client:
        version = client.export(
            name, file_out(file), interval=interval, quantiles=quantiles or (), matrix=matrix
        )
    _written("Exported", name, version, file, as_json)


@app.command()
def load(
    name: Name,
    file: ModelFile,
    alias: NewAlias = None,
    promote: Promote = None,
    note: Note = "",
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Add a model file as a new version. A new NAME creates the network."""
    with connect(server, writing=True) as client:
        show_publication(client.load(name, file_in(file), alias=alias, promote=promote, note=note), as_json)


def _written(verb: str, name: str, version: int, file: str, as_json: bool) -> None:
    network = name.partition("@")[0]
    if file in STDOUT:
        return say(f"{verb} {network}@{version} to stdout.")
    written = {"network": network, "version": version, "file": file}
    return show_json(written) if as_json else show(f"{verb} {network}@{version} to {file}.")
