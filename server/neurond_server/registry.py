"""The cache of loaded versions, which says which one a name means."""

import threading
import time

from neurond_server.artifact import Artifact
from neurond_server.errors import ServiceError
from neurond_server.limits import LIMITS, MIB
from neurond_server.serving import Served
from neurond_server.store import Catalogue, Store
from nn_core import InputError

_MOST_REFERENCES = 10_000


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
