"""`neurond serve`: a server in a process of its own, until a signal stops it."""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from neurond.errors import InvalidInputError
from neurond.protocol.addresses import console_link, is_loopback, split_address
from neurond.protocol.collecting import settle
from neurond.protocol.server_options import ServerOptions
from neurond.protocol.server_records import recorded
from neurond_server.app import ports
from neurond_server.app.followers import Followers, process_count
from neurond_server.app.metrics import serve_metrics
from neurond_server.app.ports import OFF
from neurond_server.app.reservations import Reservations
from neurond_server.app.server import Server
from neurond_server.app.signals import StopSignals
from neurond_server.app.tls import server_tls
from neurond_server.common import extras, logs
from neurond_server.common.connections import CONNECTIONS
from neurond_server.common.errors import log
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import OwnTokens, kept_token
from nn_core import InputError
from nn_core.api import warm_up
from nn_core.kernels.jit import is_cached
from nn_core.resources import available_cores

_SHORTEST_TOKEN = 16


def serve(options: ServerOptions) -> None:
    signals = StopSignals()
    logs.configure(options.log_level)
    LIMITS.configure(options.limit)
    CONNECTIONS.widen()
    _check_addresses(options)
    _check_store(options)
    own_threads = available_cores() if options.ray else options.threads or available_cores()
    threads = options.threads or (1 if options.ray else own_threads)  # any node has room for one
    options = replace(options, threads=threads, processes=process_count(options))
    # Arrow reads the second, and would otherwise count the host's cores.
    os.environ["NEUROND_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(own_threads)
    tokens = _tokens(options)
    server, tls = Server(options, tokens=tokens), server_tls(options)
    reservations = Reservations()
    reserving = reservations if server.shares_ports else None
    options = ports.listen_for_grpc(server, options, tls, reserving)
    fields = {
        "address": options.listen,
        "store": "shared" if options.database else str(options.home),
        "tls": bool(tls),
        "token": bool(tokens),
        "threads": threads,
        "processes": options.processes,
    }
    if options.health:
        fields["health"] = ports.bind("health", options.health, server.grpc.listen_for_probes)
    if options.metrics:
        fields["metrics"] = ports.bind(
            "metrics", options.metrics, lambda address: serve_metrics(address, server)
        )
    # Last, lest it take a port that an option names.
    options = ports.listen_for_http(server, options, tls, reserving)
    if url := server.service.http_url:
        fields["http"] = url
    followers = Followers(options, tokens, server.processes, reservations)
    with ExitStack() as record:  # it goes before the port does
        try:
            record.enter_context(
                recorded(options.home, options.listen, tokens._asdict() if tokens else {}, url)
            )
        except OSError as error:  # a full disk must not stop predictions
            log.warning(
                "unrecorded, so its owner too must give a token", extra={"fields": {"cause": error.strerror}}
            )
        server.start()
        threading.Thread(target=_get_ready, args=(server, followers, fields, signals), daemon=True).start()
        signals.wait()
    log.info("stopping")
    followers.drain()
    reservations.close()  # the next server may start while this one drains
    server.stop(options.drain_seconds)
    followers.await_exit()
    log.info("stopped")


def _check_addresses(options: ServerOptions) -> None:
    for option in ("listen", "http", "health", "metrics", "ray"):
        address = getattr(options, option)
        try:
            if (address and (option, address) != ("http", OFF)) or option == "listen":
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


def _get_ready(
    server: Server, followers: Followers, fields: Mapping[str, object], signals: StopSignals
) -> None:
    if not is_cached():
        log.info("compiling for this CPU, which happens once and takes about 15 s")
        warm_up()  # before the followers start, or each would compile too
    followers.start()
    warm_up()
    followers.await_start()
    server.supervisor.warm()
    settle(serving=True)  # or each full collection would pause all calls to walk the libraries' objects
    if signals.received:
        return
    server.report_ready()
    log.info("serving", extra={"fields": fields})
    if url := server.service.http_url:
        _announce_console(server, url)


def _announce_console(server: Server, url: str) -> None:
    """Only a terminal gets a link that signs in, and only on loopback: a container's terminal is a log."""
    if sys.stderr.isatty() and is_loopback(url.partition("://")[2]):
        with logs.tolerating("could not make a link to the console"):
            code = server.service.new_code("admin" if server.service.keyring.asks_for_tokens else "")
            later = "\nThat link signs in once, within five minutes. `neurond console` makes another."
            print(f"\nThe console: {console_link(url, code)}{later if code else ''}\n", file=sys.stderr)
    else:
        log.info("`neurond console` opens the console")


def _tokens(options: ServerOptions) -> OwnTokens | None:
    given = {"admin": options.admin_token, "predict": options.predict_token}
    addresses = options.listen, options.http
    exposed = [each for each in addresses if each and each != OFF and not is_loopback(each)]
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
    tokens = OwnTokens(*(token or kept_token(options.home, role) for role, token in given.items()))
    if tokens.admin == tokens.predict:
        raise InputError("must differ from the admin token", "predict_token")
    return tokens
