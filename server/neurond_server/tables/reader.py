"""Read rows for a trained model, whose schema fixes each column's kind."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurond_server.common.limits import LIMITS
from neurond_server.tables import footprint, limits, raw
from neurond_server.tables.binding import Bound, bind, refuse_misspelt_keys
from neurond_server.tables.formats.detect import read_blocks
from neurond_server.tables.nested import expand_wanted
from neurond_server.tables.parsing.convert import PARSERS, convert, lone_cell
from neurond_server.tables.parsing.evidence import Evidence
from neurond_server.tables.parsing.parser import REFUSALS
from neurond_server.tables.parsing.splits import read_columns
from neurond_server.tables.raw import Batch, Block
from neurond_server.tables.remarks import Remark
from neurond_server.tables.schema import Notation, Schema, find, match
from neurond_server.tables.sent import as_sent
from neurond_server.tables.source import Source, options_of
from nn_core.data.columns import UNNAMED, Column, Kind, concatenate, row_count
from nn_core.errors import InputError


class Row(dict[str, Any]):
    """One row's values, by column."""


class Reader:
    """Reads the named columns of a schema. It never changes, so threads can share one."""

    def __init__(self, schema: Schema, columns: Sequence[str], *, stands_alone: bool = False) -> None:
        wanted = set(schema.sources(columns))
        self._schema, self._stands_alone = schema, stands_alone
        self._fields = [field for field in schema.fields if field.name in wanted]
        self.width = sum(field.width * len(field.outputs) for field in self._fields)
        assert len(self._fields) == len(wanted), "every column must be in the schema"
        self.reads_rows = not any(field.split for field in self._fields)  # whether `read_rows` can be used
        self._parsers = [(field.name, PARSERS[field.kind].__call__, field) for field in self._fields]

    def read(self, batch: Batch, *, first_row: int = 0) -> dict[str, Column]:
        """Read one batch. `first_row` rows came before it, which errors count in."""
        limits.check_sent((rows := raw.count_rows(batch)) * self.width)
        if not rows and batch:
            return self._read_exactly({field.name: [] for field in self._fields}, first_row)
        refuse_misspelt_keys(batch, self._schema, self._fields, first_row)
        try:
            return self._read_exactly(batch, first_row)
        except (KeyError, InputError):
            pass
        evidence = Evidence("", self._schema.separator)
        return self._convert(
            self._bind(self._expanded(Block(batch)), (), evidence, first_row), evidence, first_row
        )

    def _read_exactly(self, batch: Batch, first_row: int) -> dict[str, Column]:
        """Nearly every call spells its names exactly and has no cell with two readings."""
        columns: dict[str, Column] = {}
        for field in self._fields:
            columns |= read_columns(batch[field.name], field, None, first_row)
        return columns

    def read_rows(self, records: Sequence[Any]) -> list[Row] | None:
        """The values of a few objects, without the cost of making columns. None if they hold any surprise."""
        first = records[0]
        if type(first) is not dict or len(first) > LIMITS.columns:
            return None
        if len(records) > 1 and any(
            type(each) is not dict or len(each) > len(self._fields) for each in records
        ):
            return None  # a spare key may be a misspelt one
        try:
            return [
                Row({name: parse(record[name], field, None) for name, parse, field in self._parsers})
                for record in records
            ]
        except (KeyError, *REFUSALS):
            return None

    def read_row(self, batch: Batch) -> Row | None:
        """`read_rows`, for a batch of one row."""
        try:
            record = {field.name: lone_cell(batch[field.name], field) for field in self._fields}
        except (KeyError, *REFUSALS):
            return None
        return rows[0] if (rows := self.read_rows([record])) else None

    def as_sent(self, batch: Batch) -> Batch:
        """All the columns of a batch that can be read, under the schema's names and in one notation."""
        block, evidence = self._expanded(Block(batch)), Evidence("", self._schema.separator)
        # Marked as laid out, since a batch that joins several calls' rows has no keys to check.
        return as_sent(block, self._bind(replace(block, laid_out=True), (), evidence, 0), evidence)

    def stream(
        self,
        source: Source,
        *,
        keep: Sequence[str] = (),
        on_empty: Callable[[int], None] = lambda _: None,
        on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None,
        takes_rows: bool = False,
        on_sent: Callable[[Batch, bool], None] | None = None,
    ) -> Iterator[tuple[dict[str, Column], dict[str, list[str]]]]:
        """Read a source in bounded batches, each with the original text of the `keep` columns.

        `on_empty` hears how many rows of empty cells were passed over, and `on_remarks` hears of other
        such rows. A caller that `takes_rows` may get a `Row` in place of columns. `on_sent` gets each
        batch's own cells just before it, and whether they have been through `as_sent`.
        """
        known = [*keep, *(field.name for field in self._schema.fields)]
        evidence, rows, read_ahead, numbers = None, 0, False, dict[str, bool]()
        blocks = read_blocks(source, known, self._schema, self._stands_alone, numbers)
        for block in blocks if callable(source) else self._cut(blocks):
            on_empty(block.empty_rows)
            on_remarks(block.remarks)
            if not (count := raw.count_rows(block.columns)):
                continue
            if callable(source):
                limits.check_sent(count * self.width)
                if takes_rows and count == 1 and not keep and (row := self.read_row(block.columns)):
                    if on_sent:
                        on_sent(block.columns, False)
                    yield row, {}
                    rows += 1
                    continue
            if (
                not keep
                and block.named
                and not block.laid_out
                and all(isinstance(each, np.ndarray) for each in block.columns.values())
            ):
                if on_sent:
                    on_sent(block.columns, False)
                yield self.read(block.columns, first_row=rows), {}  # numbers hold no spelling to weigh
                rows += count
                continue
            evidence = evidence or Evidence(block.separator, self._schema.separator, options_of(source))
            block = self._expanded(block, keep)
            kept = {name: find(name, list(block.columns), "keep") for name in keep}
            bound = self._bind(block, kept.values(), evidence, rows)
            if evidence.in_doubt and not callable(source) and not read_ahead:
                # A file sorted by date may not show a 13th day until a later block.
                self._read_ahead(read_blocks(source, known, self._schema), kept.values(), evidence)
                read_ahead = True
            texts = {name: raw.texts(block.columns[found]) for name, found in kept.items()}
            table = self._convert(bound, evidence, rows)
            if on_sent:
                on_sent(as_sent(block, bound, evidence), True)
            else:  # no log needs their spelling
                numbers.clear()
                numbers |= _plain_numbers(block, bound, evidence, kept.values())
            yield table, texts
            rows += count

    def whole(
        self,
        source: Source,
        check: Callable[[int], None],
        on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None,
        on_sent: Callable[[Batch, bool], None] | None = None,
    ) -> dict[str, Column]:
        """Read all of a source. `check` hears the growing count of rows, and may refuse it."""
        parts, rows = [], 0
        for table, _ in self.stream(source, on_remarks=on_remarks, on_sent=on_sent):
            check(rows := rows + row_count(table))
            parts.append(table)
        if not parts:
            return self.read({UNNAMED: []})
        return {name: concatenate([part[name] for part in parts]) for name in parts[0]}

    def hold(
        self, source: Source, on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None
    ) -> dict[str, Column]:
        """Read all of a source, to train on."""

        def note(rows: int) -> None:  # its parts and their concatenation, as float64
            footprint.note_rows(rows, [footprint.Footprint(16 * rows * self.width, self.width)])

        footprint.note_table(table := self.whole(source, note, on_remarks))
        return table

    def _cut(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """An empty cell stands for a whole vector, so a small block can hold too many rows to convert."""
        step = max(1, limits.CONVERTED_CELLS // max(self.width, 1))
        for block in blocks:
            for start in range(0, max(raw.count_rows(block.columns), 1), step):
                columns = {name: cells[start : start + step] for name, cells in block.columns.items()}
                yield replace(block, columns=columns)
                block = replace(block, empty_rows=0, remarks=())

    def _expanded(self, block: Block, keep: Sequence[str] = ()) -> Block:
        return expand_wanted(block, [*(field.name for field in self._fields), *keep])

    def _bind(self, block: Block, keep: Collection[str], evidence: Evidence, first_row: int) -> Bound:
        if not block.laid_out:
            refuse_misspelt_keys(block.columns, self._schema, self._fields, first_row)
        if block.unreadable and (needed := match([field.name for field in self._fields], block.unreadable)):
            raise InputError(block.unreadable[min(needed.values())])
        bound = bind(block, self._schema, self._fields, keep, first_row)
        for parts in bound.values():
            for field, cells in parts:
                evidence.observe(field, cells)
        return bound

    def _read_ahead(self, blocks: Iterator[Block], keep: Collection[str], evidence: Evidence) -> None:
        rows = 0
        for block in blocks:
            self._bind(self._expanded(block), keep, evidence, rows)
            rows += raw.count_rows(block.columns)
            if not evidence.in_doubt:
                return

    def _convert(self, bound: Bound, evidence: Evidence, first_row: int) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for field in self._fields:
            parts = bound[field.name]
            if parts[0][0] is field:
                columns |= read_columns(parts[0][1], field, evidence.notation(field), first_row)
            else:  # a vector that came as one column for each number
                numbers = [convert(cells, part, evidence.notation(part), first_row) for part, cells in parts]
                columns[field.name] = np.column_stack([np.asarray(each) for each in numbers])
        return columns


def _plain_numbers(block: Block, bound: Bound, evidence: Evidence, keep: Collection[str]) -> dict[str, bool]:
    """The block's columns in which digits mean just what they say, and whether a point among them does."""
    names = {id(cells): name for name, cells in block.columns.items() if name not in keep}
    return {
        names[id(cells)]: notation is Notation.POINT
        for parts in bound.values()
        for field, cells in parts
        if field.kind is Kind.NUMBER and field.scale in (None, 1) and not field.split and id(cells) in names
        if (notation := evidence.notation(field)) in (None, Notation.POINT)
    }
