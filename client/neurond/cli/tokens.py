"""Commands that make, list and revoke named tokens."""

from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import Json, Server, connect

app = typer.Typer()

TokenName = Annotated[str, Argument(metavar="NAME", help="The token's name.")]


@app.command()
def grant(
    name: TokenName,
    role: Annotated[str, Option("--role", metavar="ROLE", help="predict, read, train or admin.")],
    networks: Annotated[
        str, Option(metavar="PATTERN", help="The networks that it may use, such as 'credit-*,fraud' or '*'.")
    ],
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Make a named token, and print its secret, which cannot be shown again."""
    with connect(server, writing=True) as client:
        token = client.create_token(name, role=role, networks=networks)
    say(f"Made {name}, with the role {token.role} for {token.networks}. Its secret is shown only now.")
    show_json(token) if as_json else show(token.secret)


@app.command()
def tokens(as_json: Json = False, server: Server = None) -> None:
    """List the named tokens, without their secrets."""
    with connect(server) as client:
        found = client.list_tokens()
    show_json({"tokens": found}) if as_json else show(*summaries.tokens(found))


@app.command()
def revoke(name: TokenName, as_json: Json = False, server: Server = None) -> None:
    """Revoke a named token for good, and end its open streams."""
    with connect(server, writing=True) as client:
        token = client.revoke_token(name)
    show_json(token) if as_json else show(f"Revoked {name}.")
