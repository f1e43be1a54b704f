"""Hands each request under /v1 to its route's handler."""

from neurond_server.service.network_service import NetworkService
from neurond_server.transports.http.openapi import document
from neurond_server.transports.http.prediction import Predicting
from neurond_server.transports.http.routes import ROUTES, Reply, Route
from neurond_server.transports.http.rpcs import RpcExchange
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import Exchange
from neurond_server.web.routing import Router


class Api:
    def __init__(self, service: NetworkService, calls: Calls) -> None:
        self._service, self._calls, self._predicting = service, calls, Predicting(service, calls)
        routes = [(route.method, route.path, route) for route in ROUTES]
        self._router = Router[Route | None](
            [*routes, ("GET", "/openapi.json", None)], "/openapi.json lists the paths"
        )

    async def __call__(self, exchange: Exchange) -> None:
        route, path = self._router.find(exchange)
        if route is None:
            await exchange.respond(document())
        elif route.reply is Reply.ROWS:
            await self._predicting.answer(exchange, route.rpc, path["network"])
        else:
            await RpcExchange(self._service, self._calls, exchange, route).answer(path)
