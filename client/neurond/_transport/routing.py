"""Chooses a call's address and token: the caller's, or those that a server of the local store recorded."""

from pathlib import Path
from typing import NamedTuple

from neurond import errors
from neurond.protocol.addresses import SEVERAL, addresses_in, ip_of, split_address
from neurond.protocol.server_records import ServerRecord, running_servers


class Route(NamedTuple):
    target: str
    metadata: tuple[tuple[str, str], ...] | None


def route_to(target: str, token: str) -> Route:
    return Route(target, (("authorization", f"Bearer {token}"),) if token else None)


class OwnServers:
    """Finds the route for a caller that gave no token. It follows servers as they start and stop."""

    def __init__(self, home: Path, target: str) -> None:
        self._home, self._target, self._addresses = home, target, addresses_in(target)
        self._found: tuple[list[ServerRecord], Route] = [], route_to(target, "")

    def route(self) -> Route:
        """The next call's route. Checked each time, since another program may take a dead server's port."""
        records, route = self._found
        if len(records) == len(self._addresses) and all(map(ServerRecord.is_running, records)):
            return route
        servers = [each for each in running_servers(self._home) if each.is_in_this_network]
        found = {at: each for asked in self._addresses for each in servers if (at := _reach(each, asked))}
        if not found and route.metadata:
            message = f"cannot reach {self._target}; its server has stopped, so run `neurond serve` again"
            raise errors.UnavailableError(message, "UNAVAILABLE")
        token = next((each.tokens["admin"] for each in found.values() if each.tokens), "")
        if token:
            found = {at: each for at, each in found.items() if each.tokens.get("admin") == token}
            scheme = SEVERAL[1] if len(found) > 1 else ""
            route = route_to(scheme + ",".join(found), token)
        else:
            route = route_to(self._target, "")
        self._found = list(found.values()), route
        return route


def is_named_by(server: ServerRecord, target: str) -> bool:
    return any(each == server.address or _reach(server, each) for each in addresses_in(target))


def _reach(server: ServerRecord, asked: str) -> str | None:
    """If `asked` names this server, an IP address and port that the server is sure to hold.

    The name itself will not do: `localhost` is two addresses, and another account may hold the other.
    """
    (host, port), (asked_host, asked_port) = split_address(server.address), split_address(asked)
    ip, asked_ip = ip_of(host), ip_of(asked_host)
    if port != asked_port:
        return None
    if host.lower() == "localhost" or (ip and ip.is_unspecified):
        if ip and asked_ip and asked_ip.version == 4 and asked_ip.is_loopback:
            return asked
        same = asked_host.lower() in (host.lower(), "localhost", "127.0.0.1", "[::1]")
        return f"127.0.0.1:{port}" if same else None
    by_name = asked_host.lower() == "localhost" and host in ("127.0.0.1", "[::1]")
    return server.address if ip and (ip == asked_ip or by_name) else None
