"""The rows that a job sets aside before it trains, on which the gate will try the old version."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from neurond_server.common.memory import size_of
from neurond_server.jobs.training_data import TrainingData
from neurond_server.models.artifact import Artifact
from neurond_server.tables import Reader, Source
from nn_core import Dataset, InputError
from nn_core.data.columns import Column, Kind, Table, row_count, take_rows
from nn_core.data.hashing import row_hashes
from nn_core.data.known_rows import KnownRows, share_known
from nn_core.kernels.layout import Indices

_MOST_CELLS = 500_000  # in each part of a sample
_FEWEST_ROWS = 1000
_MOST_ROWS, _MOST_NEW_ROWS = 5000, 30_000  # only the new rows that are held out can compare the versions
_WORKING_COPIES = 3  # itself, its encoding and a part of it


@dataclass(frozen=True)
class Sample:
    """Some rows drawn evenly from a table, and more of those that are new to the old version."""

    rows: Indices  # in the table, in order
    inputs: Table
    even: NDArray[np.bool_]
    known: NDArray[np.bool_]  # probably, to the old version
    new: NDArray[np.bool_]  # certainly. If the old version cannot tell, no row is either
    overlap: float  # the share of the whole table that the old version learned; 0 if that cannot be told

    @classmethod
    def of(cls, table: Table, names: Iterable[str], known_rows: KnownRows | None) -> Self:
        count, rng = row_count(table), np.random.default_rng(0)
        inputs = {name: table[name] for name in names if name in table}
        known = new = np.zeros(count, bool)
        overlap = 0.0
        if known_rows and set(known_rows.columns) <= table.keys():
            hashes = row_hashes({name: table[name] for name in known_rows.columns})
            known, new = known_rows.sort(hashes)
            firsts = np.unique(hashes, return_index=True)[1]
            if 2 * len(firsts) > count:  # where inputs mostly recur, other cases look known as well
                overlap = share_known(int(known[firsts].sum()), int(new[firsts].sum()))
        width = sum(np.size(each[:1]) if isinstance(each, np.ndarray) else 1 for each in inputs.values())
        most = max(_FEWEST_ROWS, _MOST_CELLS // max(width, 1))
        even = rng.choice(count, min(count, most, _MOST_ROWS), replace=False)
        more = rng.permutation(np.flatnonzero(new))[: min(most, _MOST_NEW_ROWS)]
        rows = np.union1d(even, more)
        sampled = take_rows(inputs, rows)
        return cls(rows, sampled, np.isin(rows, even), known[rows], new[rows], overlap)


@dataclass(frozen=True)
class SetAside:
    """All that the gate needs of a job's inputs, which the job drops once they are encoded."""

    training: Sample
    validation: Sample | None
    known_rows: KnownRows  # for the new version
    has_copies: bool

    @classmethod
    def of(cls, data: Dataset, inputs: list[str], old: Artifact | None, reread: Table) -> Self:
        """`inputs` are the columns that the new version reads. `reread` has others that the old one needs."""
        known_rows = old.track_record.known_rows if old and old.track_record else None
        names = dict.fromkeys([*inputs, *(old.inputs if old else ())])
        hashes = row_hashes({name: data.inputs[name] for name in inputs})
        return cls(
            Sample.of({**reread, **data.inputs}, names, known_rows),
            Sample.of(data.validation.inputs, names, known_rows) if data.validation and old else None,
            KnownRows.of(tuple(inputs), hashes),
            has_copies=len(np.unique(hashes)) < 0.9 * len(hashes),
        )

    @property
    def memory(self) -> int:
        samples = filter(None, [self.training, self.validation])
        arrays = (getattr(column, "codes", column) for each in samples for column in each.inputs.values())
        levels = (getattr(column, "levels", ()) for column in self.training.inputs.values())
        return _WORKING_COPIES * size_of(*arrays) + size_of(*levels) + size_of(self.known_rows.bits)


def reread_for(old: Artifact | None, data: TrainingData, sources: Mapping[str, Source]) -> dict[str, Column]:
    """The old version's columns that the table has, but that this job ignores or puts to another use."""
    present = {field.name for field in data.schema.fields if field.kind is Kind.IGNORED or not field.label}
    if old and (
        names := [name for name in old.inputs if name in present and name not in data.dataset.inputs]
    ):
        with suppress(InputError):  # they then count as gone
            alone = sources.keys().isdisjoint(["targets", "weights"])
            table = Reader(old.schema, names, stands_alone=alone).hold(sources["inputs"])
            return table if row_count(table) == row_count(data.dataset.targets) else {}
    return {}
