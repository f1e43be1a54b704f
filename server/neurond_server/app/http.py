"""Everything on the HTTP port, put together, and the binding of that port."""

import errno
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress

from neurond.protocol.addresses import DEFAULT_ADDRESS, DEFAULT_HTTP_PORT, split_address
from neurond_server.service import NetworkService
from neurond_server.service.policy import CallPolicy
from neurond_server.transports.http.api import Api
from neurond_server.transports.open_inference import InferenceService
from neurond_server.transports.open_inference.rest import InferenceApi
from neurond_server.web.calls import Calls
from neurond_server.web.listener import Listener
from neurond_server.web.site import Site


class HttpServer:
    def __init__(
        self,
        service: NetworkService,
        inference: InferenceService,
        policy: CallPolicy,
        sockets: Sequence[socket.socket],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._calls = calls = Calls(policy)
        api = Api(service, calls)
        site = Site(
            {"v1": api, "openapi.json": api, "v2": InferenceApi(inference, calls)},
            None,
            service.keyring.asks_for_tokens,
        )
        self._listener = Listener(site, sockets, tls)

    def start(self) -> None:
        self._listener.start()

    def drain(self, grace: float) -> Callable[[], None]:
        """Refuse new calls and give the others `grace` seconds. Returns a function that waits for them."""
        wait_for_calls = self._listener.drain(grace)

        def wait() -> None:
            wait_for_calls()
            self._calls.close()

        return wait


def bind(address: str, *, shared: bool = False) -> list[socket.socket]:
    """Listening sockets on one port, for each address of the host. Other processes may join `shared` ones."""
    host, port = split_address(address)
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    if host.lower() == "localhost":  # a caller may try either, and must not reach another program
        found = [*socket.getaddrinfo("127.0.0.1", port), *socket.getaddrinfo("::1", port)]
    sockets: list[socket.socket] = []
    for ip, family in {each[4][0]: each[0] for each in found}.items():
        try:
            both = ip == "::" and socket.has_dualstack_ipv6()  # as gRPC takes it
            sockets.append(
                socket.create_server((ip, port), family=family, reuse_port=shared, dualstack_ipv6=both)
            )
        except OSError as error:
            if not sockets or error.errno == errno.EADDRINUSE:  # otherwise the machine merely lacks IPv6
                for each in sockets:
                    each.close()
                raise
        port = sockets[0].getsockname()[1]
    return sockets


def bind_beside(listen: str, *, shared: bool = False) -> list[socket.socket]:
    """Bind the host of the gRPC address: on the usual port if that has its own, and otherwise on any."""
    host, port = split_address(listen)
    if port == split_address(DEFAULT_ADDRESS)[1]:
        with suppress(OSError):
            return bind(f"{host}:{DEFAULT_HTTP_PORT}", shared=shared)
    return bind(f"{host}:0", shared=shared)
