"""Read a whole training table, and work out its schema."""

import math
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from neurond.protocol.keys import fold
from neurond_server.tables import footprint, limits, raw
from neurond_server.tables.formats.detect import read_blocks
from neurond_server.tables.formats.sums import refuse_sum, refuse_total_label
from neurond_server.tables.gather import Gatherer
from neurond_server.tables.nested import expand_all
from neurond_server.tables.parsing.categories import gap_words
from neurond_server.tables.parsing.convert import PARSERS
from neurond_server.tables.parsing.evidence import Evidence
from neurond_server.tables.parsing.infer import as_kind, infer, sample_of, with_words
from neurond_server.tables.parsing.splits import describe_split, fits_split, read_columns
from neurond_server.tables.parsing.vectors import vector_width
from neurond_server.tables.raw import Block, Cells
from neurond_server.tables.remarks import Remark
from neurond_server.tables.schema import LIST_SPLITS, UNNAMED_AS, Field, Notation, Schema, Split, find, match
from neurond_server.tables.source import ReadOptions, Source, options_of
from nn_core.data.columns import UNNAMED, Categories, Column, Kind, as_categories, has_long_integers
from nn_core.errors import InputError, quoted

_NUMERIC = (Kind.NUMBER, Kind.VECTOR)
_EXAMPLES, _EXAMPLE_LENGTH, _EXAMINED_ROWS = 4, 80, 500


def read_table(
    source: Source,
    *,
    kinds: Mapping[str, Kind] = {},
    labels: Sequence[str] = (),
    remembered: Schema | None = None,
    unsplit: Collection[str] | None = (),
    on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None,
    stands_alone: bool = False,
    most_cells: float = math.inf,
) -> tuple[Schema, dict[str, Column]]:
    """Infer each column's kind and read the table.

    `kinds` overrides inference and `labels` names the targets, both as the user typed them. Columns of the
    `remembered` schema keep their spelling, and their kind where their cells allow. The columns named in
    `unsplit`, or all if it is None, give the model one column each, so words among numbers are an error.
    Reading stops with the block that reaches `most_cells`.
    """
    remembered = remembered or Schema(())
    known = [*kinds, *labels, *(field.name for field in remembered.fields)]

    whole = [*kinds, *(field.name for field in remembered.fields if not field.empty)]

    def blocks() -> Iterator[Block]:
        found = expand_all(_unpacked(read_blocks(source, known, remembered, stands_alone), labels), whole)
        return _leading(found, most_cells)

    first_pass = blocks()
    first = next(first_pass, Block({}))
    if not first.columns:
        raise InputError("the table has no rows")
    table = _Table(first, kinds, labels, remembered, options_of(source), unsplit)
    table.gather(chain([first], first_pass))
    on_remarks(table.remarks)
    if spoiled := table.restart_spoiled():
        table.gather(blocks(), only=spoiled)
    pa.default_memory_pool().release_unused()  # training is about to need it
    schema, columns = table.finish(may_have_totals=callable(source) and not stands_alone)
    footprint.note_table(columns)
    return schema, columns


def read_labels(source: Source) -> tuple[Schema, dict[str, Column]]:
    """Read a table that holds nothing but targets."""
    first = next(read_blocks(source, ()), Block({}))
    return read_table(source, labels=list(first.columns))


def example_cells(source: Source, schema: Schema) -> dict[str, list[str]]:
    """Each column's first few distinct cells, as the source spells them."""
    names = [field.name for field in schema.fields]
    first = next(expand_all(read_blocks(source, names, schema, stands_alone=True), names), Block({}))

    def examples(cells: Cells) -> list[str]:
        texts = raw.texts(cells[:_EXAMINED_ROWS])
        return list(dict.fromkeys(text[:_EXAMPLE_LENGTH] for text in texts if text.strip()))[:_EXAMPLES]

    return {name: examples(first.columns[own]) for name, own in match(names, first.columns).items()}


def _leading(blocks: Iterator[Block], most_cells: float) -> Iterator[Block]:
    for block in blocks:
        yield block
        most_cells -= len(block.columns) * max(map(len, block.columns.values()), default=0)
        if most_cells <= 0:
            return


def _unpacked(blocks: Iterator[Block], labels: Sequence[str]) -> Iterator[Block]:
    """Take a bare matrix apart if its columns differ in role or type. Otherwise it is one vector."""
    apart, rows = False, 0
    for block in blocks:
        others = dict(block.columns)
        matrix = others.pop(UNNAMED, None)
        if matrix is not None and not len(matrix):
            continue
        if matrix is not None and rows == 0:
            holds_labels = not others and any(label != UNNAMED for label in labels)
            apart = holds_labels or _has_text(matrix)
        if matrix is not None and apart:
            block = Block(raw.split(matrix, rows) | others, named=False, remarks=block.remarks)
        yield block
        rows += raw.count_rows(block.columns)


def _has_text(matrix: Cells) -> bool:
    return isinstance(matrix, list) and any(isinstance(row, list) and str in map(type, row) for row in matrix)


class _Table:
    """A table being read. Its dictionaries are keyed by the source's own column names."""

    def __init__(
        self,
        first: Block,
        kinds: Mapping[str, Kind],
        labels: Sequence[str],
        remembered: Schema,
        options: ReadOptions,
        unsplit: Collection[str] | None,
    ) -> None:
        names = list(first.columns)
        self._asked = {find(name, names, "columns"): Kind(kind) for name, kind in kinds.items()}
        self._labels = {find(name, names, "target") for name in labels}
        pairs = match([field.name for field in remembered.fields], first.columns)
        if UNNAMED_AS in names and UNNAMED_AS not in pairs.values():
            pairs.setdefault(UNNAMED, UNNAMED_AS)
        self._before = {pairs[field.name]: field for field in remembered.fields if field.name in pairs}
        self._remembered, self._options = remembered, options
        self._unsplit = None if unsplit is None else set(map(fold, unsplit))
        self.remarks: list[Remark] = []
        for name, before in self._before.items():
            if before.kind is Kind.IGNORED and name not in self._labels:
                self._asked.setdefault(name, Kind.IGNORED)
        if clash := [name for name in self._labels if self._asked.get(name) is Kind.IGNORED]:
            raise InputError(f"column {quoted(clash[0])} is a target, so it cannot be ignored", "columns")
        self._separator = first.separator
        self._evidence = Evidence(first.separator, remembered.separator, options)
        self._gatherers: dict[str, Gatherer] = {}

    def gather(self, blocks: Iterator[Block], only: Sequence[str] = ()) -> None:
        rows = largest = 0
        for block in blocks:
            self.remarks += block.remarks
            for name, problem in block.unreadable.items():
                if self._asked.get(name) is not Kind.IGNORED:
                    raise InputError(f"{problem}, or pass --column {shlex.quote(name[:60])}=ignored")
            if not (count := raw.count_rows(block.columns)):
                continue
            for name in block.columns:
                if name not in self._gatherers:
                    self._start(name, rows)
            largest = max(largest, footprint.block_bytes(block.columns))
            self._note_size(rows, count, largest)  # before absent keys are filled in
            # A key that some JSON rows lack is missing in those rows.
            columns = [
                (self._gatherers[name], block.columns[name] if name in block.columns else [None] * count)
                for name in only or self._gatherers
                if self._asked.get(name) is not Kind.IGNORED
            ]
            for gatherer, cells in columns:
                gatherer.observe(cells)
            self._note_size(rows, count, largest)  # now that vectors have shown their widths
            for gatherer, cells in columns:
                gatherer.add(cells)
            self._note_size(rows := rows + count, 0, largest)
        if not rows:
            raise InputError("the table has column names but no rows")

    def restart_spoiled(self) -> list[str]:
        spoiled = [name for name, gatherer in self._gatherers.items() if gatherer.spoiled]
        for name in spoiled:
            self._gatherers[name] = Gatherer(self._gatherers[name].field, self._evidence, eager=False)
        return spoiled

    def finish(self, may_have_totals: bool) -> tuple[Schema, dict[str, Column]]:
        fields = {name: gatherer.field for name, gatherer in self._gatherers.items()}
        gathered = {
            name: self._gatherers[name].column() for name in fields if fields[name].kind is not Kind.IGNORED
        }
        if may_have_totals:
            refuse_total_label(next(iter(gathered.values()), []))
        for name, cells in gathered.items():
            fields[name] = self._choose(name, cells)
            self._evidence.observe(fields[name], cells)
        sizes = [footprint.once_converted(cells, fields[name]) for name, cells in gathered.items()]
        footprint.note_rows(len(next(iter(gathered.values()), [])), sizes)
        columns: dict[str, Column] = {}
        for name in list(gathered):
            fields[name], outputs = self._convert(name, fields[name], gathered.pop(name))
            if clash := outputs.keys() & columns.keys():
                raise InputError(f"two columns would both be named {quoted(min(clash))}; rename one")
            columns |= outputs
            if name in self._labels:
                refuse_sum(name, columns[fields[name].name])
        encoding = self._options.encoding or self._remembered.encoding
        sheet = self._options.sheet or self._remembered.sheet
        return Schema(tuple(fields.values()), self._separator, encoding, sheet), columns

    def _note_size(self, rows: int, coming: int, block: int) -> None:
        kept = (each for name, each in self._gatherers.items() if self._asked.get(name) is not Kind.IGNORED)
        footprint.note_rows(rows + coming, [each.footprint(coming) for each in kept], block)

    def _start(self, name: str, rows_before: int) -> None:
        limits.check_columns(len(self._gatherers) + 1)
        before = self._before.get(name, Field(name, Kind.NUMBER, empty=True))
        kind = self._asked.get(name, before.kind)
        notation = before.notation if (before.kind is Kind.DATE) == (kind is Kind.DATE) else None
        field = Field(before.name, kind, "as asked", label=name in self._labels, notation=notation)
        # Labels that a caller sent as strings stay strings, so their spelling is needed.
        eager = (
            kind in _NUMERIC
            and before.split not in LIST_SPLITS
            and (bool(self._separator) or not field.label)
        )
        self._gatherers[name] = Gatherer(field, self._evidence, eager)
        if rows_before:
            self._gatherers[name].add([None] * rows_before)

    def _choose(self, name: str, cells: Column) -> Field:
        start, before = self._gatherers[name].field, self._before.get(name)
        date_order = self._options.date_order
        if name in self._asked:
            asked = (
                replace(start, notation=date_order or start.notation) if start.kind is Kind.DATE else start
            )
            field = as_kind(asked, start.kind, cells, sample_of(cells))
        else:
            field = infer(replace(start, notation=None), cells, bool(self._separator), date_order)
            if field.kind is start.kind:
                field = replace(field, notation=field.notation or start.notation)
        if before and _carries_over(before, field) and (name not in self._asked or before.kind is field.kind):
            field = _inherited(field, before, cells, keeps_kind=name not in self._asked)
        if field.split and not self._may_split(name):
            field = Field(
                field.name, Kind.VECTOR if field.split is Split.SUMMARY else field.kind, label=field.label
            )
        if field.label and field.kind not in _NUMERIC:
            # Only delimited text has no other way to write a null.
            gaps = gap_words(cells) if self._separator and name not in self._asked else ()
            field = Field(field.name, Kind.CATEGORY, field.reason, label=True, words=gaps)
        return replace(field, width=_width(cells) or field.width) if field.kind is Kind.VECTOR else field

    def _may_split(self, name: str) -> bool:
        return self._unsplit is not None and fold(name) not in self._unsplit

    def _convert(self, name: str, field: Field, cells: Column) -> tuple[Field, dict[str, Column]]:
        notation = self._evidence.notation(field)
        if field.kind is Kind.NUMBER and isinstance(cells, np.ndarray) and has_long_integers(cells):
            cells = cells.astype(float)  # or the model would take them for codes
        if field.kind is Kind.CATEGORY:
            field = replace(field, notation=Notation.POINT if _numeric_levels(field, cells) else None)
        try:
            try:
                outputs = read_columns(cells, _in_full(field), notation)
            except InputError:
                wordy = (
                    with_words(field, cells)
                    if self._may_split(name) and field.split not in LIST_SPLITS
                    else None
                )
                if wordy is None:
                    raise
                outputs = read_columns(cells, _in_full(field := wordy), notation)
        except InputError as error:
            if name in self._asked or field.kind is Kind.CATEGORY:
                raise
            other = "number" if isinstance(cells, np.ndarray) else "category"
            if field.kind == other or (other == "number" and field.kind is not Kind.DATE):
                raise
            advice = f"if the column holds {'numbers' if other == 'number' else 'categories'}"
            raise InputError(f"{error}; {advice}, pass --column {shlex.quote(name[:60])}={other}") from None
        column, *others = outputs.values()
        missing, words = _count_missing(column), 0
        if field.split is Split.WORDS:
            words = len(column) - _count_missing(others[0])
            missing -= int(
                np.count_nonzero(np.isnan(np.asarray(column)) & (as_categories(others[0]).codes >= 0))
            )
        parser = PARSERS[field.kind]
        if field.split not in LIST_SPLITS:
            field = parser.remember(field, column)
        notes = [
            field.reason,
            notation if notation is not Notation.POINT else "",
            parser.describe(field),
            describe_split(field, words) if field.split else "",
            "empty" if missing == len(column) else missing and f"{missing:,} missing",
        ]
        asked = field.notation if field.notation not in (None, *parser.notations) else None
        return replace(
            field,
            reason="; ".join(str(note) for note in notes if note),
            empty=missing == len(column),
            notation=notation or asked or self._evidence.of_siblings(field.kind) or field.notation,
        ), {output: outputs[output] for output in field.outputs}


def _in_full(field: Field) -> Field:
    """A target has no column of words, but training needs one to count them."""
    return replace(field, label=False) if field.split else field


def _inherited(field: Field, before: Field, cells: Column, keeps_kind: bool) -> Field:
    """The field as the last training read it, if the cells allow, so that its callers' rows still fit."""
    sample = sample_of(cells)
    if before.kind is field.kind and (before.split in LIST_SPLITS) == (field.split in LIST_SPLITS):
        words = tuple(dict.fromkeys([*before.words, *field.words]))
        kept = replace(PARSERS[field.kind].inherit(field, before), split=before.split, words=words)
        sample = {cell: rows for cell, rows in sample.items() if fits_split(field, cell)}
    elif keeps_kind:
        kept = replace(before, reason="as before", span=None if before.scale in (None, 1) else before.span)
    else:
        return field
    return kept if all(fits_split(kept, cell) for cell in sample) else field


def _carries_over(before: Field, now: Field) -> bool:
    """Whether an earlier kind says anything: a column in a new role, or once empty, starts afresh."""
    return before.label == now.label and not before.empty and before.kind is not Kind.IGNORED


def _width(cells: Column) -> int | None:
    if isinstance(cells, Categories):
        return vector_width(cells.levels)
    return int(cells.shape[1]) if cells.ndim == 2 else 1


def _numeric_levels(field: Field, cells: Column) -> bool:
    number = Field(field.name, Kind.NUMBER)
    return not field.label and (
        isinstance(cells, np.ndarray) or all(PARSERS[Kind.NUMBER].fits(x, number) for x in cells.levels[:100])
    )


def _count_missing(column: Column) -> int:
    if isinstance(column, Categories):
        return int(np.count_nonzero(column.codes < 0))
    return int(np.count_nonzero(np.isnan(column if column.ndim == 1 else column[:, 0])))
