"""Local mode: the same service, started privately. This is the client's one door to the server."""

import importlib
import tempfile
from pathlib import Path
from types import ModuleType

from neurond.errors import DamagedError, NeurondError, PreconditionError


def server_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"neurond_server.{name}")
    except ModuleNotFoundError as error:
        raise PreconditionError(
            f"this is the thin client, without {error.name}. To use a server, set NEUROND_SERVER. To "
            "train on this machine, install neurond's server extra: in its checkout, pip install '.[server]'",
            "NO_SERVER_EXTRA",
        ) from None


class LocalServer:
    """Listens on a socket in a folder that only this user can enter."""

    def __init__(self, home: Path) -> None:
        module = server_module("server")
        try:
            self._server = module.Server(home, local=True)
        except server_module("errors").DamagedError as error:
            raise DamagedError(str(error), "DATA_LOSS") from None
        except (OSError, server_module("errors").ServiceError) as error:
            raise NeurondError(f"cannot open the store in {home}: {error}", "UNAVAILABLE") from None
        self._folder = tempfile.TemporaryDirectory(prefix="neurond-")
        self.address = f"unix:{self._folder.name}/socket"
        self._server.listen(self.address)
        self._server.start()

    def stop(self) -> None:
        self._server.stop()
        self._folder.cleanup()
