"""The console's pages. Each is a function that gathers what its template shows."""

import msgspec

from neurond_server.transports.console.app import PAGES
from neurond_server.transports.console.pages import jobs, networks, training, trying, versions
from neurond_server.transports.console.pages.asking import Asked, Page
from neurond_server.transports.console.templating import TEMPLATES
from neurond_server.transports.console.viewer import Viewer
from neurond_server.web.exchange import JSON, Exchange
from neurond_server.web.routing import Router
from nn_core import InputError

# A page's template has its function's name. A POST changes nothing: it keeps a form's text out of the URL.
_ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "", networks.networks),
    ("GET", "networks/{network}", networks.network),
    ("GET", "networks/{network}/drift", networks.drift),
    ("GET", "networks/{network}/report", versions.report),
    ("GET", "networks/{network}/history", versions.history),
    ("GET", "networks/{network}/compare", versions.compare),
    ("GET", "networks/{network}/try", trying.row_form),
    ("POST", "networks/{network}/answer", trying.answer),
    ("GET", "jobs", jobs.jobs),
    ("GET", "jobs/{job}", jobs.job),
    ("GET", "jobs/{job}/frames", jobs.frames),
    ("GET", "train", training.train),
    ("POST", "train/columns", training.reading),
]
_ROUTER = Router([(method, PAGES + path, page) for method, path, page in _ROUTES], "go to the networks")


def render(viewer: Viewer, exchange: Exchange, form: bytes) -> tuple[str, str]:
    """The page that a request asks for, and its media type."""
    page, path = _ROUTER.find(exchange)
    values = dict(exchange.query())
    if exchange.scope["method"] == "POST":
        try:
            values = msgspec.json.decode(form, type=dict[str, str])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise InputError("a form must be a JSON object of texts") from None
    content = page(viewer, Asked(values | path))
    if page is jobs.frames:
        return msgspec.json.encode(content).decode(), JSON
    return TEMPLATES.get_template(f"console/{page.__name__}.html").render(content, viewer=viewer), "text/html"
