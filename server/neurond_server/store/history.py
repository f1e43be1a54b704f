"""The record of who moved each alias, and why."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql

from neurond.v1.resources_pb2 import AliasMove
from neurond_server.common.times import timestamp
from neurond_server.store.schema import alias_history
from neurond_server.store.transaction import Session


class Cause(NamedTuple):
    """What made an alias move. The fields are those of AliasMove."""

    action: str
    author: str = ""
    reason: str = ""
    token_name: str = ""


class History:
    def __init__(self, session: Session) -> None:
        self._session = session

    def add(self, network_id: str, alias: str, previous: int, version: int, cause: Cause) -> None:
        last = sql.select(sql.func.max(alias_history.c.entry)).filter_by(network_id=network_id)
        self._session.insert(
            alias_history,
            network_id=network_id,
            entry=(self._session.all(last)[0][0] or 0) + 1,
            alias=alias,
            version=version,
            previous=previous,
            created=self._session.now(),
            **cause._asdict(),
        )

    def page(self, network_id: str, size: int, token: str) -> tuple[list[AliasMove], str]:
        query = sql.select(alias_history).filter_by(network_id=network_id)
        rows, token = self._session.page(query, alias_history.c.entry, size, token, descending=True)
        names = ("alias", "version", "previous", *Cause._fields)
        moves = [
            AliasMove(**{name: getattr(row, name) for name in names}, create_time=timestamp(row.created))
            for row in rows
        ]
        return moves, token

    def forget(self, network_id: str, versions: Collection[int]) -> None:
        """Drop the moves to these versions."""
        self._session.delete(
            alias_history, alias_history.c.network_id == network_id, alias_history.c.version.in_(versions)
        )
