"""Named tokens. Only a hash of each secret is stored."""

import sqlalchemy as sql

from neurond.v1.tokens_pb2 import Token
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.patterns import NamePattern, pattern_of
from neurond_server.common.times import timestamp
from neurond_server.store.schema import tokens
from neurond_server.store.transaction import Row, Session
from nn_core.errors import quoted


class Tokens:
    """A caller finds only the tokens whose patterns lie `within` its own."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def create(self, name: str, digest: bytes, role: str, networks: NamePattern, creator: str) -> Token:
        if self._session.one(tokens, name=name):
            message = f"there is or was a token {name!r}, and a name is never used twice; choose another"
            raise ServiceError(Reason.ALREADY_EXISTS, message, "name")
        about = {"role": role, "networks": networks.text, "creator": creator}
        self._session.insert(tokens, name=name, digest=digest, **about, created=self._session.now())
        self._session.count_change()
        return self.get(name, networks)

    def get(self, name: str, within: NamePattern) -> Token:
        if (row := self._session.one(tokens, name=name)) and within.covers(pattern_of(row.networks)):
            return _message(row)
        raise ServiceError(
            Reason.NOT_FOUND, f"there is no token {quoted(name)}; `neurond tokens` lists them", "name"
        )

    def page(self, size: int, token: str, within: NamePattern) -> tuple[list[Token], str]:
        query = sql.select(tokens).where(self._session.covered(tokens.c.networks, within))
        rows, token = self._session.page(query, tokens.c.name, size, token)
        return [_message(row) for row in rows], token

    def revoke(self, name: str, within: NamePattern) -> Token:
        """Its record stays, so that its name in a log or a history never comes to mean another token."""
        if not self.get(name, within).HasField("revoke_time"):
            self._session.update(tokens, tokens.c.name == name, revoked=self._session.now())
            self._session.count_change()
        return self.get(name, within)

    def valid_names(self) -> list[str]:
        return sorted(self._session.column(tokens.c.name, tokens.c.revoked.is_(None)))

    def by_digest(self) -> dict[bytes, Token]:
        return {row.digest: _message(row) for row in self._session.all(sql.select(tokens))}


def _message(row: Row) -> Token:
    return Token(
        name=row.name,
        role=row.role,
        networks=row.networks,
        creator=row.creator,
        create_time=timestamp(row.created),
        revoke_time=None if row.revoked is None else timestamp(row.revoked),
    )
