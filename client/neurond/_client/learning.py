"""Online learning over one stream."""

import queue
from functools import partial
from typing import Any, Self

import numpy as np

from neurond._inputs.tables import FileBytes, InMemory, labelled
from neurond._transport.connection import Connection
from neurond.errors import PreconditionError, invalid
from neurond.protocol import wire
from neurond.results import Learned, Publication
from neurond.results.messages import convert
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table


class Learning:
    """A stream that trains a plain network on rows as they are sent.

    What it learned becomes a new version when it is closed, leaves a `with` block or is garbage collected.
    """

    def __init__(self, connection: Connection, first: pb.LearnRequest) -> None:
        self.publication: Publication | None = None  # the latest
        self._requests: queue.SimpleQueue[pb.LearnRequest | None] = queue.SimpleQueue()
        requests, end_requests = iter(self._requests.get, None), partial(self._requests.put, None)
        self._replies = connection.exchange(connection.stub.Learn, requests, on_end=end_requests)
        self._exchange(first)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, inputs: Any, targets: Any = None) -> Learned:
        """Learn from some rows. A bad row ends the stream, and what came before it is published."""
        replies = [
            self._exchange(pb.LearnRequest(inputs=x, targets=y, packed=True))
            for x, y in _pairs(inputs, targets)
        ]
        outputs = [wire.unpack(reply.predictions.values) for reply in replies]
        loss = np.average([reply.loss for reply in replies], weights=list(map(len, outputs)))
        return Learned(np.concatenate(outputs), replies[-1].rows, replies[-1].rolling_accuracy, float(loss))

    def publish(self) -> Publication | None:
        """Publish a version that holds every row sent so far, if there are any."""
        self._exchange(pb.LearnRequest(publish=True))
        return self.publication

    def close(self) -> Publication | None:
        self._requests.put(None)
        for reply in self._replies:
            self._remember_publication(reply)
        return self.publication

    def _exchange(self, request: pb.LearnRequest) -> pb.LearnResponse:
        self._requests.put(request)
        try:
            return self._remember_publication(next(self._replies))
        except StopIteration:
            raise PreconditionError("this stream has ended; open another", "STREAM_ENDED") from None

    def _remember_publication(self, reply: pb.LearnResponse) -> pb.LearnResponse:
        if reply.HasField("publication"):
            self.publication = convert(reply.publication, Publication)
        return reply


def _pairs(inputs: Any, targets: Any) -> list[tuple[Table, Table | None]]:
    x, y = labelled(inputs, targets)
    if isinstance(x, FileBytes) and y is None:
        return [(Table(file=b"".join(x.chunks())), None)]
    if not (isinstance(x, InMemory) and x.count and (y is None or isinstance(y, InMemory))):
        raise invalid("inputs", "give at least one row, or a file that holds its own target")
    if y and y.count != x.count:
        raise invalid("targets", f"{x.count:,} rows of inputs need as many targets, not {y.count:,}")
    step = min(x.rows_per_piece, (y or x).rows_per_piece)
    parts = [slice(start, start + step) for start in range(0, x.count, step)]
    return [(x.piece(rows), y.piece(rows) if y else None) for rows in parts]
