"""Finds what handles a request, by its method and its path."""

import re
from collections.abc import Iterable
from http import HTTPStatus
from typing import Generic, TypeVar
from urllib.parse import unquote

from neurond_server.common.errors import Reason, ServiceError
from neurond_server.web.errors import HttpError
from neurond_server.web.exchange import Exchange
from nn_core.errors import quoted

Target = TypeVar("Target")

PARAMETER = re.compile(r"{(\w+)}")


class Router(Generic[Target]):
    """Paths are tried in order. In one, `{name}` stands for a whole segment."""

    def __init__(self, routes: Iterable[tuple[str, str, Target]], remedy: str) -> None:
        """`routes` gives each one's method, path and target. `remedy` is for a path that is not there."""
        by_path: dict[str, dict[str, Target]] = {}
        for method, path, target in routes:
            by_path.setdefault(path, {})[method] = target
        self._paths = [
            (re.compile(PARAMETER.sub(r"(?P<\1>[^/]+)", path.replace(".", r"\."))), targets)
            for path, targets in by_path.items()
        ]
        self._remedy = remedy

    def find(self, exchange: Exchange) -> tuple[Target, dict[str, str]]:
        """The target, and the values of the path's parameters."""
        method, path = exchange.scope["method"], exchange.scope["raw_path"].decode()
        for pattern, targets in self._paths:
            if found := pattern.fullmatch(path):
                if method not in targets:
                    problem = f"this path takes {' or '.join(targets)}, not {method}"
                    allowed = [(b"allow", ", ".join(targets).encode())]
                    raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, problem, allowed)
                return targets[method], {name: unquote(text) for name, text in found.groupdict().items()}
        # A last slash is not forgiven, since it may stand before an empty variable in a DELETE.
        has_spare_slash = any(pattern.fullmatch(path.rstrip("/")) for pattern, _ in self._paths)
        remedy = "leave off the last slash" if has_spare_slash else self._remedy
        raise ServiceError(Reason.NOT_FOUND, f"there is nothing at {quoted(path)}; {remedy}")
