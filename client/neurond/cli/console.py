"""The command that opens the console in a browser."""

import html
import os
import sys
from typing import Annotated

import typer
from typer import Option

import neurond
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import Json, Server, connect
from neurond.errors import PreconditionError
from neurond.protocol.addresses import store_folder
from neurond.protocol.files import replacing
from neurond.protocol.server_records import running_servers

app = typer.Typer()


@app.command()
def console(
    url: Annotated[
        str | None,
        Option(
            "--url",
            metavar="URL",
            envvar="NEUROND_CONSOLE_URL",
            help="Where browsers reach the server, if not at its own HTTP address.",
        ),
    ] = None,
    browser: Annotated[bool, Option(help="In a terminal, also open the link.")] = True,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Open a server's console in a browser, and print the link, which signs in once."""
    with connect(server) if server or os.environ.get("NEUROND_SERVER") else _own_client() as client:
        link = client.console_link(url)
    show_json({"link": link}) if as_json else show(link)
    if "#" in link:
        say("The link signs one browser in, within five minutes.")
    if browser and sys.stdout.isatty() and not as_json:
        _open(link)


def _own_client() -> "neurond.Client":
    if running := [each for each in running_servers(store_folder()) if each.is_in_this_network]:
        certificate = store_folder() / "certificate.pem"
        is_self_signed = running[0].http.startswith("https:") and certificate.exists()
        authority = os.environ.get("NEUROND_CA") or (certificate if is_self_signed else None)
        return neurond.Client(running[0].address, ca=authority)
    remedy = "run `neurond serve`, or name a server with --server"
    raise PreconditionError(f"no server is running on the store in {store_folder()}; {remedy}", "NO_SERVER")


def _open(link: str) -> None:
    """The link goes through a private file, since any account can read a browser's command line."""
    import webbrowser

    import platformdirs

    page = platformdirs.user_cache_path("neurond", ensure_exists=True) / "console.html"
    with replacing(page, 0o600) as file:
        file.write(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">'.encode())
    webbrowser.open(page.as_uri())
