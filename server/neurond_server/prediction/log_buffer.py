"""Holds logged predictions in memory until a background task writes them, so that no call waits for that."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurond.protocol import wire
from neurond_server.common.limits import MIB
from neurond_server.common.logs import tolerating
from neurond_server.models.loaded import LoadedVersion
from neurond_server.rows.segments import Packed, entries_table, joined, merge_small_segments, runs_to_join
from neurond_server.rows.texts import as_ids
from neurond_server.store import Store
from neurond_server.store.prediction_logs import Entries, Log
from neurond_server.tables import Batch, Cells, count_rows, raw
from neurond_server.tables.nested import expand_wanted
from neurond_server.tables.schema import match
from nn_core.data.columns import Categories, Doubles

ROOM_BYTES = 256 * MIB

_SEGMENT_BYTES = 16 * MIB  # before compression
_MANY_ROWS = 256
_CELL_BYTES, _COLUMN_BYTES = 48, 256  # what Python's objects take, roughly


class _Answered(NamedTuple):
    version: LoadedVersion
    time: float
    rows: Batch
    is_bound: bool  # whether the reader has put them `as_sent` already
    outputs: Doubles


@dataclass
class _Waiting:
    """What one log has yet to store."""

    answered: list[_Answered] = field(default_factory=list)
    answered_bytes: int = 0
    packed: deque[Packed] = field(default_factory=deque)
    unlogged: Counter[str] = field(default_factory=Counter)


class LogBuffer:
    """A server has one. When its `room` is full, further rows are dropped and counted."""

    def __init__(self, store: Store, room: int = ROOM_BYTES) -> None:
        self._store, self._room = store, room
        self._lock = threading.Lock()  # never held for long
        self._flushing = threading.Lock()
        self._waiting: dict[Log, _Waiting] = {}

    def add(self, log: Log, answered: _Answered) -> None:
        size, rows = _size(answered.rows) + answered.outputs.nbytes, len(answered.outputs)
        with self._lock:
            waiting = self._waiting.get(log) or self._waiting.setdefault(log, _Waiting())
            if size > self._room:
                waiting.unlogged["dropped"] += rows
                return
            self._room -= size
            waiting.answered.append(answered)
            waiting.answered_bytes += size
        # A scored file would outrun the background task, so its own thread compresses it.
        if rows >= _MANY_ROWS and waiting.answered_bytes >= _SEGMENT_BYTES:
            self._pack(log, waiting)

    def flush(self) -> None:
        """Write all that is waiting. What the store cannot take is kept for the next time."""
        with self._flushing:
            for log, waiting in self._waiting.copy().items():
                with tolerating("could not write logged predictions"):
                    self._pack(log, waiting)
                    self._write(log, waiting)
                with self._lock:
                    if not (waiting.answered or waiting.packed or waiting.unlogged.total()):
                        del self._waiting[log]

    def _write(self, log: Log, waiting: _Waiting) -> None:
        for _ in range(written := len(waiting.packed)):
            waiting.packed[0].store(self._store, log, Entries.PREDICTIONS)
            with self._lock:
                self._room += len(waiting.packed.popleft().content)
        with self._lock:
            unlogged = +waiting.unlogged
        if unlogged:
            with self._store.write() as catalogue:
                catalogue.logs.count_unlogged(log, unlogged["without_id"], unlogged["dropped"])
            with self._lock:
                waiting.unlogged -= unlogged
        if written:
            merge_small_segments(self._store, log, time.time())

    def _pack(self, log: Log, waiting: _Waiting) -> None:
        with self._lock:
            calls, size = waiting.answered, waiting.answered_bytes
            waiting.answered, waiting.answered_bytes = [], 0
        tables, packed, without_id = [], [], 0
        for alike in _grouped(calls):
            with tolerating("could not log some predictions"):
                table = _entries(log, alike)
                without_id += sum(len(each.outputs) for each in alike) - len(table)
                tables += [table] if len(table) else []
        with tolerating("could not log some predictions"):
            packed = [Packed.of(joined(run)) for run in runs_to_join(tables)]
        dropped = sum(len(each.outputs) for each in calls) - without_id - sum(each.entries for each in packed)
        with self._lock:
            self._room += size - sum(len(each.content) for each in packed)
            waiting = self._waiting.setdefault(log, waiting)  # a flush may have dropped it as empty meanwhile
            waiting.packed.extend(packed)
            waiting.unlogged.update(without_id=without_id, dropped=dropped)


class CallLog:
    """Pairs one call's rows with their answers, which come in the same order but in other portions."""

    def __init__(self, buffer: LogBuffer, log: Log, version: LoadedVersion) -> None:
        self._buffer, self._log, self._version = buffer, log, version
        self._unanswered: deque[tuple[Batch, bool]] = deque()  # one thread may add while another takes

    def add_rows(self, rows: Batch, is_bound: bool) -> None:
        if count_rows(rows):
            self._unanswered.append((rows, is_bound))

    def add_outputs(self, outputs: Doubles) -> None:
        now = time.time()
        while len(outputs):
            rows, is_bound = self._unanswered.popleft()
            if (count := len(next(iter(rows.values())))) > len(outputs):
                count = len(outputs)
                self._unanswered.appendleft(({name: cells[count:] for name, cells in rows.items()}, is_bound))
                rows = {name: cells[:count] for name, cells in rows.items()}
            self._buffer.add(self._log, _Answered(self._version, now, rows, is_bound, outputs[:count]))
            outputs = outputs[count:]


def _size(rows: Batch) -> int:
    size, objects = _COLUMN_BYTES * len(rows), list[Any]()
    for cells in rows.values():
        if isinstance(cells, list):
            objects += cells
        elif isinstance(cells, Categories):
            size += cells.codes.nbytes
            objects += cells.levels[: len(cells)]
        else:
            size += cells.nbytes
    return size + _objects_size(objects)


def _objects_size(cells: list[Any]) -> int:
    size = _CELL_BYTES * len(cells)
    for cell in cells:
        if type(cell) is str:
            size += len(cell)
        elif type(cell) is list:
            size += _objects_size(cell)
    return size


def _grouped(calls: Sequence[_Answered]) -> Iterator[list[_Answered]]:
    """Small calls of one version with the same columns together, since a table each would be slow."""
    groups: dict[object, list[_Answered]] = {}
    for each in calls:
        key = (each.version, each.is_bound, *each.rows) if len(each.outputs) < _MANY_ROWS else id(each)
        groups.setdefault(key, []).append(each)
    return iter(groups.values())


def _concatenated(parts: Sequence[Any]) -> Cells:
    first, types = parts[0], set(map(type, parts))
    # Joining arrays is far quicker, but mixed types would round long ids, and a time zone would be lost.
    if (
        types == {np.ndarray}
        and first.dtype.kind != "M"
        and all(each.ndim == 1 and each.dtype == first.dtype for each in parts)
    ):
        return np.concatenate(parts)
    return list(chain.from_iterable(parts if types == {list} else map(raw.values, parts)))


def _entries(log: Log, calls: Sequence[_Answered]) -> pa.Table:
    """The entries for those of the calls' rows that have an id."""
    version, _, rows, is_bound, _ = calls[0]
    if len(calls) > 1:
        by_column = zip(*(each.rows.values() for each in calls), strict=True)
        rows = dict(zip(rows, map(_concatenated, by_column), strict=True))
    columns = expand_wanted(raw.Block(rows), [log.id_column]).columns
    if not (id_column := match([log.id_column], columns).get(log.id_column)):
        return pa.table({})
    outputs, head = np.concatenate([each.outputs for each in calls]), version.model.head
    labels = pa.nulls(len(outputs), pa.string())
    if head.classes:
        indices = version.model.decide(outputs).indices
        labels = pa.array(map(wire.label_text, head.classes)).take(pa.array(indices, mask=indices < 0))
    precision = np.float32 if head.classes else np.float64  # a probability's other digits only take room
    starts = np.arange(0, outputs.size + 1, outputs.shape[1], dtype=np.int32)
    fixed = {
        "id": as_ids(columns[id_column]),
        "time": np.repeat([each.time for each in calls], [len(each.outputs) for each in calls]),
        "version": np.full(len(outputs), version.number, np.int32),
        "label": labels,
        "outputs": pa.ListArray.from_arrays(starts, outputs.ravel().astype(precision)),
    }
    sent = rows if is_bound else version.reader.as_sent(rows)
    table = entries_table(fixed, {name: cells for name, cells in sent.items() if name != id_column})
    return table.filter(pc.is_valid(table["id"]))
