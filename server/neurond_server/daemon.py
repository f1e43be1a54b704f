"""`neurond serve`: a server in a process of its own, until a signal stops it."""

import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import grpc

from neurond.addresses import is_loopback, split_address
from neurond_server import logs
from neurond_server.access import Tokens, kept_token, self_signed
from neurond_server.errors import log
from neurond_server.limits import LIMITS
from neurond_server.metrics import Metrics
from neurond_server.server import Server
from nn_core import InputError
from nn_core.kernels.jit import is_cached
from nn_core.training import warm_up

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Options:
    """`neurond serve --help` explains each."""

    home: Path
    listen: str
    workers: int
    threads: int | None
    admin_token: str | None
    predict_token: str | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    self_signed: Sequence[str]
    metrics: str | None
    limits: Mapping[str, int]
    checkpoint_seconds: float
    dataset_hours: float
    drain_seconds: float
    log_level: str


def serve(options: Options) -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    logs.configure(options.log_level)
    LIMITS.configure(options.limits)
    if options.threads:
        os.environ["NEUROND_THREADS"] = str(options.threads)  # for the workers too
    tokens, metrics = _tokens(options), Metrics() if options.metrics else None
    server = Server(
        options.home,
        workers=options.workers,
        checkpoint_seconds=options.checkpoint_seconds,
        dataset_hours=options.dataset_hours,
        tokens=tokens,
        observe=metrics.observe if metrics else None,
    )
    credentials, (host, _) = _credentials(options), split_address(options.listen)
    try:
        port = server.listen(options.listen, credentials)
    except RuntimeError:
        problem = f"cannot listen on {options.listen}: it is in use or not this machine's"
        raise InputError(
            f"{problem}{', or the certificate is unusable' if credentials else ''}", "listen"
        ) from None
    fields = {
        "address": f"{host}:{port}",
        "store": str(options.home),
        "tls": bool(credentials),
        "token": bool(tokens),
    }
    if metrics and options.metrics:
        metrics_host, metrics_port = split_address(options.metrics)
        fields["metrics"] = (
            f"{metrics_host}:{metrics.serve(metrics_host.strip('[]'), metrics_port, _gauges(server))}"
        )
    server.start()
    threading.Thread(target=_get_ready, args=(server, fields), daemon=True).start()
    stopping.wait()
    log.info("stopping")
    server.stop(options.drain_seconds)
    log.info("stopped")


def _get_ready(server: Server, fields: Mapping[str, object]) -> None:
    if not is_cached():
        log.info("compiling for this CPU, which happens once and takes about 20 s")
    warm_up()
    server.supervisor.warm()
    server.report_ready()
    log.info("serving", extra={"fields": fields})


def _tokens(options: Options) -> Tokens | None:
    given = {"admin": options.admin_token, "predict": options.predict_token}
    if is_loopback(options.listen) and not any(given.values()):
        return None
    for role, token in given.items():
        if token and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
            raise InputError(f"must be at least {_SHORTEST_TOKEN} ASCII characters", f"{role}_token")
    tokens = Tokens(*(token or kept_token(options.home, role) for role, token in given.items()))
    if tokens.admin == tokens.predict:
        raise InputError("must differ from the admin token", "predict_token")
    return tokens


def _credentials(options: Options) -> grpc.ServerCredentials | None:
    certificate, key, authority = options.tls_cert, options.tls_key, options.tls_client_ca
    if options.self_signed:
        if certificate or key:
            raise InputError("cannot go with tls_cert or tls_key; choose one", "self_signed")
        certificate, key = self_signed(options.home, options.self_signed)
    if not (certificate or key or authority):
        return None
    if not (certificate and key):
        raise InputError(
            "TLS needs both tls_cert and tls_key, or self_signed", "tls_key" if certificate else "tls_cert"
        )
    pair, roots = (key.read_bytes(), certificate.read_bytes()), authority.read_bytes() if authority else None
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=bool(authority))


def _gauges(server: Server) -> dict[str, tuple[str, Callable[[], float]]]:
    def jobs(state: str) -> Callable[[], float]:
        def count() -> float:
            with server.store.read() as catalogue:
                return float(getattr(catalogue.jobs, state)())

        return count

    return {
        "jobs_queued": ("Jobs waiting in the store.", jobs("queued")),
        "jobs_running": ("Jobs in workers' hands.", jobs("running")),
        "jobs_failed": ("Failed jobs on record.", jobs("failed")),
        "open_streams": ("Streaming calls under way.", lambda: server.gate.open_streams),
        "cache_bytes": ("The size of the loaded models.", lambda: server.registry.size),
        "cache_loads": ("Models loaded from the store since the start.", lambda: server.registry.loads),
    }
