"""Limits each token's open streams, since each stream holds a thread."""

import threading
from collections import Counter

from neurond_server.common.errors import BusyError
from neurond_server.common.limits import LIMITS
from neurond_server.common.processes import Processes, ProcessTask
from neurond_server.service.access import Caller
from neurond_server.service.calls import Call

SPARE_THREADS = 32  # for unary calls, when every stream allowed is open
_SHARED_ALLOWANCES = 3
_OWNERS = ("", "admin")  # the names of the callers that do not share the pool


def threads_needed() -> int:
    """By a transport: one for each stream that tokens share or the admin token opens, and the spare ones."""
    return (_SHARED_ALLOWANCES + 1) * LIMITS.streams + SPARE_THREADS


class OpenStreams:
    """Each token may open `LIMITS.streams`. The server's admin token always can, and the others share a pool.

    None of those may hold more of the pool than is still free, so a few busy tokens cannot fill it. The
    streams of all the server's processes count.
    """

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._lock = threading.RLock()
        self._calls: dict[Caller, set[Call]] = {}

    def __len__(self) -> int:
        with self._lock:
            return sum(map(len, self._calls.values()))

    def counts(self) -> Counter[str]:
        """This process's streams, by their token's name."""
        with self._lock:
            return Counter(call.caller.name for calls in self._calls.values() for call in calls)

    def add(self, call: Call) -> None:
        """Count a stream until it ends. Raises if its token has too many."""
        caller, elsewhere = call.caller, self._processes.ask_others(ProcessTask.COUNT_STREAMS)
        with self._lock:
            caller.check_unrevoked()  # or `end_all` may have just missed it
            counts = sum(elsewhere, self.counts())
            LIMITS.check("streams", counts[caller.name] + 1, "too many streams are open, so try later")
            pooled = sum(count for name, count in counts.items() if name not in _OWNERS)
            free = _SHARED_ALLOWANCES * LIMITS.streams - pooled
            if caller.name not in _OWNERS and counts[caller.name] >= free:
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

    def _remove(self, call: Call) -> None:
        with self._lock:
            self._calls[call.caller].remove(call)
            if not self._calls[call.caller]:
                del self._calls[call.caller]
