"""The client's methods that log predictions and record their outcomes."""

from itertools import chain
from typing import IO, Any

from neurond._client.base import PathLike
from neurond._client.management import ManagementMethods
from neurond._inputs.requests import build
from neurond._inputs.tables import pieces_of
from neurond.results import PredictionLog, RecordedOutcomes
from neurond.results.messages import convert
from neurond.v1 import outcomes_pb2 as pb


class OutcomeMethods(ManagementMethods):
    def set_log(
        self, network: str, *, id_column: str | None = None, days: float | None = None
    ) -> PredictionLog:
        """Log the network's predictions by the ids in a column of the rows sent, and keep them for `days`.

        Both are needed to turn the log on. After that, either can be changed alone.
        """
        request = build(pb.SetLogRequest, network=network, id_column=id_column, days=days)
        return convert(self._call(self._stub.SetLog, request).log, PredictionLog)

    def delete_log(self, network: str) -> None:
        """Stop logging, and delete the logged predictions and their outcomes."""
        self._call(self._stub.DeleteLog, build(pb.DeleteLogRequest, network=network))

    def record_outcomes(self, network: str, inputs: Any, *, new_classes: bool = False) -> RecordedOutcomes:
        """Add true values to the log, from rows that hold the id and the target. It is safe to repeat.

        A label that the live version lacks is an error, unless `new_classes` is set.
        """
        first = build(pb.RecordOutcomesRequest, network=network, new_classes=new_classes)
        pieces = pieces_of(inputs, "inputs")

        def send() -> pb.RecordOutcomesResponse:
            rest = (pb.RecordOutcomesRequest(inputs=table) for table in pieces)
            return self._connection.send(self._stub.RecordOutcomes, chain([first], rest))

        return convert(self._attempt(send, pieces), RecordedOutcomes)

    def export_log(self, network: str, path: PathLike | IO[bytes], *, everything: bool = False) -> None:
        """Write the logged rows that have outcomes as CSV; or `everything`, with times and answers."""
        request = build(pb.ExportLogRequest, network=network, everything=everything)
        self._download(self._stub.ExportLog, request, path, mode=0o600)
