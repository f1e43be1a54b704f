"""What the parts of the store share while they work in one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import sqlalchemy as sql

from neurond_server.common.patterns import NamePattern, pattern_of
from neurond_server.store.schema import blobs, metadata, overall
from nn_core.errors import InputError

Row: TypeAlias = Any  # a result row, whose fields depend on the query


@dataclass
class Session:
    connection: sql.Connection
    now: Callable[[], float]  # by the database's clock, since machines' own may differ
    adopted_blobs: list[str] = field(default_factory=list)  # that rows have come to refer to
    dropped_blobs: list[str] = field(default_factory=list)  # that rows no longer refer to

    def one(self, table: sql.Table, **keys: object) -> Row | None:
        return self.connection.execute(sql.select(table).filter_by(**keys)).first()

    def all(self, query: sql.Select[Any]) -> Sequence[Row]:
        return self.connection.execute(query).all()

    def column(self, column: sql.Column[Any], *conditions: sql.ColumnElement[bool]) -> Sequence[Any]:
        return self.connection.scalars(sql.select(column).where(*conditions)).all()

    def referenced_blobs(self) -> set[str]:
        """Every blob that some row refers to."""
        holders = [sql.select(table.c.blob) for table in metadata.sorted_tables if "blob" in table.c]
        return set(self.connection.scalars(sql.union(*holders)))

    def known_blobs(self) -> set[str]:
        """Those that rows refer to, and those on record that are about to be adopted or deleted."""
        return self.referenced_blobs() | set(self.column(blobs.c.name))

    def pairs(self, query: sql.Select[Any]) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.all(query)}

    def count(self, table: sql.Table, *conditions: sql.ColumnElement[bool]) -> int:
        return self.connection.scalar(sql.select(sql.func.count()).select_from(table).where(*conditions)) or 0

    def insert(self, table: sql.Table, **values: object) -> None:
        self.connection.execute(sql.insert(table), values)
        if "blob" in table.c:
            self.adopted_blobs.append(str(values["blob"]))

    def update(self, table: sql.Table, *conditions: sql.ColumnElement[bool], **values: object) -> int:
        """Returns how many rows matched."""
        return self.connection.execute(sql.update(table).where(*conditions).values(**values)).rowcount

    def delete(self, table: sql.Table, *conditions: sql.ColumnElement[bool]) -> None:
        """Delete rows, and with them the blobs that they refer to."""
        if "blob" in table.c:
            self.dropped_blobs += self.column(table.c.blob, *conditions)
        self.connection.execute(sql.delete(table).where(*conditions))

    def count_change(self, network: str = "") -> None:
        """Tell every server that what it holds in memory may be out of date: all of it, or one network's."""
        self.update(overall, changes=overall.c.changes + 1, changed_network=network)

    def covered(self, patterns: sql.Column[str], within: NamePattern) -> sql.ColumnElement[bool]:
        """The condition that a column holds a pattern which `within` covers."""
        found = self.connection.scalars(sql.select(patterns).distinct())
        return patterns.in_([text for text in found if within.covers(pattern_of(text))])

    def page(
        self, query: sql.Select[Any], key: sql.Column[Any], size: int, token: str, *, descending: bool = False
    ) -> tuple[Sequence[Row], str]:
        """One page in the order of `key`, and the token for the next: this page's last key."""
        if size < 0:
            raise InputError(f"must be 0 or more, not {size}", "page_size")
        size = min(size or 100, 1000)
        if token:
            try:
                after = key.type.python_type(token[:100] if key.type.python_type is str else token[:18])
            except ValueError:
                raise InputError("must be the next_page_token of an earlier page", "page_token") from None
            if isinstance(after, int):
                after = max(0, min(after, 2**31 - 1))  # PostgreSQL refuses what the column cannot hold
            query = query.where(key < after if descending else key > after)
        rows = self.all(query.order_by(key.desc() if descending else key).limit(size + 1))
        return rows[:size], str(rows[size - 1]._mapping[key]) if len(rows) > size else ""


def matching(names: sql.Column[str], within: NamePattern) -> sql.ColumnElement[bool]:
    """The condition that a column holds a name which matches. SQLite's LIKE would ignore letter case."""
    return sql.true() if within.is_everything else names.regexp_match(within.regex)
