"""Local mode: the same service, started privately. Only this module loads the server's code."""

import importlib
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from urllib.parse import quote

from neurond._transport import forking as _forking
from neurond.errors import DamagedError, NeurondError, PreconditionError
from neurond.protocol.server_options import ServerOptions


def server_module(name: str) -> ModuleType:
    with _needing_the_extra():
        return importlib.import_module(f"neurond_server.{name}")


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise PreconditionError(
            f"only the client is installed, without {error.name}. To use a server, set NEUROND_SERVER. To "
            "train on this machine, install neurond's server extra: in its checkout, pip install '.[server]'",
            "NO_SERVER_EXTRA",
        ) from None


class LocalServer:
    """Listens on a socket in a folder that only this user can enter, or failing that, behind a token."""

    def __init__(self, home: Path) -> None:
        _forking.check_usable()
        module, errors = server_module("app.server"), server_module("common.errors")
        self._process, self._socket = os.getpid(), _private_socket_path()
        self.token = "" if self._socket else secrets.token_hex(24)
        tokens = server_module("service.access").OwnTokens(self.token, self.token) if self.token else None
        try:
            self._server = module.Server(ServerOptions(home=home), local=True, tokens=tokens)
        except BaseException as error:
            self._remove_socket()
            if isinstance(error, errors.DamagedError):
                raise DamagedError(str(error), "DATA_LOSS") from None
            if isinstance(error, (OSError, errors.ServiceError)):
                raise NeurondError(f"cannot open the store in {home}: {error}", "UNAVAILABLE") from None
            raise
        _forking.busy.add(self)
        if self._socket:
            self.address = f"unix:{quote(str(self._socket))}"
            self._server.grpc.listen(self.address)
        else:
            self.address = f"127.0.0.1:{self._server.grpc.listen('127.0.0.1:0')}"
        self._server.start()

    def prepare_for(self, rpc: str) -> None:
        """Load what this RPC needs, on the caller's thread, where that counts against no deadline."""
        with _needing_the_extra():
            self._server.prepare_for(rpc)

    def stop(self) -> None:
        if self._process == os.getpid():  # a forked child leaves it to its parent
            self._server.stop()
            self._remove_socket()
            _forking.busy.discard(self)

    def _remove_socket(self) -> None:
        if self._socket:
            shutil.rmtree(self._socket.parent, ignore_errors=True)


def _private_socket_path() -> Path | None:
    """None if the temporary folder's disk is full, or its path is too long for a socket's."""
    with suppress(OSError), ExitStack() as undo, socket.socket(socket.AF_UNIX) as trial:
        path = Path(tempfile.mkdtemp(prefix="neurond-"), "socket")
        undo.callback(path.parent.rmdir)
        trial.bind(str(path))
        path.unlink()
        undo.pop_all()
        return path
    return None
