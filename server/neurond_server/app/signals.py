"""Waiting for the signal to stop."""

import signal
import time


class StopSignals:
    """Once it is made, SIGINT and SIGTERM only end its `wait`."""

    def __init__(self) -> None:
        self.received: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: self.received.append(received))

    def wait(self) -> None:
        while not self.received:  # a signal that lands on another thread would not end a longer wait
            time.sleep(0.1)
