"""Opening and closing a client."""

import os
from collections.abc import Callable
from typing import Self, TypeAlias, TypeVar

from neurond._inputs.tables import Pieces, can_repeat
from neurond._transport.connection import connect, connect_locally, tls_files
from neurond.protocol.addresses import addresses_in, store_folder

PathLike: TypeAlias = str | os.PathLike[str]
Reply = TypeVar("Reply")


class ClientBase:
    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca: PathLike | None = None,
        cert: PathLike | None = None,
        key: PathLike | None = None,
        insecure: bool | None = None,
        home: PathLike | None = None,
        timeout: float = 60.0,
    ) -> None:
        """Connect to `server`, HOST:PORT. With none, start one privately on the store in `home`.

        A server of the store in `home` needs no `token`, since the client finds it there.
        `ca` is a certificate to trust, and turns TLS on, as does https:// before the address. `cert`
        and `key` identify this client. `insecure` lets a token go unencrypted to another machine. Each
        argument defaults to its variable, such as NEUROND_SERVER. `timeout` is for single calls.
        """
        server = server or (None if home else os.environ.get("NEUROND_SERVER"))
        if server:
            files = tls_files(ca=ca, cert=cert, key=key)
            if insecure is None:
                insecure = os.environ.get("NEUROND_INSECURE", "").lower() in ("1", "true", "yes")
            token = token or os.environ.get("NEUROND_TOKEN", "")
            home = None if token else store_folder(home)
            self._connection = connect(server, timeout, token, insecure, files, home)
            self.location = f"the server at {server}"
            self._host = addresses_in(server)[0].rpartition(":")[0]
        else:
            self._connection = connect_locally(store_folder(home), timeout)
            self.location = f"the local store in {store_folder(home)}"
            self._host = "127.0.0.1"
        self._stub, self._call = self._connection.stub, self._connection.call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """In local mode this stops the private server, and interrupts any job of its own."""
        self._connection.close()

    def _attempt(self, action: Callable[[], Reply], *tables: Pieces | None) -> Reply:
        """Run a streaming call, with retries if its tables can be read a second time."""
        return self._connection.retrying(action) if can_repeat(*tables) else action()
