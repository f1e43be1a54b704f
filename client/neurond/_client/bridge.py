"""Turning the blocking client's methods into coroutines, each run on a thread that cancelling interrupts."""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

from neurond._transport import interruption as _interruption

Arguments = ParamSpec("Arguments")
Blocking = TypeVar("Blocking", covariant=True)
Result = TypeVar("Result")
Made = TypeVar("Made")

Method: TypeAlias = Callable[Concatenate[Blocking, Arguments], Result]
AsyncMethod: TypeAlias = "Callable[Concatenate[Bridge[Blocking], Arguments], Coroutine[Any, Any, Result]]"
Submit: TypeAlias = Callable[[Callable[[], Any]], Future[Any]]

_SHORT_CALLS = 32  # at once, for each client; more take turns


class Bridge(Generic[Blocking]):
    """The base of an async wrapper. `get_blocking` returns the wrapped object, and may itself block."""

    def __init__(self, get_blocking: Callable[[], Blocking]) -> None:
        self._get_blocking = get_blocking
        # By process id, since a forked child has none of its parent's threads.
        self._pools = defaultdict[int, ThreadPoolExecutor](
            lambda: ThreadPoolExecutor(_SHORT_CALLS, "neurond")
        )


def short(method: Method[Blocking, Arguments, Result]) -> "AsyncMethod[Blocking, Arguments, Result]":
    """Wrap a method that returns quickly. Such calls share a pool of threads."""

    @functools.wraps(method)
    async def wrapper(self: Bridge[Blocking], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await run(_bound(self, method, *args, **kwargs), self._pools[os.getpid()].submit)

    return wrapper


def long(method: Method[Blocking, Arguments, Result]) -> "AsyncMethod[Blocking, Arguments, Result]":
    """Wrap a method that may take long. Each call gets its own thread, so that it delays no other."""
    return opening(method, lambda result: result)


def opening(
    method: Method[Blocking, Arguments, Made],
    wrap: Callable[[Made], Result],
    undo: Callable[[Made], object] = lambda _: None,
) -> "AsyncMethod[Blocking, Arguments, Result]":
    """Wrap a method that returns a handle. `undo` disposes of the handle if the caller was cancelled."""

    @functools.wraps(method)
    async def wrapper(self: Bridge[Blocking], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return wrap(await run(_bound(self, method, *args, **kwargs), undo=undo))

    return wrapper


def stream(
    method: Method[Blocking, Arguments, Iterator[Result]],
) -> Method[Bridge[Blocking], Arguments, AsyncIterator[Result]]:
    """Wrap a method that returns an iterator, none of whose items is None."""

    @functools.wraps(method)
    async def wrapper(
        self: Bridge[Blocking], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> AsyncIterator[Result]:
        items = await run(_bound(self, method, *args, **kwargs))
        while (item := await run(lambda: next(items, None))) is not None:
            yield item

    return wrapper


def _on_its_own_thread(action: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    # A pool's threads are joined at exit, where a forgotten wait for a long job would hang the program.
    threading.Thread(target=work, name="neurond", daemon=True).start()
    return future


async def run(
    action: Callable[[], Result],
    submit: Submit = _on_its_own_thread,
    undo: Callable[[Result], object] = lambda _: None,
) -> Result:
    """Run a blocking action on a thread.

    Cancelling the task interrupts the action and waits for it to clean up. A second cancel does not wait.
    """
    interruption, context = _interruption.Interruption(), contextvars.copy_context()
    context.run(_interruption.current.set, interruption)
    future: Future[Result] = submit(lambda: context.run(action))

    def tidy_up() -> None:
        with suppress(Exception, _interruption.Interrupted):
            undo(future.result())

    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        interruption.request()
        if not future.cancel():
            await asyncio.wrap_future(_on_its_own_thread(tidy_up))
        raise


def _bound(
    bridge: Bridge[Blocking], method: Callable[..., Result], /, *args: Any, **kwargs: Any
) -> Callable[[], Result]:
    positional = [_on_the_loop(each) for each in args]
    named = {name: _on_the_loop(each) for name, each in kwargs.items()}
    return lambda: method(bridge._get_blocking(), *positional, **named)


def _on_the_loop(argument: Any) -> Any:
    """A callback runs on its caller's loop, and may be a coroutine function. Other arguments pass as is."""
    if not callable(argument):
        return argument
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    async def call(*args: object) -> object:
        answer = argument(*args)
        return await answer if inspect.isawaitable(answer) else answer

    def relay(*args: object) -> object:
        future = context.run(asyncio.run_coroutine_threadsafe, call(*args), loop)
        return _interruption.wait(future, future.result)

    return relay
