"""Commands for whoever runs a server."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from neurond._transport.local import server_module
from neurond._transport.routing import is_named_by
from neurond.cli.help import GroupedOptions
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import Json, Server, pairs, set_parameters
from neurond.errors import NeurondError, invalid
from neurond.protocol.addresses import DEFAULT_ADDRESS, store_folder
from neurond.protocol.server_options import HEADINGS, ServerOptions
from neurond.protocol.server_records import running_servers

app = typer.Typer()


_FIELDS = {each.name: each for each in fields(ServerOptions)}


def _option(name: str, *, grouped: bool = False) -> Any:
    """The flag and the variable for a field of ServerOptions."""
    about = _FIELDS[name].metadata
    return Option(
        f"--{name.replace('_', '-')}",
        envvar=f"NEUROND_{name.upper()}",
        help=about["help"],
        rich_help_panel=about["heading"] if grouped else None,
        **about["parsing"],
    )


def _taking_server_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a parameter for each field of ServerOptions."""
    typed_as = {"home": Path | None, "limit": list[str] | None}
    parameters = [
        Parameter(
            each.name,
            Parameter.KEYWORD_ONLY,
            default=None if each.default is MISSING else each.default,
            annotation=Annotated[typed_as.get(each.name, each.type), _option(each.name, grouped=True)],
        )
        for each in sorted(_FIELDS.values(), key=lambda each: HEADINGS.index(each.metadata["heading"]))
    ]
    return set_parameters(command, parameters)


Home = Annotated[Path | None, _option("home")]
Database, Blobs = _option("database"), _option("blobs")


@contextmanager
def _server_errors() -> Iterator[None]:
    errors = server_module("common.errors")
    try:
        yield
    except (errors.InputError, errors.ServiceError) as error:
        raise NeurondError(str(error), field=error.field) from None


@app.command(cls=GroupedOptions)
@_taking_server_options
def serve(home: Path | None, limit: list[str] | None, **others: Any) -> None:
    """Serve gRPC, HTTP and the console, until SIGTERM or Ctrl-C. It logs to stderr, as JSON Lines."""
    options = ServerOptions(home=store_folder(home), limit=pairs("--limit", limit, int), **others)
    with _server_errors():
        server_module("app.daemon").serve(options)


@app.command()
def share(
    database: Annotated[str, Database], blobs: Annotated[str, Blobs], home: Home = None, as_json: Json = False
) -> None:
    """Copy the local store into an empty shared one, and verify the copy. If interrupted, run it again."""
    say(f"Copying the store in {store_folder(home)} to the shared one.")
    with _server_errors():
        shared = server_module("store").Shared(database, blobs)
        counts = server_module("store.copying").share(store_folder(home), shared)
    summary = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    show_json(counts) if as_json else show(f"Copied and verified: {summary}.")


@app.command()
def token(
    predict: Annotated[bool, Option("--predict", help="Print the token that only predicts.")] = False,
    home: Home = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Print the token of this store's server. If none runs, print the one that it will use."""
    role, folder = "predict" if predict else "admin", store_folder(home)
    found = _running_token(folder, role, server) or os.environ.get(f"NEUROND_{role.upper()}_TOKEN")
    if not found:
        with _server_errors():
            found = server_module("service.access").kept_token(folder, role)
    show_json({"role": role, "token": found}) if as_json else show(found)


def _running_token(home: Path, role: str, server: str | None) -> str | None:
    running = running_servers(home)
    named = server or os.environ.get("NEUROND_SERVER")
    chosen = [each for each in running if named and is_named_by(each, named)]
    if server and not chosen:
        raise invalid("server", f"no server of the store in {home} runs at {server}")
    tokens = {each.tokens[role] for each in chosen or running if each.tokens}
    if len(tokens) > 1:
        addresses = ", ".join(sorted(each.address for each in running))
        raise invalid("server", f"this store's servers take different tokens; name one of {addresses}")
    return next(iter(tokens), None)


@app.command()
def health(server: Server = None, as_json: Json = False) -> None:
    """Exit with 0 if the server is ready. With none named, ask at NEUROND_HEALTH or the default address."""
    from neurond._transport.connection import connect, tls_files

    named = server or os.environ.get("NEUROND_SERVER")
    probe = None if named else os.environ.get("NEUROND_HEALTH")
    files = {} if probe else tls_files()
    serving = connect(named or probe or DEFAULT_ADDRESS, 5.0, "", False, files).is_serving()
    show_json({"serving": serving}) if as_json else show("serving" if serving else "not serving")
    raise typer.Exit(0 if serving else 1)
