"""Previews of tables, and the inputs of a version."""

from __future__ import annotations

from dataclasses import dataclass

from neurond.results.tabular import Listing, Result


@dataclass(frozen=True, repr=False)
class ColumnPreview(Result):
    """How training would read one column, with some of its cells."""

    name: str
    kind: str
    role: str
    reason: str
    examples: list[str]


@dataclass(frozen=True, repr=False)
class TablePreview(Result):
    """How training would read a table, judging by its first `rows`."""

    rows: int
    partial: bool  # whether the table may go on beyond them
    columns: Listing[ColumnPreview]
    task: str
    remarks: list[str]
    classes: int


@dataclass(frozen=True, repr=False)
class InputColumn(Result):
    """One column that a version reads, with what training saw in it."""

    name: str
    kind: str
    width: int
    typical: str
    bounds: list[str]
    levels: list[str]
