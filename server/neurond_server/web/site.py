"""The ASGI app on the HTTP port. It guards every request, and hands it to an API or to the pages."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from neurond_server.common.errors import Reason, ServiceError, log
from neurond_server.web.errors import CallerLeftError
from neurond_server.web.exchange import App, Exchange, Receive, Scope, Send
from neurond_server.web.guard import check_host, check_site


@dataclass(frozen=True)
class Site:
    apis: Mapping[str, Callable[[Exchange], Awaitable[None]]]  # by a path's first segment
    pages: App | None  # for every other path
    asks_for_tokens: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        api = self.apis.get(scope["path"][1:].partition("/")[0])
        try:
            self._guard(exchange, is_page=not api)
            if api:
                await api(exchange)
            elif self.pages:
                await self.pages(scope, receive, send)
            else:
                raise ServiceError(Reason.NOT_FOUND, "there is nothing here; /openapi.json lists the paths")
        except CallerLeftError:
            exchange.connection.abort()
        except Exception as error:
            with suppress(CallerLeftError):
                await exchange.fail(error)

    def _guard(self, exchange: Exchange, is_page: bool) -> None:
        try:
            check_site(exchange, is_page=is_page)
            if not self.asks_for_tokens:
                check_host(exchange)
        except ServiceError as error:
            log.info("request refused", extra={"fields": {"cause": str(error), "peer": exchange.peer()}})
            raise
