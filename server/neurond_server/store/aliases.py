"""Where aliases point. Each is a stack of moves, whose top is the latest that has not been undone."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sql

from neurond_server.store.schema import alias_moves, versions

POINTS_AT = (alias_moves.c.network_id == versions.c.network_id) & (alias_moves.c.version == versions.c.number)


def is_on_top(network_ids: Collection[str] | sql.Select[Any]) -> sql.ColumnElement[bool]:
    """The condition that a row of `alias_moves` says where an alias of these networks points now."""
    moves, stack = alias_moves.c, alias_moves.alias().c
    tops = sql.select(stack.network_id, stack.alias, sql.func.max(stack.move))
    tops = tops.where(stack.network_id.in_(network_ids), ~stack.undone).group_by(
        stack.network_id, stack.alias
    )
    return sql.tuple_(moves.network_id, moves.alias, moves.move).in_(tops)
