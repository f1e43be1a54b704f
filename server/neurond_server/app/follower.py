"""A follower: a process that answers calls on its server's ports, and leaves jobs to the main one."""

import os
import pickle
import socket
import sys
import threading
from dataclasses import replace

from neurond.protocol.collecting import settle
from neurond_server.app import http, ports  # noqa: F401 (slow to import, so not left until the ports are open)
from neurond_server.app.followers import SILENT_SECONDS, Setup
from neurond_server.app.server import Server
from neurond_server.app.signals import StopSignals
from neurond_server.app.tls import server_tls
from neurond_server.common import logs
from neurond_server.common.limits import LIMITS
from neurond_server.common.processes import Link
from nn_core.api import warm_up


def main() -> None:
    setup: Setup = pickle.load(sys.stdin.buffer)
    options = replace(setup.options, workers=0)
    logs.configure(options.log_level)
    LIMITS.configure(options.limit)
    server, tls = Server(options, tokens=setup.tokens, follows=True), server_tls(options)
    warm_up()
    settle(serving=True)
    server.processes.join(link := Link(socket.socket(fileno=setup.link)))
    threading.Thread(target=_watch_main_process, args=(link, server), daemon=True).start()
    os.write(setup.progress, b".")
    if not sys.stdin.buffer.readline():
        return
    signals = StopSignals()
    ports.listen_for_grpc(server, options, tls)
    ports.listen_for_http(server, options, tls)
    server.report_ready()
    server.start()
    os.write(setup.progress, b".")
    signals.wait()
    server.stop(options.drain_seconds)


def _watch_main_process(link: Link, server: Server) -> None:
    """While that is silent, no job runs. If it is killed, the ports must be free for the next server."""
    link.watch(SILENT_SECONDS, server.report_ready)
    os._exit(1)


if __name__ == "__main__":
    with logs.tolerating("a process failed"):
        main()
