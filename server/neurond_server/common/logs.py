"""Structured logs: a JSON object per line on stderr. Tokens and users' rows never go in."""

import json
import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from neurond_server.common.errors import as_failure, log
from nn_core.errors import InputError, listed, quoted

_LEVELS = ("info", "warning", "error")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        entry |= getattr(record, "fields", {})
        if record.exc_info and record.exc_info[0]:  # an exception's own text may quote a row
            entry |= {
                "error": record.exc_info[0].__name__,
                "trace": "".join(traceback.format_tb(record.exc_info[2])),
            }
        return json.dumps(entry)


def configure(level: str) -> None:
    if level.lower() not in _LEVELS:
        raise InputError(f"{quoted(level)} is unknown; choose from {listed(_LEVELS)}", "log_level")
    _take_over(level.upper())


def _take_over(level: str) -> None:
    """Send warnings and crashes through the log too, since Python's own output could quote a user's rows."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    log.setLevel(level)
    sys.excepthook = lambda _type, error, _trace: log.error("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.error("a thread crashed", exc_info=crash.exc_value)


@contextmanager
def tolerating(event: str) -> Iterator[None]:
    """Log an error as a warning and carry on. This is for work that will be tried again later."""
    try:
        yield
    except Exception as error:
        cause = as_failure(error).message  # in the text too, which is all that local mode prints
        log.warning("%s: %s", event, cause, extra={"fields": {"event": event, "error": cause}})
