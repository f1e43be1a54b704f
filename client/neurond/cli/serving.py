"""Commands for whoever runs a server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from neurond._transport.local import server_module
from neurond._transport.routing import is_named_by
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import Json, Server, pairs
from neurond.errors import NeurondError, invalid
from neurond.protocol.addresses import DEFAULT_ADDRESS, store_folder
from neurond.protocol.server_records import running_servers

app = typer.Typer()


def _option(name: str, meaning: str, **more: Any) -> Any:
    return Option(envvar=f"NEUROND_{name.upper()}", help=meaning, **more)


Home = Annotated[Path | None, _option("home", "The store's folder. Default: the user's data folder.")]
Database = _option("database", "A shared store's PostgreSQL database.", metavar="URL")
Blobs = _option("blobs", "A shared store's bucket, as in s3://BUCKET/PREFIX.", metavar="URL")


@contextmanager
def _server_errors() -> Iterator[None]:
    errors = server_module("common.errors")
    try:
        yield
    except (errors.InputError, errors.ServiceError) as error:
        raise NeurondError(str(error), field=error.field) from None


@app.command()
def serve(
    context: typer.Context,
    listen: Annotated[
        str, _option("listen", "The address to serve on.", metavar="HOST:PORT")
    ] = DEFAULT_ADDRESS,
    home: Home = None,
    database: Annotated[str | None, Database] = None,
    blobs: Annotated[str | None, Blobs] = None,
    disk_cache_mib: Annotated[
        int, _option("disk_cache_mib", "Room in the home folder for a shared store's blobs.", min=0)
    ] = 10_240,
    ray: Annotated[str | None, _option("ray", "Run jobs on this Ray cluster.", metavar="ADDRESS")] = None,
    workers: Annotated[int, _option("workers", "Jobs that may run at once.", min=0)] = 2,
    threads: Annotated[
        int | None, _option("threads", "Threads for each job. Default: the cores allowed; on Ray, 1.", min=1)
    ] = None,
    admin_token: Annotated[
        str | None, _option("admin_token", "Opens every call. Default: generated.")
    ] = None,
    predict_token: Annotated[
        str | None, _option("predict_token", "Opens only predicting and classifying.")
    ] = None,
    no_token: Annotated[
        bool,
        Option("--no-token", envvar="NEUROND_NO_TOKEN", help="Let in every local account. Loopback only."),
    ] = False,
    tls_cert: Annotated[Path | None, _option("tls_cert", "Serve TLS with this certificate chain.")] = None,
    tls_key: Annotated[Path | None, _option("tls_key", "The certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _option("tls_client_ca", "Require client certificates signed by this.")
    ] = None,
    self_signed: Annotated[
        list[str] | None,
        _option("self_signed", "Serve TLS with a certificate made for this name or IP.", metavar="HOST"),
    ] = None,
    health: Annotated[
        str | None, _option("health", "Also answer health checks here, without TLS.", metavar="HOST:PORT")
    ] = None,
    metrics: Annotated[
        str | None, _option("metrics", "Serve Prometheus metrics here.", metavar="HOST:PORT")
    ] = None,
    limit: Annotated[
        list[str] | None, _option("limit", "Change a limit, as in streams=500.", metavar="NAME=N")
    ] = None,
    checkpoint_seconds: Annotated[
        float, _option("checkpoint_seconds", "Time between a job's checkpoints.", min=0)
    ] = 10,
    lease_seconds: Annotated[
        float, _option("lease_seconds", "Time until another server takes over a dead one's jobs.", min=1)
    ] = 10,
    dataset_hours: Annotated[
        float, _option("dataset_hours", "How long uploads are kept after their last training.", min=0.01)
    ] = 168,
    drain_seconds: Annotated[
        float, _option("drain_seconds", "Time that calls get to end on stopping.", min=0)
    ] = 5,
    log_level: Annotated[str, _option("log_level", "info, warning or error.", metavar="LEVEL")] = "info",
) -> None:
    """Run a server until SIGTERM or Ctrl-C. It logs to stderr, as JSON Lines."""
    daemon = server_module("app.daemon")
    options = {name: value for name, value in context.params.items() if name != "limit"}
    paths = {
        "home": store_folder(home),
        "tls_cert": tls_cert,
        "tls_key": tls_key,
        "tls_client_ca": tls_client_ca,
    }
    with _server_errors():
        daemon.serve(daemon.Options(**options | paths, limits=pairs("--limit", limit, int)))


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
    """Print the token that this store's running server takes, or else the one that its next will."""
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
