"""Structured logs: a JSON object per line on stderr. Tokens and users' rows never go in."""

import json
import logging
import traceback
from datetime import UTC, datetime

from neurond_server.errors import log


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
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler])
    log.setLevel(level.upper())
