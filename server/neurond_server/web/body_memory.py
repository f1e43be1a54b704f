"""Bounds the memory of the requests that a process holds whole, however many connections send them."""

from collections import Counter

from neurond_server.common.errors import BusyError
from neurond_server.common.limits import LIMITS, MIB

_MESSAGES = 8  # of the largest size, for all tokens together


class BodyMemory:
    """No token may hold more than is still free, so a few cannot shut out the rest."""

    def __init__(self) -> None:
        self._held = Counter[str]()

    def take(self, token_name: str, size: int) -> None:
        free = _MESSAGES * LIMITS.message_mib * MIB - self._held.total() - size
        if self._held[token_name] + size > free:
            problem = "this token has too many large requests under way, so send fewer at once"
            raise BusyError(f"{problem}; the limit `message_mib` sets the memory for them")
        self._held[token_name] += size

    def give_back(self, token_name: str, size: int) -> None:
        self._held -= Counter({token_name: size})
