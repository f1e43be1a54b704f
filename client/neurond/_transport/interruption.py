"""Ends a thread's wait for gRPC: the main thread's at Ctrl-C, and any other's when a thread asks."""

import signal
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
    if interruption := current.get():
        return interruption.wait(awaited, block)
    # The handler may run in the middle of gRPC's code, so it leaves the cancelling to a thread.
    with ctrl_c_postponed(lambda: threading.Thread(target=awaited.cancel, daemon=True).start()):
        return block()


@contextmanager
def ctrl_c_postponed(on_press: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Raise KeyboardInterrupt only once this block ends. A program's own handler is left alone.

    Raised within grpcio, it can leave a channel's lock held, and every later stream then waits for ever.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = False

    def note_press(*_: object) -> None:
        nonlocal pressed
        pressed = True
        on_press()

    signal.signal(signal.SIGINT, note_press)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None


@contextmanager
def deferred() -> Iterator[None]:
    """Leave any interruption for the first wait after this block."""
    token = current.set(None)
    try:
        yield
    finally:
        current.reset(token)
