"""The files of a prediction log, each of which holds some of its entries as Parquet.

Every entry has an `id` and a `time`. A prediction also has its `version`, `outputs` and any `label`.
The columns of the row that was sent, or of the outcome, are text, and their names begin with a colon.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.common.errors import log as logger
from neurond_server.common.limits import MIB
from neurond_server.common.times import DAY, HOUR
from neurond_server.rows.texts import as_text
from neurond_server.store import Store
from neurond_server.store.prediction_logs import Log, Segment
from neurond_server.tables import Batch

_OWN = ":"
_SMALL_BYTES = MIB // 4  # a larger file is not merged with others
_MOST_SMALL = 16  # files of one hour, before they are merged
_MOST_ADDED_COLUMNS = 100  # by joining tables, each of which gets nulls for those that it lacks
_ATTEMPTS = 3


def entries_table(fixed: Mapping[str, Any], cells: Batch) -> pa.Table:
    return pa.table({**fixed, **{_OWN + name: as_text(column) for name, column in cells.items()}})


def cell_names(schema: pa.Schema) -> list[str]:
    return [name.removeprefix(_OWN) for name in schema.names if name.startswith(_OWN)]


def cells_of(table: pa.Table) -> dict[str, pa.Array]:
    return {name: table[_OWN + name].combine_chunks() for name in cell_names(table.schema)}


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def to_parquet(table: pa.Table) -> pa.Buffer:
    from pyarrow.parquet import write_table  # slow to import

    write_table(table, file := pa.BufferOutputStream(), compression="zstd", write_statistics=False)
    return file.getvalue()


class Parquet:
    """A segment's content, from which columns are decoded when they are asked for."""

    def __init__(self, content: pa.Buffer) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(pa.BufferReader(content))
        self.schema, self.rows = self._file.schema_arrow, self._file.metadata.num_rows

    def read(self, *columns: str) -> pa.Table:
        """These columns, or all of them."""
        return self._file.read(list(columns) or None, use_threads=False)


class Packed(NamedTuple):
    """A segment that has yet to be stored."""

    content: pa.Buffer
    entries: int
    oldest: float

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(to_parquet(table), table.num_rows, pc.min(table["time"]).as_py())

    def store(self, store: Store, log: Log, kind: str, replacing: Collection[str] = ()) -> None:
        blob = store.blobs.put([self.content.to_pybytes()], kind)
        with store.write(adopting=blob) as catalogue:
            catalogue.logs.add(
                log, Segment(blob, kind, self.entries, len(self.content), self.oldest), replacing
            )


def runs_to_join(tables: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    """The tables in order, in runs whose columns are much the same."""
    run, names = list[pa.Table](), set[str]()
    for table in tables:
        if run and len(names.union(table.column_names)) > run[0].num_columns + _MOST_ADDED_COLUMNS:
            yield run
            run, names = [], set()
        run.append(table)
        names.update(table.column_names)
    if run:
        yield run


def open_segments(store: Store, log: Log) -> list[tuple[Segment, Parquet]]:
    """A log as it stands at one moment, the oldest first. It stays readable if its files are deleted."""
    for _ in range(_ATTEMPTS):
        with store.read() as catalogue:
            segments = catalogue.logs.segments(log)
        try:
            return list(_opened(store, segments[::-1]))[::-1]  # the newest are the likeliest to be merged
        except GoneError:
            continue
    raise GoneError


def merge_small_segments(store: Store, log: Log, now: float) -> None:
    """Leave about one file to an hour. A file expires whole, so it must not span much of the log's time."""
    span = min(HOUR, log.days * DAY / 24)
    with store.read() as catalogue:
        small = [each for each in catalogue.logs.segments(log) if each.size < _SMALL_BYTES]
    small.sort(key=lambda each: each.kind)
    for (kind, period), group in groupby(small, lambda each: (each.kind, each.oldest // span)):
        if len(segments := list(group)) >= (2 if period < now // span else _MOST_SMALL):
            opened = list(_opened(store, segments))
            blobs = (segment.blob for segment, _ in opened)
            for run in runs_to_join(file.read() for _, file in opened):
                if len(replaced := [next(blobs) for _ in run]) > 1:
                    Packed.of(joined(run)).store(store, log, kind, replaced)


def _opened(store: Store, segments: Iterable[Segment]) -> Iterator[tuple[Segment, Parquet]]:
    for segment in segments:
        try:
            with pa.memory_map(str(store.blobs.path(segment.blob))) as file:
                yield segment, Parquet(file.read_buffer())
        except DamagedError as error:  # the other entries are still of use
            logger.warning("%s", error)
        except FileNotFoundError:
            raise GoneError from None
