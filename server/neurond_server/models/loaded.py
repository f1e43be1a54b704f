"""A loaded version, ready to answer."""

import time
from dataclasses import dataclass

from neurond.protocol import wire
from neurond_server.common.memory import size_of
from neurond_server.models.artifact import Artifact
from neurond_server.store import StoredVersion
from neurond_server.store.prediction_logs import Log
from neurond_server.store.traffic import VersionKey
from neurond_server.tables import Reader
from nn_core.evaluation.reasons import Explainer
from nn_core.features.rows import RowEncoder
from nn_core.model.meter import Meter

_OVERHEAD_BYTES = 64 << 10  # for what a model caches as it answers, and the allocator's slack


@dataclass(frozen=True, eq=False)
class Watched:
    """All that counting a version's traffic needs. Unsaved counts hold this, and no weights."""

    key: VersionKey
    meter: Meter


class LoadedVersion:
    """A version's model and row reader. They never change, so any number of threads can share it."""

    def __init__(self, artifact: Artifact, stored: StoredVersion) -> None:
        self.artifact, self.model = artifact, artifact.model
        self.network, self.number, self.blob = stored.message.network, stored.message.number, stored.blob
        self.reader = Reader(artifact.schema, artifact.inputs)
        takes_rows = self.reader.reads_rows and self.model.encoder.takes_rows
        self.row_encoder = RowEncoder(self.model.encoder) if takes_rows else None
        self.products = sum(member.architecture.work for member in self.model.members)  # for each row
        self.watched = Watched(VersionKey(self.network, self.number, self.blob), Meter(self.model))
        sources = {name: field.name for field in artifact.schema.fields for name in field.outputs}
        self.explainer = Explainer(self.model, sources)
        self.last_used, self.has_answered = time.monotonic(), False
        self.log: Log | None = None  # its network's, which the cache keeps up to date
        self.output_names = [wire.label_text(name) for name in self.model.output_names]
        # The reply's size for each row at the worst: unpacked, with a label, and every class among the top.
        labels = [len(wire.label_text(label).encode()) for label in self.model.head.classes]
        self.row_bytes = 64 + 32 * len(self.output_names) + max(labels, default=0) + sum(labels)
        # Look-up tables are built on first use, and take several times the room of their labels.
        lookups = self.model.encoder.vocabularies, self.model.head.vocabulary
        terms = [each.prepare() for each in self.model.encoder.terms.values()]
        self.size = size_of(self, *lookups, terms) + self.explainer.kept_bytes + _OVERHEAD_BYTES
