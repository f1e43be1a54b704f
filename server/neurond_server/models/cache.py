"""The cache of loaded versions, which also resolves references such as churn@live."""

import threading
import time
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from neurond_server.common.errors import GoneError, Reason, ServiceError, log
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.names import Reference
from neurond_server.models.artifact import Artifact
from neurond_server.models.loaded import LoadedVersion
from neurond_server.store import Catalogue, Store, StoredVersion
from nn_core import InputError

_MOST_REFERENCES = 10_000
_ATTEMPTS = 3


@dataclass
class _Load:
    """One load in progress. Threads that want the same version share it, so that the file is read once."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    version: LoadedVersion | None = None


class VersionCache:
    """Answers "which version is churn@live" from memory. `refresh` follows the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()  # held to change the map: never to read it, or to wait for the store
        self._refreshing = threading.Lock()
        self._loading: WeakValueDictionary[str, _Load] = WeakValueDictionary()
        self._by_reference: dict[str, LoadedVersion] = {}
        self._change_count, self._behind = -1, False
        self.loads = 0

    def get(self, reference: str) -> LoadedVersion:
        version = self._by_reference.get(reference) or self._admit(reference)
        version.last_used = time.monotonic()
        return version

    def get_loaded(self, reference: str) -> LoadedVersion | None:
        """`get`, where that needs no wait for the store."""
        if version := self._by_reference.get(reference):
            version.last_used = time.monotonic()
        return version

    def refresh(self) -> None:
        """Catch up with the store. Callers get the old versions until the new ones are loaded."""
        with self._refreshing:
            before, wanted, outage = self._by_reference, {}, None
            with self._store.read() as catalogue:
                count = catalogue.networks.change_count()
                if count == self._change_count and not self._behind:
                    return
                # So that a promotion does not slow with the number loaded.
                only = "" if self._behind else catalogue.networks.only_change_since(self._change_count)
                doubted = {text: each for text, each in before.items() if only in ("", each.network)}
                current, loaded = before.copy(), {each.blob: each for each in doubted.values()}
                standing = catalogue.networks.references_to(loaded)
                for reference, version in doubted.items():
                    if standing.get(Reference.parse(reference)) != version.blob:
                        del current[reference]
                        if stored := _find(catalogue, reference):
                            wanted[reference] = stored
                logs = catalogue.logs.by_network_name({each.network for each in doubted.values()})
            for reference, stored in wanted.items():
                try:
                    current[reference] = self._load(stored, loaded)
                except (ServiceError, InputError, OSError) as error:  # whoever asks for it next will hear why
                    if isinstance(error, ServiceError) and error.reason is Reason.UNAVAILABLE:
                        current[reference], outage = before[reference], f"{reference} yet: {error}"
            with self._lock:
                self._change_count, self._behind = count, bool(outage)
                for reference in doubted.keys() & current.keys():
                    current[reference].log = logs.get(current[reference].network)
                self._replace(current)
        if outage:  # it may be another team's network, so only the log names it
            log.warning("a version is out of reach", extra={"fields": {"error": f"cannot load {outage}"}})
            raise ServiceError(
                Reason.UNAVAILABLE, "the store has changed, but this server cannot load a new version yet"
            )

    @property
    def size(self) -> int:
        return sum(version.size for version in self._loaded().values())

    def _admit(self, reference: str) -> LoadedVersion:
        loaded = self._loaded()
        for attempts_left in reversed(range(_ATTEMPTS)):
            with self._store.read() as catalogue:
                count, stored = catalogue.networks.change_count(), catalogue.networks.resolve(reference)
                log = catalogue.logs.find(catalogue.networks.get(stored.message.network).id)
            try:
                version = self._load(stored, loaded)
            except GoneError:
                if attempts_left:
                    continue
                raise
            with self._lock:
                if count >= self._change_count:  # or a refresh has gone by, and would never correct it
                    version.log = log
                    self._replace(self._by_reference | {reference: version}, keep=version)
                    break
        return version

    def _load(self, stored: StoredVersion, loaded: dict[str, LoadedVersion]) -> LoadedVersion:
        if stored.blob not in loaded:
            with self._lock:
                load = self._loading.setdefault(stored.blob, _Load())
            with load.lock:
                load.version = load.version or self._loaded().get(stored.blob)
                if not load.version:
                    load.version = LoadedVersion(Artifact.load(self._store.blobs.path(stored.blob)), stored)
                    self.loads += 1
            loaded[stored.blob] = load.version
        return loaded[stored.blob]

    def _loaded(self) -> dict[str, LoadedVersion]:
        return {version.blob: version for version in self._by_reference.values()}

    def _replace(self, by_reference: dict[str, LoadedVersion], keep: LoadedVersion | None = None) -> None:
        """Swap in a new map, dropping the least recently used versions that exceed the cache's limit."""
        room, kept = LIMITS.cache_mib * MIB, set[LoadedVersion]()
        for version in sorted(
            set(by_reference.values()), key=lambda each: (each is not keep, -each.last_used)
        ):
            room -= version.size
            if room >= 0 or not kept:
                kept.add(version)
        entries = [(reference, version) for reference, version in by_reference.items() if version in kept]
        self._by_reference = dict(entries[-_MOST_REFERENCES:])


def _find(catalogue: Catalogue, reference: str) -> StoredVersion | None:
    try:
        return catalogue.networks.resolve(reference)
    except ServiceError:  # it has been deleted
        return None
