"""Reading true outcomes, and adding them to a log."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurond.v1.outcomes_pb2 import RecordOutcomesResponse
from neurond_server.rows.labelled_log import LabelledLog, places_in
from neurond_server.rows.segments import Packed, cells_of, entries_table, joined
from neurond_server.rows.texts import as_ids
from neurond_server.store import Store
from neurond_server.store.prediction_logs import Entries
from nn_core import InputError, Model, Task
from nn_core.data.columns import Categories, Table, as_categories, place
from nn_core.data.vocabulary import NULL_WORDS, UNKNOWN, spelling
from nn_core.errors import listed, quoted
from nn_core.evaluation.evaluate import truth_of

_UNKNOWN_SHOWN = 3


def outcome_entries(
    model: Model, parts: Iterator[tuple[Sequence[str], Table]], *, new_classes: bool
) -> tuple[pa.Table, int]:
    """From ids with their targets: the last outcome of each id, and how many rows lack one or the other."""
    tables, rows, now = [], 0, time.time()
    for ids, targets in parts:
        (name, column), *others = targets.items()
        if model.head.task is Task.CLASSIFICATION and not others and getattr(column, "ndim", 1) == 1:
            targets = {name: _as_classes(model, name, as_categories(column), rows, new_classes)}
        fixed = {"id": as_ids(pa.array(ids, pa.string())), "time": np.full(len(ids), now)}
        tables.append(entries_table(fixed, targets).filter(truth_of(model, targets)[1]))
        rows += len(ids)
    if not rows:
        raise InputError("there are no rows; send at least one")
    table = (table := joined(tables)).filter(pc.is_valid(table["id"]))
    lasts = len(table) - 1 - np.unique(places_in(table["id"], table["id"][::-1]))[::-1]
    return table.take(lasts), rows - len(table)


def _as_classes(model: Model, name: str, labels: Categories, first_row: int, new_classes: bool) -> Categories:
    """The labels as the model spells them, so that "Yes" repeats "yes" and does not replace it."""
    classes, levels = model.head.classes, []
    for code, label in enumerate(labels.levels):
        index = model.head.vocabulary.find(label)
        is_new = index == UNKNOWN and spelling(label).casefold() not in NULL_WORDS
        if is_new and not new_classes and len(rows := np.flatnonzero(labels.codes == code)):
            raise InputError(
                f"{place(name, first_row + int(rows[0]))} holds {quoted(spelling(label))}, but the model's "
                f"classes are {listed(classes)}. Nothing was recorded; correct it, or pass --new-classes"
            )
        levels.append(classes[index] if index >= 0 else label if is_new else None)
    return Categories.of([*levels, None])[labels.codes]


def record_outcomes(store: Store, labelled: LabelledLog, entries: pa.Table) -> RecordOutcomesResponse:
    """Store those that are news, in one file, so that either all are recorded or none."""
    ids = entries["id"]
    earlier = places_in(ids, labelled.outcomes["id"])
    before = cells_of(labelled.outcomes.take(pa.array(earlier, mask=earlier < 0)))
    same = earlier >= 0
    for name, cells in cells_of(entries).items():
        same &= name in before and np.asarray(pc.equal(cells, before[name]).fill_null(False))
    if not same.all():
        Packed.of(entries.filter(~same)).store(store, labelled.log, Entries.OUTCOMES)
    unknown = np.setdiff1d(np.arange(len(ids)), places_in(labelled.ids, ids))
    return RecordOutcomesResponse(
        matched=len(ids) - len(unknown),
        unknown=len(unknown),
        replaced=int(((earlier >= 0) & ~same).sum()),
        unchanged=int(same.sum()),
        unknown_ids=[each[:100] for each in ids.take(unknown[:_UNKNOWN_SHOWN]).to_pylist()],
    )
