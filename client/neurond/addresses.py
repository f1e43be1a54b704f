"""Where things are: servers' addresses, and the local store."""

import ipaddress
import os
from pathlib import Path

from neurond.errors import invalid

DEFAULT_ADDRESS = "127.0.0.1:50051"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise invalid("address", f"write HOST:PORT, as in {DEFAULT_ADDRESS}, not {address!r}")
    return host, int(port)


def is_loopback(address: str) -> bool:
    host = split_address(address)[0]
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def store_folder(home: str | os.PathLike[str] | None = None) -> Path:
    """`home` if given, else NEUROND_HOME, else the user's data folder."""
    import platformdirs

    chosen = home or os.environ.get("NEUROND_HOME") or platformdirs.user_data_path("neurond")
    return Path(chosen).expanduser().absolute()
