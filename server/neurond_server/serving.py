"""A loaded version, ready to answer."""

import time
from collections.abc import Iterator

from neurond import wire
from neurond.v1.data_pb2 import Classifications, ClassifyOptions, Predictions, PredictOptions
from neurond_server.artifact import Artifact
from neurond_server.messages import fill_classifications, fill_predictions
from neurond_server.store import StoredVersion
from neurond_server.tables import Reader
from nn_core import InputError
from nn_core.columns import UNNAMED, Table, row_count

_OVERHEAD_BYTES = 64 << 10  # of a loaded model, however small its file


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
