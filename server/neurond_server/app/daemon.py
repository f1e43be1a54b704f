"""`neurond serve`: a server in a process of its own, until a signal stops it."""

import gc
import os
import signal
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from neurond.errors import InvalidInputError
from neurond.protocol import certificates
from neurond.protocol.addresses import is_loopback, split_address
from neurond.protocol.server_records import recorded
from neurond_server.app.metrics import Metrics
from neurond_server.app.server import Server
from neurond_server.common import extras, logs
from neurond_server.common.errors import log
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import Tokens, kept_token, self_signed
from neurond_server.store import Shared
from nn_core import InputError
from nn_core.api import warm_up
from nn_core.kernels.jit import is_cached
from nn_core.resources import available_cores

_SHORTEST_TOKEN = 16


@dataclass(frozen=True, repr=False)
class Options:
    """`neurond serve --help` explains each."""

    home: Path
    database: str | None
    blobs: str | None
    disk_cache_mib: int
    ray: str | None
    listen: str
    workers: int
    threads: int | None
    admin_token: str | None
    predict_token: str | None
    no_token: bool
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    self_signed: Sequence[str]
    health: str | None
    metrics: str | None
    limits: Mapping[str, int]
    checkpoint_seconds: float
    lease_seconds: float
    dataset_hours: float
    drain_seconds: float
    log_level: str


def serve(options: Options) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    logs.configure(options.log_level)
    LIMITS.configure(options.limits)
    _check_addresses(options)
    shared = _shared(options)
    own_threads = available_cores() if options.ray else options.threads or available_cores()
    threads = options.threads or (1 if options.ray else own_threads)  # any node has room for one
    # Arrow reads the second, and would otherwise count the host's cores.
    os.environ["NEUROND_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(own_threads)
    tokens, metrics = _tokens(options), Metrics() if options.metrics else None
    server = Server(
        options.home,
        shared=shared,
        workers=options.workers,
        threads=threads,
        ray=options.ray,
        lease_seconds=options.lease_seconds,
        checkpoint_seconds=options.checkpoint_seconds,
        dataset_hours=options.dataset_hours,
        tokens=tokens,
        observe=metrics.observe if metrics else None,
    )
    credentials = _credentials(options)
    listening = _bind("listen", options.listen, lambda address: _listen(server, address, credentials))
    fields = {
        "address": listening,
        "store": "shared" if shared else str(options.home),
        "tls": bool(credentials),
        "token": bool(tokens),
        "threads": threads,
    }
    if options.health:
        fields["health"] = _bind("health", options.health, server.listen_for_probes)
    if metrics and options.metrics:
        fields["metrics"] = _bind("metrics", options.metrics, lambda address: metrics.serve(address, server))
    with ExitStack() as record:  # it goes before the port does
        try:
            record.enter_context(recorded(options.home, listening, tokens._asdict() if tokens else {}))
        except OSError as error:  # a full disk must not stop predictions
            log.warning(
                "unrecorded, so its owner too must give a token", extra={"fields": {"cause": error.strerror}}
            )
        server.start()
        threading.Thread(target=_get_ready, args=(server, fields), daemon=True).start()
        while not signals:  # a signal that lands on another thread would not end a longer wait
            time.sleep(0.1)
    log.info("stopping")
    server.stop(options.drain_seconds)
    log.info("stopped")


def _check_addresses(options: Options) -> None:
    for option in ("listen", "health", "metrics", "ray"):
        address = getattr(options, option)
        try:
            if address or option == "listen":
                split_address(address.removeprefix("ray://") if option == "ray" else address)
        except InvalidInputError as error:
            raise InputError(str(error).removeprefix(f"{error.field}: "), option) from None


def _shared(options: Options) -> Shared | None:
    if options.ray:
        if not (options.database and options.blobs):
            raise InputError("needs a store that every node can reach; give --database and --blobs", "ray")
        extras.require("database", "blobs", "ray")
    if options.database and options.blobs:
        return Shared(options.database, options.blobs, options.disk_cache_mib)
    if options.database:
        raise InputError("needs --blobs too, since other servers could not read this disk", "database")
    if options.blobs:
        raise InputError("needs --database too, since other servers could not read this disk", "blobs")
    return None


def _bind(option: str, address: str, bind: Callable[[str], int]) -> str:
    """Returns the address with the port that it got."""
    host, _ = split_address(address)
    try:
        return f"{host}:{bind(address)}"
    except (RuntimeError, OSError):
        raise InputError(f"cannot listen on {address}: it is in use or not this machine's", option) from None


def _listen(server: Server, address: str, credentials: grpc.ServerCredentials | None) -> int:
    host, port = split_address(address)
    if host.lower() != "localhost":
        return server.listen(address, credentials)
    # gRPC would settle for either of the name's addresses, and the owner's token goes to the first.
    port = server.listen(f"127.0.0.1:{port}", credentials)
    with suppress(RuntimeError):
        server.listen(f"[::1]:{port}", credentials)
    return port


def _get_ready(server: Server, fields: Mapping[str, object]) -> None:
    if not is_cached():
        log.info("compiling for this CPU, which happens once and takes about 20 s")
    warm_up()
    server.supervisor.warm()
    gc.freeze()  # or every full collection would pause all calls to walk through the libraries' objects
    server.report_ready()
    log.info("serving", extra={"fields": fields})


def _tokens(options: Options) -> Tokens | None:
    given = {"admin": options.admin_token, "predict": options.predict_token}
    if options.no_token:
        if not is_loopback(options.listen):
            raise InputError(
                f"is for loopback only, and other machines can reach {options.listen}", "no_token"
            )
        if any(given.values()):
            raise InputError("cannot go with --admin-token or --predict-token; choose one", "no_token")
        return None
    for role, token in given.items():
        if options.database and not token and not is_loopback(options.listen):
            remedy = f"set NEUROND_{role.upper()}_TOKEN to one secret on all of them"
            raise InputError(
                f"each server of a shared store would make up its own; {remedy}", f"{role}_token"
            )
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
            raise InputError("cannot go with --tls-cert or --tls-key; choose one", "self_signed")
        certificate, key = self_signed(options.home, options.self_signed)
    if not (certificate or key or authority):
        return None
    if not (certificate and key):
        absent = "tls_key" if certificate else "tls_cert"
        raise InputError("TLS needs both --tls-cert and --tls-key, or --self-signed", absent)
    _check_tls(certificate, key, authority)
    pair, roots = (key.read_bytes(), certificate.read_bytes()), authority.read_bytes() if authority else None
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=bool(authority))


def _check_tls(certificate: Path, key: Path, authority: Path | None) -> None:
    """Given a bad file, gRPC would say only that it cannot listen."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        problem = f"{certificate} and {key} must be a PEM certificate and its unencrypted key"
        raise InputError(f"{problem} ({error.strerror})", "tls_cert") from None
    if not certificates.is_usable(certificate.read_bytes()):
        raise InputError(f"{certificate} {certificates.UNUSABLE}", "tls_cert")
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        raise InputError(
            f"{authority} must hold PEM certificates ({error.strerror})", "tls_client_ca"
        ) from None
