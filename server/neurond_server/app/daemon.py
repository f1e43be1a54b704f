"""`neurond serve`: a server in a process of its own, until a signal stops it."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

import grpc

from neurond.errors import InvalidInputError
from neurond.protocol.addresses import is_loopback, split_address
from neurond.protocol.server_options import ServerOptions
from neurond.protocol.server_records import recorded
from neurond_server.app import http
from neurond_server.app.metrics import serve_metrics
from neurond_server.app.server import Server
from neurond_server.app.tls import Tls, server_tls
from neurond_server.common import extras, logs
from neurond_server.common.errors import log
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import Tokens, kept_token
from nn_core import InputError
from nn_core.api import warm_up
from nn_core.kernels.jit import is_cached
from nn_core.resources import available_cores

_SHORTEST_TOKEN = 16
_OFF = "off"


def serve(options: ServerOptions) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    logs.configure(options.log_level)
    LIMITS.configure(options.limit)
    _check_addresses(options)
    _check_store(options)
    own_threads = available_cores() if options.ray else options.threads or available_cores()
    threads = options.threads or (1 if options.ray else own_threads)  # any node has room for one
    # Arrow reads the second, and would otherwise count the host's cores.
    os.environ["NEUROND_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(own_threads)
    tokens = _tokens(options)
    server = Server(replace(options, threads=threads), tokens=tokens)
    tls = server_tls(options)
    credentials = tls.grpc if tls else None
    listening = _bind("listen", options.listen, lambda address: _listen(server, address, credentials))
    fields = {
        "address": listening,
        "store": "shared" if options.database else str(options.home),
        "tls": bool(credentials),
        "token": bool(tokens),
        "threads": threads,
    }
    if options.health:
        fields["health"] = _bind("health", options.health, server.grpc.listen_for_probes)
    if options.metrics:
        fields["metrics"] = _bind("metrics", options.metrics, lambda address: serve_metrics(address, server))
    url = ""
    if options.http != _OFF:  # last, so that it cannot take a port that another option names
        url = fields["http"] = server.service.http_url = _listen_for_http(server, options, tls)
    with ExitStack() as record:  # it goes before the port does
        try:
            record.enter_context(recorded(options.home, listening, tokens._asdict() if tokens else {}, url))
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


def _check_addresses(options: ServerOptions) -> None:
    for option in ("listen", "http", "health", "metrics", "ray"):
        address = getattr(options, option)
        try:
            if (address and (option, address) != ("http", _OFF)) or option == "listen":
                split_address(address.removeprefix("ray://") if option == "ray" else address)
        except InvalidInputError as error:
            raise InputError(str(error).removeprefix(f"{error.field}: "), option) from None


def _check_store(options: ServerOptions) -> None:
    if options.ray:
        if not (options.database and options.blobs):
            raise InputError("needs a store that every node can reach; give --database and --blobs", "ray")
        extras.require("database", "blobs", "ray")
    if options.database and not options.blobs:
        raise InputError("needs --blobs too, since other servers could not read this disk", "database")
    if options.blobs and not options.database:
        raise InputError("needs --database too, since other servers could not read this disk", "blobs")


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
        return server.grpc.listen(address, credentials)
    # gRPC would settle for either of the name's addresses, and the owner's token goes to the first.
    port = server.grpc.listen(f"127.0.0.1:{port}", credentials)
    with suppress(RuntimeError):
        server.grpc.listen(f"[::1]:{port}", credentials)
    return port


def _listen_for_http(server: Server, options: ServerOptions, tls: Tls | None) -> str:
    """Returns the URL."""

    def listen(address: str) -> int:
        sockets = http.bind(address) if options.http else http.bind_beside(address)
        server.listen_for_http(sockets, tls.http if tls else None)
        return int(sockets[0].getsockname()[1])

    return ("https://" if tls else "http://") + _bind("http", options.http or options.listen, listen)


def _get_ready(server: Server, fields: Mapping[str, object]) -> None:
    if not is_cached():
        log.info("compiling for this CPU, which happens once and takes about 20 s")
    warm_up()
    server.supervisor.warm()
    gc.freeze()  # or every full collection would pause all calls to walk through the libraries' objects
    server.report_ready()
    log.info("serving", extra={"fields": fields})


def _tokens(options: ServerOptions) -> Tokens | None:
    given = {"admin": options.admin_token, "predict": options.predict_token}
    addresses = options.listen, options.http
    exposed = [each for each in addresses if each and each != _OFF and not is_loopback(each)]
    if options.no_token:
        if exposed:
            raise InputError(f"is for loopback only, and other machines can reach {exposed[0]}", "no_token")
        if any(given.values()):
            raise InputError("cannot go with --admin-token or --predict-token; choose one", "no_token")
        return None
    for role, token in given.items():
        if options.database and not token and exposed:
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
