"""Hands each request under /v1 to its route's handler."""

from neurond_server.service import NetworkService
from neurond_server.transports.http.prediction import Predicting
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import Exchange
from neurond_server.web.routing import Router


class Api:
    def __init__(self, service: NetworkService, calls: Calls) -> None:
        self._predicting = Predicting(service, calls)
        routes = [("POST", f"/v1/networks/{{network}}/{rpc.lower()}", rpc) for rpc in ("Classify", "Predict")]
        self._router = Router(routes, "/openapi.json lists the paths")

    async def __call__(self, exchange: Exchange) -> None:
        method, path = self._router.find(exchange)
        await self._predicting.answer(exchange, method, path["network"])
