"""What a forked process may do with gRPC.

gRPC survives a fork only if it was idle. Even then the child must not touch the channels and calls that it
inherits: their sockets are the parent's, and their locks may belong to threads that it does not have.
"""

import os
import time

from neurond.errors import PreconditionError

_SETTLING_SECONDS = 0.1

# The calls and local servers that are keeping gRPC busy.
busy: set[object] = set()
_was_busy_at_fork = False


def check_usable() -> None:
    if _was_busy_at_fork:
        raise PreconditionError(
            "this process was forked while a neurond call, stream or local server was running, and gRPC "
            "does not survive that. Open the client after the fork (in gunicorn, without --preload), or "
            "use multiprocessing's spawn method",
            "FORKED",
        )


def abandon(inherited: object) -> None:
    """Keep its destructors from ever running, even at exit."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _let_calls_end() -> None:
    """A stream stays busy for a moment after its last reply has been read."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while busy and time.monotonic() < deadline:
        time.sleep(0.002)


def _in_the_child() -> None:
    global _was_busy_at_fork
    if busy:
        _was_busy_at_fork = True
        abandon(list(busy))
        busy.clear()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_let_calls_end, after_in_child=_in_the_child)
