"""A log's predictions joined with their outcomes. As CSV, it is one more source of rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from neurond.protocol import wire
from neurond.protocol.keys import fold
from neurond.protocol.spreadsheets import escape_formula
from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.limits import LIMITS
from neurond_server.rows.segments import Parquet, cell_names, cells_of, joined, open_segments
from neurond_server.store import Store
from neurond_server.store.prediction_logs import Entries, Log
from neurond_server.tables.schema import UNNAMED_AS

Places: TypeAlias = NDArray[np.intp]
Texts: TypeAlias = dict[str, pa.Array]

_ANSWER_COLUMNS = ("logged_time", "logged_version", "logged_label", "logged_outputs")
_NO_ENTRIES = pa.schema({"id": pa.string(), "time": pa.float64(), "version": pa.int32()}).empty_table()


def log_of(store: Store, name: str) -> Log:
    """A network's log, which must be on."""
    with store.read() as catalogue:
        log = catalogue.logs.find(catalogue.networks.get(name).id)
    if not log:
        remedy = f"begin with `neurond log {name} --id COLUMN --days 90`"
        raise ServiceError(Reason.NOT_READY, f"{name!r} does not log its predictions; {remedy}", "network")
    return log


def places_in(ids: pa.Array, known: pa.Array) -> Places:
    """Where each id first occurs among the known ones, or -1."""
    return np.asarray(pc.index_in(ids, known).fill_null(-1), np.intp)


class LabelledLog:
    """A log as it stands at one moment. Only ids, times and outcomes are held in memory."""

    def __init__(self, store: Store, name: str) -> None:
        self._name, self.log = name, log_of(store, name)
        segments = open_segments(store, self.log)
        self._files = [file for each, file in segments if each.kind == Entries.PREDICTIONS]
        index = joined([_NO_ENTRIES, *(file.read(*_NO_ENTRIES.column_names) for file in self._files)])
        self.ids, self.times, self.versions = (
            index["id"],
            np.asarray(index["time"]),
            np.asarray(index["version"]),
        )
        outcomes = [file.read() for each, file in segments if each.kind == Entries.OUTCOMES]
        # With the newest first, a look-up finds the one that stands.
        self.outcomes = joined([_NO_ENTRIES, *outcomes]).sort_by([("time", "descending")])

    @property
    def sent_columns(self) -> set[str]:
        """The names of the columns that callers sent, apart from the ids."""
        return {name for file in self._files for name in cell_names(file.schema)}

    def judged(self, *, by_version: bool) -> Places:
        """The predictions that outcomes belong to, in order: one for each id, or each id and version.

        That is the last one made before the outcome was recorded, since a later row may give it away.
        An outcome that came before all of its id's predictions belongs to the first.
        """
        places = np.flatnonzero(self._outcome_places >= 0)
        cases = self._outcome_places[places]
        delays = self.times[places] - np.asarray(self.outcomes["time"])[cases]
        order = np.lexsort((-places, np.abs(delays), delays > 0))
        places, cases, early = places[order], cases[order], delays[order] <= 0
        chosen = np.unique(cases, return_index=True)[1]
        if by_version:
            pairs = cases[early] << 31 | self.versions[places[early]]  # the early ones come first
            chosen = np.union1d(chosen, np.unique(pairs, return_index=True)[1])
        return np.sort(places[chosen])

    def read(self, places: Places, *columns: str) -> Iterator[tuple[Places, pa.Table, Texts]]:
        """Some predictions, a file at a time: their places, these columns or all, and their outcomes."""
        start, outcomes = 0, cells_of(self.outcomes)
        for file in self._files:
            own = places[slice(*np.searchsorted(places, [start, start + file.rows]))]
            if len(own):
                cases = pa.array(self._outcome_places[own], mask=self._outcome_places[own] < 0)
                truth = {name: cells.take(cases) for name, cells in outcomes.items()}
                yield own, file.read(*columns).take(own - start), truth
            start += file.rows

    def as_table(self, earlier: Sequence[Parquet] = ()) -> Iterator[Table]:
        """The pieces of a file with a row for each id that has an outcome, after any `earlier` rows."""
        if not len(places := self.judged(by_version=False)):
            problem = f"none of the {len(self.times):,} logged predictions of {self._name!r} has an outcome"
            raise ServiceError(Reason.NOT_READY, f"{problem}; add some with `neurond outcomes`", "logged")
        parts = chain((cells_of(file.read()) for file in earlier), self._rows(places, answers=False))
        return (Table(file=chunk) for chunk in _as_csv(self._names([*earlier, *self._files]), parts))

    def export(self, *, everything: bool) -> Iterator[bytes]:
        """The same file for a spreadsheet, or one of every prediction with its answer."""
        places = np.arange(len(self.times)) if everything else self.judged(by_version=False)
        names = self._names(self._files, _ANSWER_COLUMNS if everything else ())
        return _as_csv(names, self._rows(places, answers=everything), _without_formulas)

    @cached_property
    def _outcome_places(self) -> Places:
        return places_in(self.ids, self.outcomes["id"])

    def _names(self, files: Sequence[Parquet], last: Sequence[str] = ()) -> list[str]:
        """The id, the columns that were sent, the targets and then `last`, each in one spelling."""
        first, last = self.log.id_column, [*cell_names(self.outcomes.schema), *last]
        spellings, rows, taken = dict[str, str](), Counter[str](), set(map(fold, [first, *last]))
        for file in files:
            for name in cell_names(file.schema):
                if (key := fold(name)) not in taken:
                    rows[spellings.setdefault(key, name)] += file.rows
        # Stray keys in a few calls must not make the table too wide to read.
        common = dict(rows.most_common(LIMITS.columns - len(taken)))
        return [first, *(name for name in rows if name in common), *last]

    def _rows(self, places: Places, *, answers: bool) -> Iterator[Texts]:
        for own, entries, truth in self.read(places):
            cells = cells_of(entries) | {self.log.id_column: entries["id"].combine_chunks()} | truth
            if answers:
                times = pa.array((self.times[own] * 1000).astype("M8[ms]"))
                said = (
                    pc.strftime(times, "%Y-%m-%dT%H:%M:%SZ"),
                    entries["version"].cast(pa.string()),
                    entries["label"],
                    pc.binary_join(entries["outputs"].cast(pa.list_(pa.string())), " "),
                )
                cells |= dict(zip(_ANSWER_COLUMNS, said, strict=True))
            yield cells


def _as_csv(
    names: Sequence[str], parts: Iterable[Texts], escape: Callable[[pa.Array], pa.Array] = lambda cells: cells
) -> Iterator[bytes]:
    header = {name: pa.array([name or UNNAMED_AS]) for name in names}
    for part in chain([header], parts):
        found: Texts = {}
        for name, cells in part.items():  # of two spellings the later wins, so an outcome beats a row's own
            key = fold(name)
            found[key] = pc.coalesce(cells, found[key]) if key in found else cells
        absent = pa.nulls(len(cells), pa.string())
        table = pa.table([escape(found.get(fold(name), absent)) for name in names], names)
        csv.write_csv(table, file := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
        text = memoryview(file.getvalue())
        yield from (bytes(text[at : at + wire.CHUNK_BYTES]) for at in range(0, len(text), wire.CHUNK_BYTES))


def _without_formulas(cells: pa.Array) -> pa.Array:
    distinct = pc.unique(cells).drop_null()
    escaped = pa.array(map(escape_formula, distinct.to_pylist()), pa.string())
    return escaped.take(pc.index_in(cells, distinct))
