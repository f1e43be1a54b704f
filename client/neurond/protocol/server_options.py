"""A server's options. `neurond serve` makes a flag and a variable of each, and the server reads them."""

# ruff: noqa: RUF009 (_option returns a dataclass field)

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurond.protocol.addresses import DEFAULT_ADDRESS, store_folder

HEADINGS = _SERVING, _ACCESS, _JOBS, _STORE = "Serving", "Tokens and TLS", "Jobs", "The store"


def _option(default: Any, heading: str, meaning: str, **parsing: Any) -> Any:
    """A field with its help. `default` may be a function that makes it, and `parsing` is for Typer."""
    metadata = {"heading": heading, "help": meaning, "parsing": parsing}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True, repr=False)  # no repr, since URLs and tokens are secret
class WorkerOptions:
    """The options that a server passes on to the processes that run its jobs."""

    home: Path = _option(store_folder, _STORE, "The store's folder. Default: the user's data folder.")
    database: str | None = _option(None, _STORE, "A shared store's PostgreSQL database.", metavar="URL")
    blobs: str | None = _option(
        None, _STORE, "A shared store's bucket, as in s3://BUCKET/PREFIX.", metavar="URL"
    )
    disk_cache_mib: int = _option(
        10_240, _STORE, "Room in the home folder for a shared store's files.", min=0
    )
    threads: int | None = _option(
        None, _JOBS, "Threads for each job. Default: the cores allowed; on Ray, 1.", min=1
    )
    ray: str | None = _option(None, _JOBS, "Run jobs on this Ray cluster.", metavar="ADDRESS")
    checkpoint_seconds: float = _option(10, _JOBS, "Time between a job's checkpoints.", min=0)
    lease_seconds: float = _option(
        10, _JOBS, "Time until another server takes over a dead one's jobs.", min=1
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class ServerOptions(WorkerOptions):
    """All the options of `neurond serve`."""

    listen: str = _option(DEFAULT_ADDRESS, _SERVING, "The address to serve gRPC on.", metavar="HOST:PORT")
    http: str | None = _option(
        None,
        _SERVING,
        "The address for HTTP, or off. Default: port 50080, or a free one.",
        metavar="HOST:PORT",
    )
    processes: int | None = _option(
        None, _SERVING, "Processes that answer calls. Default: as cores and memory allow.", min=1, max=256
    )
    health: str | None = _option(
        None, _SERVING, "Also answer health checks here, without TLS.", metavar="HOST:PORT"
    )
    metrics: str | None = _option(None, _SERVING, "Serve Prometheus metrics here.", metavar="HOST:PORT")
    limit: Mapping[str, int] = _option(dict, _SERVING, "Change a limit, as in streams=500.", metavar="NAME=N")
    drain_seconds: float = _option(5, _SERVING, "Time that calls get to end when the server stops.", min=0)
    log_level: str = _option("info", _SERVING, "info, warning or error.", metavar="LEVEL")
    admin_token: str | None = _option(None, _ACCESS, "Allows every call. Default: generated.")
    predict_token: str | None = _option(None, _ACCESS, "Allows only predicting and classifying.")
    no_token: bool = _option(False, _ACCESS, "Let in every local account. Loopback only.")
    tls_cert: Path | None = _option(None, _ACCESS, "Serve TLS with this certificate chain.")
    tls_key: Path | None = _option(None, _ACCESS, "The certificate's private key.")
    tls_client_ca: Path | None = _option(None, _ACCESS, "Require client certificates signed by this.")
    self_signed: list[str] | None = _option(
        None, _ACCESS, "Serve TLS with a certificate made for this name or IP.", metavar="HOST"
    )
    workers: int = _option(2, _JOBS, "Jobs that may run at once.", min=0)
    dataset_hours: float = _option(
        168, _STORE, "How long uploads are kept after their last training.", min=0.01
    )
