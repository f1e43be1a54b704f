"""The one path from a caller's rows to a model's outputs, for unary calls, streams and Open Inference.

Every answer passes through `Predictor.run`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from neurond.protocol import wire
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.models.loaded import LoadedVersion
from neurond_server.prediction.log_buffer import CallLog, LogBuffer
from neurond_server.prediction.reasons import Explain, Reasons
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.tables import Batch, Remark, Row, Source, count_rows, sentences
from neurond_server.tables.limits import check_sent
from nn_core.data.columns import UNNAMED, Doubles, Table, row_count, take_rows
from nn_core.features.encoder import Encoded
from nn_core.kernels.layout import Floats
from nn_core.model.model import MOST_LEVELS

Options: TypeAlias = PredictOptions | ClassifyOptions


class Answer(NamedTuple):
    outputs: Doubles  # (rows, outputs)
    unknown: dict[str, int]  # for each column, how many values the model has no category for
    x: Floats  # the encoded rows, on which their quantiles depend
    explain: Explain | None = None  # if reasons were asked for
    readings: Doubles | None = None  # of the columns, if any is unusual. `Meter.unusual` counts those


class Observers(NamedTuple):
    """The parts of a server that hear of every answer."""

    on_rows: Callable[[str, int], None]  # is told a network's name, and how many rows it has answered
    logs: LogBuffer
    watcher: Watcher


class Predictor:
    """Answers the rows of one call with one version."""

    def __init__(
        self,
        version: LoadedVersion,
        observers: Observers,
        levels: int = 0,
        reasons: Reasons | None = None,
        unwatched: bool = False,
    ) -> None:
        """`levels` is how many quantiles the reply will hold for each value.

        The rows of an `unwatched` call are neither summarised nor logged.
        """
        self._on_rows, self._watcher = observers.on_rows, None if unwatched else observers.watcher
        self._log = CallLog(observers.logs, log, version) if (log := version.log) and not unwatched else None
        self.logs, self._on_sent = bool(self._log), self._log.add_rows if self._log else None
        self.row_bytes = version.row_bytes + 8 * min(levels, MOST_LEVELS) * version.model.outputs
        self.version, self._reader, self._encoder = version, version.reader, version.model.encoder
        self._remarks: list[Remark] = []
        self.reasons, self._takes_rows = reasons, bool(version.row_encoder) and not reasons
        if reasons:
            self.row_bytes += reasons.row_bytes

    def take_remarks(self) -> list[str]:
        """What there is to say about the reading of a file, since this was last called."""
        said = sentences(self._remarks)
        self._remarks.clear()
        return said

    def answer_batch(self, batch: Batch) -> Answer:
        """Answer rows that are already in memory."""
        self.note_sent(batch)
        return self._answer(self.read(batch))

    def note_sent(self, batch: Batch) -> None:
        """Keep the caller's own cells for the log. The next rows to be `run` must be theirs."""
        if self._on_sent:
            self._on_sent(batch, False)

    def read(self, batch: Batch) -> Table | Row:
        """The values of rows that are in memory. A lone row skips the making of columns, if it can."""
        if self._takes_rows and count_rows(batch) == 1 and (row := self._reader.read_row(batch)):
            return row
        table = self._reader.read(batch)
        self._check_reply_size(row_count(table))
        return table

    def encode(self, rows: Table | Row, first_row: int = 0) -> Encoded:
        if isinstance(rows, Row):
            assert self.version.row_encoder
            return self.version.row_encoder.encode([rows])
        return self._encoder.encode(rows, first_row)

    def answer_source(self, source: Source) -> Answer:
        """Answer all the rows of a file or a dataset at once."""
        return self._answer(
            self._reader.whole(source, self.check_row_count, self._remarks.extend, self._on_sent)
        )

    def encode_stream(
        self, source: Source, keep: Sequence[str], on_empty: Callable[[int], None]
    ) -> Iterator[tuple[Encoded, dict[str, list[str]], Explain | None]]:
        """Encode rows as they come, for `run`, in parts whose answers each fit one message.

        Each part comes with the text of its `keep` columns. There is always one, even for no rows.
        `on_empty` is told how many rows of empty cells were skipped.
        """
        done = 0
        tables = self._reader.stream(
            source,
            keep=keep,
            on_empty=on_empty,
            on_remarks=self._remarks.extend,
            takes_rows=self._takes_rows,
            on_sent=self._on_sent,
        )
        for table, kept in tables:
            for part, texts in [(table, kept)] if isinstance(table, Row) else self._split(table, kept):
                yield (encoded := self.encode(part, done)), texts, self._explaining(part, done)
                done += len(encoded.x)
        if not done or self._remarks:
            yield self.encode(self._reader.read({UNNAMED: []})), {name: [] for name in keep if done}, None

    def run(self, rows: Encoded, first_row: int = 0, explain: Explain | None = None) -> Answer:
        """Answer encoded rows. Errors count rows from `first_row`."""
        outputs = self.version.model.answer(rows.x, first_row, None, rows.bags)
        self._on_rows(self.version.network, len(outputs))
        if self._log:
            self._log.add_outputs(outputs)
        readings, unusual = self.version.watched.meter.read(rows.x, rows.bags)
        if self._watcher:
            self._watcher.add(self.version.watched, readings, outputs)
        self.version.has_answered = True
        return Answer(outputs, rows.unknown, rows.x, explain, readings if unusual else None)

    def check_row_count(self, rows: int) -> None:
        """Raise if this many rows are too many to hold, or to answer in one reply."""
        self._check_reply_size(rows)
        check_sent(rows * self._reader.width)

    def _answer(self, rows: Table | Row) -> Answer:
        return self.run(self.encode(rows), 0, self._explaining(rows))

    def _explaining(self, rows: Table, first_row: int = 0) -> Explain | None:
        return partial(self.reasons.of, rows, first_row) if self.reasons else None

    def _split(
        self, table: Table, kept: dict[str, list[str]]
    ) -> Iterator[tuple[Table, dict[str, list[str]]]]:
        kept_characters = sum(max(map(len, texts), default=0) for texts in kept.values())
        step = max(1, 2 * wire.CHUNK_BYTES // (self.row_bytes + 4 * kept_characters))
        step = min(step, self.reasons.part_rows) if self.reasons else step
        for start in range(0, row_count(table), step):
            rows = slice(start, start + step)
            yield take_rows(table, rows), {name: texts[rows] for name, texts in kept.items()}

    def _check_reply_size(self, rows: int) -> None:
        if self.reasons:
            self.reasons.check_row_count(rows)
        size = rows * self.row_bytes / MIB
        LIMITS.check("message_mib", size, "the answer is too large, so send fewer rows or use PredictStream")
