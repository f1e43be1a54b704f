"""Everything on the HTTP port, put together."""

import socket
import ssl
from collections.abc import Callable, Sequence

from neurond_server.service.network_service import NetworkService
from neurond_server.service.policy import CallPolicy
from neurond_server.transports.console.app import Console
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
            Console(service, calls),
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
