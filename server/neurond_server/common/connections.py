"""How many connections a process may hold, which depends on how many files it may open."""

import resource
from contextlib import suppress

_MOST = 10_000  # to one port


class ConnectionLimits:
    """Each port's share of the files. The store needs the rest."""

    def __init__(self) -> None:
        self._share_out()

    def widen(self) -> None:
        """Raise the soft limit on files, for child processes too. It is often 1,024, to suit `select`."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # macOS has a ceiling below its hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 3 * _MOST)), hard))
        self._share_out()

    def _share_out(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.http, self.grpc, self.probes = (min(files // each, _MOST) for each in (2, 3, 20))


CONNECTIONS = ConnectionLimits()
