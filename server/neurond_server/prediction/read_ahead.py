"""Reads a stream on a thread of its own, so that its consumer can take all waiting items at once."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")

_LULL_SECONDS = 0.0003


class ReadAhead(Generic[Item]):
    """Yields the items in order, in groups, and then any error. Reading pauses while `room` is full."""

    def __init__(self, items: Generator[Item, None, None], size: Callable[[Item], int], room: int) -> None:
        self._items, self._size, self._room = items, size, room
        self._changed = threading.Condition()
        self._waiting: list[Item] = []
        self._used, self._over = 0, False
        self._errors: list[BaseException] = []  # at most one

    def __enter__(self) -> Self:
        threading.Thread(target=self._read, name="reader", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._over = True
            self._changed.notify()

    def groups(self, *, linger: bool) -> Iterator[list[Item]]:
        """With `linger`, a group keeps growing while items arrive in quick succession."""
        while group := self._take(linger):
            yield group
        if self._errors:
            raise self._errors.pop()  # if kept, its traceback would hold the rows in a cycle with this object

    def _take(self, linger: bool) -> list[Item]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._over)
            seen = 0
            while linger and seen < len(self._waiting) and self._used < self._room and not self._over:
                seen = len(self._waiting)
                self._changed.wait(_LULL_SECONDS)
            group, self._waiting, self._used = self._waiting, [], 0
            self._changed.notify()
        return group

    def _read(self) -> None:
        try:
            with closing(self._items):
                for item in self._items:
                    if not self._put(item):
                        return
        except BaseException as error:
            self._errors.append(error)
        finally:
            self.__exit__()

    def _put(self, item: Item) -> bool:
        with self._changed:
            self._waiting.append(item)
            self._used += self._size(item)
            if len(self._waiting) == 1 or self._used >= self._room:
                self._changed.notify()
            self._changed.wait_for(lambda: self._used < self._room or self._over)
            return not self._over
