"""A loaded version, ready to answer."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from neurond.protocol import wire
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.memory import size_of
from neurond_server.models.artifact import Artifact
from neurond_server.models.messages import fill_classifications, fill_predictions
from neurond_server.store import StoredVersion
from neurond_server.tables import Batch, Reader, count_rows
from neurond_server.tables.limits import check_sent
from nn_core import InputError
from nn_core.data.columns import UNNAMED, Table, row_count
from nn_core.features.encoder import Encoded
from nn_core.model.outputs import Doubles

Options: TypeAlias = PredictOptions | ClassifyOptions

_OVERHEAD_BYTES = 64 << 10  # for what a model caches as it answers, and the allocator's slack


class Served:
    """One version. It never changes, so any number of threads can answer with it."""

    def __init__(self, artifact: Artifact, stored: StoredVersion) -> None:
        self.artifact, self.model = artifact, artifact.model
        self.number, self.blob = stored.message.number, stored.blob
        self.reader = Reader(artifact.schema, artifact.inputs)
        self.last_used = time.monotonic()
        self._takes_matrix = artifact.inputs == [UNNAMED]
        self._names = [wire.label_text(name) for name in self.model.output_names]
        # The reply's size for each row at the worst: unpacked, with a label, and every class among the top.
        labels = [len(wire.label_text(label).encode()) for label in self.model.head.classes]
        self.row_bytes = 64 + 32 * len(self._names) + max(labels, default=0) + sum(labels)
        # Look-up tables are built on first use, and take several times the room of their labels.
        lookups = self.model.encoder.vocabularies, self.model.head.vocabulary
        self.size = size_of(self, *lookups) + _OVERHEAD_BYTES

    def encode(self, batch: Batch) -> Encoded:
        encoder = self.model.encoder
        if encoder.takes_rows and count_rows(batch) == 1 and (row := self.reader.read_row(batch)):
            return encoder.encode_row(row)
        if self._takes_matrix and (matrix := encoder.ready_made(batch)) is not None:
            self.check_reply(len(matrix))
            return Encoded(matrix, {})
        table = self.reader.read(batch)
        self.check_reply(row_count(table))
        return encoder.encode(table)

    def check_reply(self, rows: int) -> None:
        size = rows * self.row_bytes / MIB
        LIMITS.check("message_mib", size, "the answer is too large, so send fewer rows or use PredictStream")

    def check_rows(self, rows: int) -> None:
        """For rows that are answered all at once, but are not yet all in memory."""
        self.check_reply(rows)
        check_sent(rows * self.reader.width)

    def fill(self, outputs: Doubles, unknown: Mapping[str, int], options: Options, reply: Any) -> None:
        reply.version = self.number
        if unknown:
            reply.unknown.update(unknown)
        if isinstance(options, PredictOptions):
            bounds = self.model.interval(outputs, options.interval) if options.HasField("interval") else ()
            reply.names.extend(self._names)
            fill_predictions(reply, outputs, bounds, packed=options.packed)
            return
        if options.top_k < 0:
            raise InputError(f"must be 0 or more, not {options.top_k}", "top_k")
        rules = {field.name: value for field, value in options.ListFields() if field.has_presence}
        answer = self.model.decide(outputs, **rules)
        reply.label_type = wire.label_type(answer.classes)
        reply.classes.extend(map(wire.label_text, answer.classes))
        fill_classifications(reply, answer, options)

    def slices(self, table: Table, kept_characters: int) -> Iterator[slice]:
        """Cut rows up so that the answer to each part fits one message."""
        step = max(1, 2 * wire.CHUNK_BYTES // (self.row_bytes + 4 * kept_characters))
        return (slice(start, start + step) for start in range(0, row_count(table), step))
