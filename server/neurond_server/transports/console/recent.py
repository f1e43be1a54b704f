"""A small cache for what never changes. Nothing in the console depends on a hit."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Keeps the `size` values that were put last."""

    def __init__(self, size: int) -> None:
        self._size, self._lock, self._values = size, threading.Lock(), OrderedDict[Key, Value]()

    def get(self, key: Key) -> Value | None:
        return self._values.get(key)

    def discard(self, key: Key) -> None:
        with self._lock:
            self._values.pop(key, None)

    def put(self, key: Key, value: Value) -> Value:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value
