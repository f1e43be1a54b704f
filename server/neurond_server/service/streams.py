"""Limits each token's open streams, since each stream holds a thread."""

import threading

from neurond_server.common.errors import BusyError
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import Caller
from neurond_server.service.calls import Call
from neurond_server.service.permissions import Role

_SHARED_ALLOWANCES = 3


def most_streams() -> int:
    """The most that can be open at once: those that tokens share, and those of the server's admin token."""
    return (_SHARED_ALLOWANCES + 1) * LIMITS.streams


class OpenStreams:
    """Each token may open `LIMITS.streams`. The server's admin token always can, and the others share a pool.

    None of those may hold more of the pool than is still free, so a few busy tokens cannot fill it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: dict[Caller, set[Call]] = {}

    def __len__(self) -> int:
        with self._lock:
            return sum(map(len, self._calls.values()))

    def add(self, call: Call) -> None:
        """Count a stream until it ends. Raises if its token has too many."""
        caller = call.caller
        with self._lock:
            caller.check_unrevoked()  # or `end_all` may have just missed it
            held = len(self._calls.get(caller, ()))
            LIMITS.check("streams", held + 1, "too many streams are open, so try later")
            if _shares_pool(caller) and held >= self._free():
                problem = "this token has its share of the server's streams, so try later"
                raise BusyError(f"{problem}; the limit `streams` sets their number")
            self._calls.setdefault(caller, set()).add(call)
        if not call.on_end(lambda: self._remove(call)):
            self._remove(call)

    def end_all(self, caller: Caller) -> None:
        with self._lock:
            calls = list(self._calls.get(caller, ()))
        for call in calls:
            call.cancel()

    def _free(self) -> int:
        taken = sum(len(calls) for caller, calls in self._calls.items() if _shares_pool(caller))
        return _SHARED_ALLOWANCES * LIMITS.streams - taken

    def _remove(self, call: Call) -> None:
        with self._lock:
            self._calls[call.caller].remove(call)
            if not self._calls[call.caller]:
                del self._calls[call.caller]


def _shares_pool(caller: Caller) -> bool:
    return caller.is_named or caller.role is not Role.ADMIN
