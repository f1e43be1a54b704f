"""Commands that list, describe and delete networks and versions, and move aliases."""

from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.guards import Yes, confirm
from neurond.cli.outcomes import log_lines
from neurond.cli.output import fields, show, show_json
from neurond.cli.publishing import Note
from neurond.cli.shared import Json, Name, Reference, Server, connect, network_names
from neurond.errors import PreconditionError
from neurond.results import Network
from neurond.results.text import counted

app = typer.Typer()

Alias = Annotated[str, Option(help="The alias to move.")]


@app.command()
def ls(
    name: Annotated[
        str | None,
        Argument(metavar="NAME", help="List this network's versions.", autocompletion=network_names),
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


def _moved(network: Network, alias: str, as_json: bool) -> None:
    alias = alias or "live"
    show_json(network) if as_json else show(f"{network.name}@{network.aliases[alias]} is {alias}.")
