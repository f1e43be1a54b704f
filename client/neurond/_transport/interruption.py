"""Interrupts a waiting thread from another thread, as Ctrl-C interrupts the main one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Result = TypeVar("Result")


class Interrupted(BaseException):
    """Like KeyboardInterrupt it is raised once, so code that tidies up after it can still call the server."""


class Cancellable(Protocol):
    def cancel(self) -> bool: ...


class Interruption:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending = False
        self._awaited: Cancellable | None = None

    def request(self) -> None:
        """From any thread: end the wait that is under way, or else the next one."""
        with self._lock:
            self._pending, awaited = True, self._awaited
        if awaited:
            awaited.cancel()

    def wait(self, awaited: Cancellable, block: Callable[[], Result]) -> Result:
        with self._lock:
            self._awaited = awaited
            if self._pending:
                awaited.cancel()
        try:
            return block()
        finally:
            with self._lock:
                pending, self._pending, self._awaited = self._pending, False, None
            if pending:
                raise Interrupted from None


# Set only in the threads that work for an AsyncClient.
current: ContextVar[Interruption | None] = ContextVar("interruption", default=None)


def wait(awaited: Cancellable, block: Callable[[], Result]) -> Result:
    """Call `block`, which ends early if `awaited` is cancelled."""
    interruption = current.get()
    return interruption.wait(awaited, block) if interruption else block()


@contextmanager
def deferred() -> Iterator[None]:
    """Leave any interruption for the first wait after this block."""
    token = current.set(None)
    try:
        yield
    finally:
        current.reset(token)
