"""Keeps the pages of other sites, open in some browser, from calling the server or reading from it.

It goes by headers that a browser sets and a page cannot change. Other programs send none of them but Host.
"""

from functools import lru_cache

from neurond.protocol.addresses import ip_of
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.web.exchange import Exchange
from nn_core.errors import quoted

# On every response. There is never a CORS header, so a browser lets no other origin read one.
RESPONSE_HEADERS = [
    ("x-content-type-options", "nosniff"),
    ("content-security-policy", "frame-ancestors 'self'"),
    ("cross-origin-resource-policy", "same-origin"),
]


def check_site(exchange: Exchange, *, is_page: bool) -> None:
    """Raise if another origin's page made the request. A link from anywhere may still open a page."""
    if site := exchange.header(b"sec-fetch-site"):
        is_link = exchange.scope["method"] == "GET" and exchange.header(b"sec-fetch-dest") == "document"
        if site not in ("same-origin", "none") and not (is_page and is_link):
            raise ServiceError(
                Reason.NOT_ALLOWED, "another site's page may not call this; call from a backend"
            )
    elif origin := exchange.header(b"origin"):  # without TLS, a browser sends the other only to loopback
        hosts = exchange.header(b"host"), exchange.header(b"x-forwarded-host")
        if origin.lower().partition("://")[2] not in (host.lower() for host in hosts if host):
            remedy = "call from a backend. A proxy must pass on the Host, or set X-Forwarded-Host"
            raise ServiceError(Reason.NOT_ALLOWED, f"a page of {quoted(origin)} may not call this; {remedy}")


def check_host(exchange: Exchange) -> None:
    """For a server that asks for no token: raise unless the request names this machine.

    A site can point its own name at 127.0.0.1, and a browser then takes the server for part of that site.
    """
    if not _names_loopback(host := exchange.header(b"host")):
        problem = f"with --no-token, this server answers only as localhost or 127.0.0.1, not {quoted(host)}"
        remedy = "use one of those, have a proxy send one as the Host, or serve with tokens"
        raise ServiceError(Reason.NOT_ALLOWED, f"{problem}; {remedy}")


@lru_cache(16)
def _names_loopback(host: str) -> bool:
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    return ip.is_loopback if (ip := ip_of(name)) else name.lower() == "localhost"
