"""The console's passes: one-time codes, and the sessions that they open. Only hashes are stored."""

import time
from typing import NamedTuple

import sqlalchemy as sql

from neurond_server.store.schema import console_passes
from neurond_server.store.transaction import Session


class Pass(NamedTuple):
    token_name: str  # of the token that it stands for
    seal: bytes  # which ties it to that token's secret
    ends: float  # by this machine's clock


class Passes:
    def __init__(self, session: Session) -> None:
        self._session = session

    def add(self, digest: bytes, token_name: str, seal: bytes, seconds: float, *, is_session: bool) -> None:
        now = self._session.now()
        self._session.delete(console_passes, console_passes.c.ends < now)
        about = {"is_session": is_session, "token_name": token_name, "seal": seal, "ends": now + seconds}
        self._session.insert(console_passes, digest=digest, **about)
        if is_session:
            self._session.count_change()

    def remove(self, digest: bytes) -> None:
        self._session.delete(console_passes, console_passes.c.digest == digest)
        self._session.count_change()

    def by_digest(self, *, is_session: bool) -> dict[bytes, Pass]:
        """The sessions, or the codes, that have not expired."""
        now = self._session.now()
        query = sql.select(console_passes).filter_by(is_session=is_session).where(console_passes.c.ends > now)
        return {
            row.digest: Pass(row.token_name, row.seal, time.time() + row.ends - now)
            for row in self._session.all(query)
        }
