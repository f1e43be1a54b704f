"""What every transport does for a call: check its token, limit open streams, log it and measure it."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from neurond_server.common.errors import log
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import PREDICT_METHODS, PUBLIC_METHODS, Caller, Tokens, check_method

Observer = Callable[[str, str, float], None]  # is given each call's method, status and seconds


class Call(NamedTuple):
    """What a service knows of a call besides its messages, whichever transport carries it."""

    caller: Caller
    is_active: Callable[[], bool]  # whether the caller is still there
    on_end: Callable[[Callable[[], None]], bool]  # adds a callback; returns False if the call has ended


class CallPolicy:
    """A server has one, which all its transports share. With no `tokens`, every caller is the admin."""

    def __init__(self, tokens: Tokens | None, observe: Observer | None) -> None:
        self._tokens, self._observe = tokens, observe
        self._lock = threading.Lock()
        self._streams = Counter(dict.fromkeys(Caller, 0))  # no key is added later, so reading needs no lock

    @property
    def open_streams(self) -> int:
        return self._streams.total()

    def authorize(self, method: str, authorization: str) -> Caller:
        """Who is calling. Raises unless they may call `method`. Use it before reading the request."""
        if method in PUBLIC_METHODS:
            return Caller.ANONYMOUS
        caller = self._tokens.identify(authorization) if self._tokens else Caller.ADMIN
        check_method(caller, method)
        return caller

    def count_stream(self, call: Call) -> None:
        """Count a stream against the limit until it ends.

        Each stream holds a thread. Each token has its own allowance, so neither can shut the other out.
        """

        def release() -> None:
            with self._lock:
                self._streams[call.caller] -= 1

        with self._lock:
            LIMITS.check("streams", self._streams[call.caller] + 1, "too many streams are open, so try later")
            self._streams[call.caller] += 1
        if not call.on_end(release):
            release()

    def record(self, method: str, code: str, seconds: float, peer: Callable[[], str]) -> None:
        """Measure and log a call that has ended. Predictions are so many that only failed ones are logged."""
        if self._observe:
            self._observe(method, code, seconds)
        if (code != "OK" or method not in PREDICT_METHODS) and log.isEnabledFor(logging.INFO):
            fields = {"method": method, "code": code, "ms": round(1000 * seconds, 1), "peer": peer()}
            log.info("call", extra={"fields": fields})
