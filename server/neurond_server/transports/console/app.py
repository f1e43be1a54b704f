"""The console: its files, which are public; signing in; and its pages, which need a token."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from neurond.v1.console_pb2 import IssueConsoleLinkRequest
from neurond_server.common.errors import Reason, ServiceError, log
from neurond_server.service.access import Caller
from neurond_server.service.network_service import NetworkService
from neurond_server.web.calls import Calls
from neurond_server.web.exchange import JSON, Exchange
from neurond_server.web.routing import Router
from nn_core.errors import quoted

PAGES = "/console/pages/"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_THREADS = 8


class Console:
    """It loads its templates when a browser first asks for them."""

    def __init__(self, service: NetworkService, calls: Calls) -> None:
        self._service, self._calls = service, calls
        self._pool = ThreadPoolExecutor(_THREADS, "console")
        self._router = Router(
            [
                ("GET", "/", self._send_file),
                ("GET", "/console/files/{name}", self._send_file),
                ("POST", "/console/session", self._sign_in),
                ("DELETE", "/console/session", self._sign_out),
            ],
            "the console is at /, and /openapi.json lists the other paths",
        )

    async def __call__(self, exchange: Exchange) -> None:
        if exchange.scope["path"].startswith(PAGES):
            await self._send_page(exchange)
        else:
            handle, parameters = self._router.find(exchange)
            await handle(exchange, **parameters)

    async def _send_file(self, exchange: Exchange, name: str = "index.html") -> None:
        content = await self._on_thread(_file, name)
        await _respond(exchange, content, _TYPES[name.rpartition(".")[2]])

    async def _send_page(self, exchange: Exchange) -> None:
        caller = await self._on_thread(self._service.keyring.identify, exchange.header(b"authorization"))
        caller.check_unrevoked()
        exchange.token_name = caller.name
        form = await exchange.body()  # here, where a slow caller holds no thread
        await _respond(exchange, *await self._on_thread(self._page, exchange, caller, form))

    def _page(self, exchange: Exchange, caller: Caller, form: bytes) -> tuple[str, str]:
        from neurond_server.transports.console.pages import render
        from neurond_server.transports.console.viewer import Viewer

        return render(Viewer(self._service, self._calls, exchange, caller), exchange, form)

    async def _sign_in(self, exchange: Exchange) -> None:
        """Exchange a link's code, or a token that was pasted, for a session. So a browser keeps no token."""
        scheme, _, code = exchange.header(b"authorization").partition(" ")
        if scheme != "Code":
            request = IssueConsoleLinkRequest()
            code = (await self._calls.unary(exchange, self._service.IssueConsoleLink, request)).code
        try:
            secret = await self._on_thread(self._service.open_session, code)
        except ServiceError as error:
            log.info("sign-in refused", extra={"fields": {"cause": str(error), "peer": exchange.peer()}})
            raise
        await _respond(exchange, msgspec.json.encode({"session": secret}).decode(), JSON)

    async def _sign_out(self, exchange: Exchange) -> None:
        authorization = exchange.header(b"authorization")
        if (await self._on_thread(self._service.keyring.identify, authorization)).is_session:
            await self._on_thread(self._service.close_session, authorization.partition(" ")[2].strip())
        await _respond(exchange, "{}", JSON)

    async def _on_thread(self, function: Any, *arguments: Any) -> Any:
        """On a few threads of its own, so that browsers can take up none of the API's."""
        return await asyncio.get_running_loop().run_in_executor(self._pool, function, *arguments)


async def _respond(exchange: Exchange, text: str, media_type: str) -> None:
    await exchange.respond(text.encode(errors="replace"), f"{media_type}; charset=utf-8", headers=_HEADERS)


@cache
def _file(name: str) -> str:
    if name == "report.css":
        from neurond.report.templating import TEMPLATES

        return TEMPLATES.get_template("style.css").render()
    for each in files(__package__).joinpath("static").iterdir():
        if each.name == name:
            return each.read_text("utf-8")
    raise ServiceError(Reason.NOT_FOUND, f"the console has no file {quoted(name)}")
