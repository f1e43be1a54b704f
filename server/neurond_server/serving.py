"""Loaded versions, ready to answer, and the cache that says which one a name means."""

import threading
import time
from collections.abc import Iterator

from neurond import wire
from neurond.v1.data_pb2 import Classifications, ClassifyOptions, Predictions, PredictOptions
from neurond_server.artifact import Artifact
from neurond_server.errors import ServiceError
from neurond_server.limits import LIMITS, MIB
from neurond_server.messages import fill_classifications, fill_predictions
from neurond_server.store import Catalogue, Store, StoredVersion
from neurond_server.tables import Reader
from nn_core import InputError
from nn_core.columns import UNNAMED, Table, row_count

_OVERHEAD_BYTES = 64 << 10  # of a loaded model, however small its file
_MOST_REFERENCES = 10_000


class Served:
    """One version. It never changes, so any number of threads can answer with it."""

    def __init__(self, artifact: Artifact, stored: StoredVersion) -> None:
        self.artifact, self.model = artifact, artifact.model
        self.number, self.blob = stored.message.number, stored.blob
        self.size = stored.message.size_bytes + _OVERHEAD_BYTES
        self.reader = Reader(artifact.schema, artifact.inputs)
        self.positional = artifact.inputs == [UNNAMED]
        self.last_used = time.monotonic()
        self._names = [wire.label_text(name) for name in self.model.output_names]
        # The reply's size for each row, as rows of JSON-like messages at the worst.
        self.row_bytes = 64 + 32 * len(self._names)

    def predict(self, table: Table, options: PredictOptions, reply: Predictions, first_row: int = 0) -> None:
        x, unknown = self.model.encoder.encode(table, first_row)
        values = self.model.answer(x, first_row)
        bounds = self.model.interval(values, options.interval) if options.HasField("interval") else ()
        reply.version = self.number
        reply.names.extend(self._names)
        if unknown:
            reply.unknown.update(unknown)
        fill_predictions(reply, values, bounds, packed=options.packed)

    def classify(
        self, table: Table, options: ClassifyOptions, reply: Classifications, first_row: int = 0
    ) -> None:
        if options.top_k < 0:
            raise InputError(f"must be 0 or more, not {options.top_k}", "top_k")
        x, unknown = self.model.encoder.encode(table, first_row)
        rules = {field.name: value for field, value in options.ListFields() if field.has_presence}
        answer = self.model.decide(self.model.answer(x, first_row), **rules)
        reply.version, reply.label_type = self.number, wire.label_type(answer.classes)
        reply.classes.extend(map(wire.label_text, answer.classes))
        if unknown:
            reply.unknown.update(unknown)
        fill_classifications(reply, answer, options)

    def slices(self, table: Table, kept_characters: int) -> Iterator[slice]:
        """Cut rows up so that the answer to each part fits one message."""
        step = max(1, 2 * wire.CHUNK_BYTES // (self.row_bytes + 4 * kept_characters))
        return (slice(start, start + step) for start in range(0, row_count(table), step))


class Registry:
    """Answers "which version is churn@live" from memory. `refresh` follows the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()  # held to change the maps, never to read them
        self._by_reference: dict[str, Served] = {}
        self._change_count = -1
        self.loads = 0

    def get(self, reference: str) -> Served:
        served = self._by_reference.get(reference)
        if served is None:
            with self._lock:
                served = self._resolve(reference)
                self._replace(self._by_reference | {reference: served}, keep=served)
        served.last_used = time.monotonic()
        return served

    def refresh(self) -> None:
        """Catch up with the store. Callers get the old versions until the new ones are loaded."""
        with self._lock:
            with self._store.read() as catalogue:
                count = catalogue.networks.change_count()
                if count == self._change_count:
                    return
                current, loaded = {}, self._loaded()
                for reference in self._by_reference:
                    try:
                        current[reference] = self._load(catalogue, reference, loaded)
                    except (ServiceError, InputError, OSError):
                        continue  # whoever asks for it next will hear why
            self._change_count = count
            self._replace(current)

    @property
    def size(self) -> int:
        return sum(served.size for served in self._loaded().values())

    def _resolve(self, reference: str) -> Served:
        try:
            with self._store.read() as catalogue:
                return self._load(catalogue, reference, self._loaded())
        except FileNotFoundError:  # deleted between the look-up and the read
            with self._store.write() as catalogue:
                return self._load(catalogue, reference, self._loaded())

    def _load(self, catalogue: Catalogue, reference: str, loaded: dict[str, Served]) -> Served:
        stored = catalogue.networks.resolve(reference)
        if stored.blob not in loaded:
            loaded[stored.blob] = Served(Artifact.load(self._store.blobs.path(stored.blob)), stored)
            self.loads += 1
        return loaded[stored.blob]

    def _loaded(self) -> dict[str, Served]:
        return {served.blob: served for served in self._by_reference.values()}

    def _replace(self, by_reference: dict[str, Served], keep: Served | None = None) -> None:
        """Swap in a new map, less the versions used longest ago that pass the cache's limit."""
        room, kept = LIMITS.cache_mib * MIB, set[Served]()
        for served in sorted(
            set(by_reference.values()), key=lambda each: (each is not keep, -each.last_used)
        ):
            room -= served.size
            if room >= 0 or not kept:
                kept.add(served)
        entries = [(reference, served) for reference, served in by_reference.items() if served in kept]
        self._by_reference = dict(entries[-_MOST_REFERENCES:])
