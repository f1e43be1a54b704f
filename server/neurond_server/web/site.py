"""The ASGI app on the HTTP port. It guards every request, and hands it to an API or to the pages."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from neurond_server.common.errors import ServiceError, log
from neurond_server.web.body_memory import BodyMemory
from neurond_server.web.errors import CallerLeftError
from neurond_server.web.exchange import Exchange, Receive, Scope, Send
from neurond_server.web.guard import check_host, check_site

Handler: TypeAlias = Callable[[Exchange], Awaitable[None]]


@dataclass(frozen=True)
class Site:
    apis: Mapping[str, Handler]  # by a path's first segment
    pages: Handler  # for every other path
    asks_for_tokens: bool
    memory: BodyMemory = field(default_factory=BodyMemory)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send, self.memory)
        api = self.apis.get(scope["path"][1:].partition("/")[0])
        try:
            self._guard(exchange, is_page=not api)
            await (api or self.pages)(exchange)
        except CallerLeftError:
            exchange.connection.abort()
        except Exception as error:
            with suppress(CallerLeftError):
                await exchange.fail(error)
        finally:
            exchange.close()

    def _guard(self, exchange: Exchange, is_page: bool) -> None:
        try:
            check_site(exchange, is_page=is_page)
            if not self.asks_for_tokens:
                check_host(exchange)
        except ServiceError as error:
            log.info("request refused", extra={"fields": {"cause": str(error), "peer": exchange.peer()}})
            raise
