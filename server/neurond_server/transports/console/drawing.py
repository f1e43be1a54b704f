"""Draws a report in a child process, since Matplotlib would hold the GIL and stall predictions."""

import hashlib
import os
import pickle
import subprocess
import sys
import threading

from markupsafe import Markup

from neurond.report.content import Content
from neurond_server.transports.console.recent import Recent

_SECONDS = 120
_DRAWN = Recent[bytes, Markup](32)
_TURN = threading.Lock()


def drawn_report(content: Content) -> Markup:
    """A report's sections. The same content is drawn only once."""
    key = hashlib.sha256(pickled := pickle.dumps(content)).digest()
    if found := _DRAWN.get(key):
        return found
    with _TURN:
        return _DRAWN.get(key) or _DRAWN.put(key, _draw_in_child(pickled))


def _draw_in_child(pickled: bytes) -> Markup:
    command = [sys.executable, "-P", "-m", __name__]
    # Its errors could quote a user's rows, so they stay out of the log.
    done = subprocess.run(command, input=pickled, capture_output=True, check=True, timeout=_SECONDS)
    return Markup(done.stdout.decode())


if __name__ == "__main__":
    os.nice(10)
    from neurond.report.page import render

    sys.stdout.buffer.write(render(pickle.load(sys.stdin.buffer), "sections.html").encode(errors="replace"))
