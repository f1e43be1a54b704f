"""Commands for plain networks, whose layers the user chooses."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.help import GroupedOptions
from neurond.cli.output import say, show, show_json
from neurond.cli.publishing import show_publication
from neurond.cli.shared import Json, Name, Reference, Server, command_line, connect
from neurond.cli.training_options import client_keywords, with_training_options
from neurond.errors import invalid
from neurond.results.text import counted, table

app = typer.Typer()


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
        show_publication(client.reset(name, seed=seed), as_json)


@app.command(cls=GroupedOptions)
@with_training_options
def learn(
    name: Name,
    file: Annotated[
        str, Argument(metavar="FILE", help="A table; or - for JSON Lines on stdin, learned as they come.")
    ],
    *,
    label: Annotated[
        list[str] | None, Option("--class", help="A text label, if the network has none yet. Repeat it.")
    ] = None,
    publish_every: Annotated[
        int | None, Option(min=1, help="With stdin, also add a version every this many rows.")
    ] = None,
    server: Server = None,
    **given: Any,
) -> None:
    """Train a plain network online, on rows as they arrive.

    It prints each row's outputs from before the network learned from that row.
    """
    with (
        connect(server, writing=True) as client,
        client.learn(name, classes=label or (), **client_keywords(given)) as stream,
    ):
        try:
            for rows in _json_lines() if file == "-" else [file]:
                learned = stream.send(rows)
                for outputs in learned.outputs.tolist():
                    show_json({"outputs": outputs})
                sys.stdout.flush()
                if publish_every and learned.rows % publish_every == 0:
                    stream.publish()
        except BaseException as error:
            earlier = stream.publication
            if (last := stream.close()) and last is not earlier:
                say(f"What was learned so far is published: {summaries.publication(last)}")
            elif isinstance(error, KeyboardInterrupt):  # it cut off the reply that would name the version
                say(f"Any rows learned so far are published; see {command_line('ls', name, server=server)}")
            raise
    if stream.publication:
        say(f"Learned {counted(learned.rows, 'row')}; rolling accuracy {learned.rolling_accuracy:.0%}.")
        say(summaries.publication(stream.publication))


def _read_weights(path: Path) -> list[tuple[Any, Any]]:
    try:
        return [(layer["weights"], layer["biases"]) for layer in json.loads(path.read_bytes())["layers"]]
    except (ValueError, LookupError, TypeError):
        form = '{"layers": [{"weights": [[1, 1]], "biases": [-1.5]}]}'
        raise invalid("--weights", f"{path} must hold JSON such as {form}") from None


def _json_lines() -> Iterator[list[Any]]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                yield [json.loads(line)]
        except ValueError:
            raise invalid("stdin", f"line {number} is not JSON; send one object a line") from None
