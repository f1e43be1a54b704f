"""Parses servers' addresses, and finds the local store's folder."""

import ipaddress
import os
from pathlib import Path
from urllib.parse import urlsplit

from neurond.errors import invalid

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_HTTP_PORT = 50080
SEVERAL = ("dns:///", "ipv4:")  # before a name that resolves to several servers, or a list of them


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise invalid("address", f"write HOST:PORT, as in {DEFAULT_ADDRESS}, not {address!r}")
    return host, int(port)


def target_of(address: str) -> str:
    """The address as gRPC takes it, which is not as a URL."""
    return address.removeprefix("https://").removeprefix("http://").rstrip("/")


def addresses_in(target: str) -> list[str]:
    """Each HOST:PORT of a server's address, in any form that a client takes."""
    return target_of(target).removeprefix(SEVERAL[0]).removeprefix(SEVERAL[1]).split(",")


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The host as an IP address, or None if it is a name."""
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_loopback(address: str) -> bool:
    host = split_address(address)[0]
    return ip.is_loopback if (ip := ip_of(host)) else host.lower() == "localhost"


def console_link(url: str, code: str, host: str = "127.0.0.1") -> str:
    """The code goes in the fragment, which browsers never send. `host` stands in for one such as 0.0.0.0."""
    parts = urlsplit(url.rstrip("/"))
    if (ip := ip_of(parts.hostname or "")) and ip.is_unspecified:
        named = ip_of(host)
        host = "127.0.0.1" if named and named.is_unspecified else host
        parts = parts._replace(netloc=f"{host}:{parts.port}")
    return f"{parts.geturl()}/#code={code}" if code else f"{parts.geturl()}/"


def store_folder(home: str | os.PathLike[str] | None = None) -> Path:
    """`home` if given, else NEUROND_HOME, else the user's data folder."""
    import platformdirs

    chosen = home or os.environ.get("NEUROND_HOME") or platformdirs.user_data_path("neurond")
    return Path(chosen).expanduser().absolute()
