"""Read rows for a trained model, whose schema fixes each column's kind."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurond_server.tables import footprint, limits, raw
from neurond_server.tables.binding import Bound, bind
from neurond_server.tables.formats.detect import Source, read_blocks
from neurond_server.tables.parsing.convert import REFUSALS, convert, convert_lone
from neurond_server.tables.parsing.evidence import Evidence
from neurond_server.tables.raw import Batch, Block
from neurond_server.tables.schema import Schema, find
from nn_core.data.columns import UNNAMED, Column, Kind, concatenate, row_count
from nn_core.errors import InputError


class Row(dict[str, Any]):
    """A lone row's values, by column."""


class Reader:
    """Reads the named columns of a schema. It never changes, so threads can share one."""

    def __init__(self, schema: Schema, columns: Sequence[str]) -> None:
        wanted = set(columns)
        self._schema = schema
        self._fields = [field for field in schema.fields if field.name in wanted]
        self.width = sum(field.width for field in self._fields)
        assert len(self._fields) == len(wanted), "every column must be in the schema"

    def read(self, batch: Batch, *, first_row: int = 0) -> dict[str, Column]:
        """Read one batch. `first_row` rows came before it, which errors count in."""
        limits.check_sent((rows := raw.count_rows(batch)) * self.width)
        if not rows and batch:
            return {field.name: convert([], field) for field in self._fields}
        try:
            # Nearly every call spells its names exactly and has no cell with two readings.
            return {field.name: convert(batch[field.name], field, None, first_row) for field in self._fields}
        except (KeyError, InputError):
            pass
        evidence = Evidence("", self._schema.separator)
        return self._convert(self._bind(Block(batch), (), evidence, first_row), evidence, first_row)

    def read_row(self, batch: Batch) -> Row | None:
        """The values of a lone row that holds no surprise, without the cost of making columns."""
        try:
            return Row({field.name: convert_lone(batch[field.name], field) for field in self._fields})
        except (KeyError, *REFUSALS):
            return None

    def stream(
        self,
        source: Source,
        *,
        keep: Sequence[str] = (),
        on_empty: Callable[[int], None] = lambda _: None,
        takes_rows: bool = False,
    ) -> Iterator[tuple[dict[str, Column], dict[str, list[str]]]]:
        """Read a source in bounded batches, each with the original text of the `keep` columns.

        `on_empty` hears how many rows of empty cells were passed over. A caller that `takes_rows` may get a
        `Row` in place of columns.
        """
        known = [*keep, *(field.name for field in self._schema.fields)]
        evidence, rows, read_ahead, tail = None, 0, False, None
        blocks = read_blocks(source, known)
        for block in self._cut(blocks) if isinstance(source, Path) else blocks:
            on_empty(block.empty_rows)
            if not (count := raw.count_rows(block.columns)):
                continue
            if not isinstance(source, Path):
                limits.check_sent(count * self.width)
                if takes_rows and count == 1 and not keep and (row := self.read_row(block.columns)):
                    yield row, {}
                    rows += 1
                    continue
            if (
                not keep
                and block.named
                and all(isinstance(each, np.ndarray) for each in block.columns.values())
            ):
                yield self.read(block.columns, first_row=rows), {}  # numbers hold no spelling to weigh
                rows += count
                continue
            evidence = evidence or Evidence(block.separator, self._schema.separator)
            kept = {name: find(name, list(block.columns), "keep") for name in keep}
            bound = self._bind(block, kept.values(), evidence, rows)
            if evidence.in_doubt and isinstance(source, Path) and not read_ahead:
                # A file sorted by date may not show a 13th day until a later block.
                self._read_ahead(read_blocks(source, known), kept.values(), evidence)
                read_ahead = True
            texts = {name: raw.texts(block.columns[found]) for name, found in kept.items()}
            yield self._convert(bound, evidence, rows), texts
            tail = next(iter(block.columns.values())), rows
            rows += count
        if tail and isinstance(source, Path):
            raw.refuse_totals(*tail)

    def whole(self, source: Source, check: Callable[[int], None]) -> dict[str, Column]:
        """Read all of a source. `check` hears the growing count of rows, and may refuse it."""
        parts, rows = [], 0
        for table, _ in self.stream(source):
            check(rows := rows + row_count(table))
            parts.append(table)
        if not parts:
            return self.read({UNNAMED: []})
        return {name: concatenate([part[name] for part in parts]) for name in parts[0]}

    def hold(self, source: Source) -> dict[str, Column]:
        """Read all of a source, to train on."""

        def note(rows: int) -> None:  # its parts and their concatenation, as float64
            footprint.note_rows(rows, [footprint.Footprint(16 * rows * self.width, self.width)])

        footprint.note_table(table := self.whole(source, note))
        return table

    def _cut(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """An empty cell stands for a whole vector, so a small block can hold too many rows to convert."""
        step = max(1, limits.CONVERTED_CELLS // max(self.width, 1))
        for block in blocks:
            # The last part is a full one, since a totals row is judged among those above it.
            for end in reversed(range(raw.count_rows(block.columns), 0, -step) or [0]):
                columns = {name: cells[max(end - step, 0) : end] for name, cells in block.columns.items()}
                yield replace(block, columns=columns, empty_rows=block.empty_rows if end <= step else 0)

    def _bind(self, block: Block, keep: Collection[str], evidence: Evidence, first_row: int) -> Bound:
        bound = bind(block, self._schema, self._fields, keep, first_row)
        for parts in bound.values():
            for field, cells in parts:
                evidence.observe(field, cells)
        return bound

    def _read_ahead(self, blocks: Iterator[Block], keep: Collection[str], evidence: Evidence) -> None:
        rows = 0
        for block in blocks:
            self._bind(block, keep, evidence, rows)
            rows += raw.count_rows(block.columns)
            if not evidence.in_doubt:
                return

    def _convert(self, bound: Bound, evidence: Evidence, first_row: int) -> dict[str, Column]:
        columns = {}
        for field in self._fields:
            parts = [
                convert(cells, part, evidence.notation(part), first_row) for part, cells in bound[field.name]
            ]
            spread = field.kind is Kind.VECTOR and bound[field.name][0][0] is not field
            columns[field.name] = (
                np.column_stack([np.asarray(part) for part in parts]) if spread else parts[0]
            )
        return columns
