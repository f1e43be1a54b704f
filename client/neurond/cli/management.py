"""Commands that create, list, move and delete things."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.guards import STDOUT, Yes, confirm, file_out
from neurond.cli.outcomes import log_lines
from neurond.cli.output import fields, say, show, show_json
from neurond.cli.shared import (
    ALIAS_HELP,
    PROMOTE_HELP,
    Json,
    Name,
    Note,
    Quantiles,
    Reference,
    Server,
    connect,
    exit_if_held_back,
    file_in,
    network_names,
)
from neurond.errors import PreconditionError, invalid
from neurond.results import Network, Publication
from neurond.results.text import counted, table

app = typer.Typer()

ModelFile = Annotated[
    str, Argument(metavar="FILE", help="Safetensors, or JSON if it ends in .json; or - for a pipe.")
]
Alias = Annotated[str, Option(help="The alias to move.")]


@app.command()
def create(
    name: Name,
    layers: Annotated[
        str | None,
        Option(help="The input size, then SIZE[:ACTIVATION[:RATE]] for each layer: 2,2:tanh,1:tanh."),
    ] = None,
    init: Annotated[
        str | None, Option(metavar="NAME", help="auto, he, glorot, uniform, fan_in (2/n) or zeros.")
    ] = None,
    radius: Annotated[float | None, Option(help="The bound for uniform weights. Default: 0.5.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights. Default: 0.")] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Start from these weights, as `weights --json` prints them.")
    ] = None,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Define a plain network by its layers. With no --layers, the network is automatic."""
    given = _read_weights(weights) if weights else []
    with connect(server, writing=True) as client:
        network = client.create_network(name, layers, init=init, radius=radius, seed=seed, weights=given)
    show_json(network) if as_json else show(f"Created {name}: {network.layers or 'automatic'}.")


@app.command()
def ls(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="List this network's versions.", autocompletion=network_names),
    ] = None,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """List networks, or one network's versions."""
    with connect(server) as client:
        if name:
            versions = client.list_versions(name)
            show_json({"versions": versions}) if as_json else show(*summaries.versions(versions))
        else:
            networks = client.list_networks()
            show_json({"networks": networks}) if as_json else show(*summaries.networks(networks))


@app.command("show")
def describe(name: Reference, as_json: Json = False, server: Server = None) -> None:
    """Describe a version: its columns, its settings and its scores."""
    with connect(server) as client:
        network = client.get_network(name.partition("@")[0])
        try:
            version = client.get_version(name)
        except PreconditionError:
            summary = f"{network.name}: {network.layers or 'automatic'}, with no live version."
            return show_json(network) if as_json else show(summary, *log_lines(network.log))
    if as_json:
        return show_json(fields(version) | {"log": network.log})
    return show(*summaries.version(version), *log_lines(network.log))


@app.command()
def history(name: Name, as_json: Json = False, server: Server = None) -> None:
    """List every move of a network's aliases, and where a rollback would go."""
    with connect(server) as client:
        found = client.history(name)
    show_json(found) if as_json else show(*summaries.history(name, found))


@app.command()
def weights(name: Reference, as_json: Json = False, server: Server = None) -> None:
    """Print a plain network's weights, a row per neuron."""
    with connect(server) as client:
        layers = client.get_weights(name)
    if as_json:
        return show_json({"layers": [{"weights": w.tolist(), "biases": b.tolist()} for w, b in layers]})
    for number, (rows, biases) in enumerate(layers, 1):
        header = (f"layer {number}", "bias", *(f"w{index + 1}" for index in range(rows.shape[1])))
        neurons = [
            (f"neuron {index + 1}", float(biases[index]), *row) for index, row in enumerate(rows.tolist())
        ]
        show(*table(header, neurons))
    return None


@app.command()
def reset(
    name: Name,
    seed: Annotated[int | None, Option(help="Seeds the new weights. Default: random.")] = None,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Give a plain network new random weights, as a new live version."""
    with connect(server, writing=True) as client:
        _published(client.reset(name, seed=seed), as_json)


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
    alias: Annotated[str | None, Option(metavar="NAME", help=ALIAS_HELP)] = None,
    promote: Annotated[bool | None, Option(help=PROMOTE_HELP)] = None,
    note: Note = "",
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Add a model file as a new version. A new NAME creates the network."""
    with connect(server, writing=True) as client:
        _published(client.load(name, file_in(file), alias=alias, promote=promote, note=note), as_json)


@app.command()
def promote(
    name: Annotated[
        str,
        Argument(
            metavar="NAME@VERSION", help="The version, by number or alias.", autocompletion=network_names
        ),
    ],
    alias: Alias = "live",
    note: Note = "",
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Make a version live, or point another alias at it."""
    with connect(server, writing=True) as client:
        _moved(client.promote(name, alias, note=note), alias, as_json)


@app.command()
def rollback(
    name: Name, alias: Alias = "live", note: Note = "", as_json: Json = False, server: Server = None
) -> None:
    """Go back to the previous live version, or undo another alias's last move."""
    with connect(server, writing=True) as client:
        _moved(client.rollback(name, alias, note=note), alias, as_json)


@app.command()
def rm(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="A network; NAME@NUMBER, a version; NAME@ALIAS, only the alias.",
            autocompletion=network_names,
        ),
    ],
    yes: Yes = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Delete a network, a version or an alias. It asks first, unless given --yes."""
    network, at, part = name.partition("@")
    with connect(server, writing=True) as client:
        if not at:
            confirm(
                f"Delete {name} and its {counted(client.get_network(name).version_count, 'version')}?", yes
            )
            client.delete_network(name)
        elif part.isdecimal():
            confirm(f"Delete {network}@{client.get_version(name).number}?", yes)
            client.delete_version(network, int(part))
        else:
            confirm(f"Remove the alias {part} from {network}@{client.get_version(name).number}?", yes)
            client.delete_alias(network, part)
    show_json({"deleted": name}) if as_json else show(f"Deleted {name}.")


@app.command()
def prune(
    name: Name,
    keep: Annotated[int, Option(min=0, help="Keep this many of the newest.")] = 5,
    yes: Yes = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Delete old versions, except those that have an alias or that three rollbacks would need."""
    with connect(server, writing=True) as client:
        confirm(f"Delete the versions of {name} that no alias needs, except the newest {keep}?", yes)
        deleted = client.prune(name, keep=keep)
    show_json({"deleted": deleted}) if as_json else show(f"Deleted {counted(len(deleted), 'version')}.")


def _written(verb: str, name: str, version: int, file: str, as_json: bool) -> None:
    network = name.partition("@")[0]
    if file in STDOUT:
        return say(f"{verb} {network}@{version} to stdout.")
    written = {"network": network, "version": version, "file": file}
    return show_json(written) if as_json else show(f"{verb} {network}@{version} to {file}.")


def _published(publication: Publication, as_json: bool) -> None:
    show_json(publication) if as_json else show(summaries.publication(publication))
    exit_if_held_back(publication)


def _moved(network: Network, alias: str, as_json: bool) -> None:
    alias = alias or "live"
    show_json(network) if as_json else show(f"{network.name}@{network.aliases[alias]} is {alias}.")


def _read_weights(path: Path) -> list[tuple[Any, Any]]:
    try:
        return [(layer["weights"], layer["biases"]) for layer in json.loads(path.read_bytes())["layers"]]
    except (ValueError, LookupError, TypeError):
        form = '{"layers": [{"weights": [[1, 1]], "biases": [-1.5]}]}'
        raise invalid("--weights", f"{path} must hold JSON such as {form}") from None
