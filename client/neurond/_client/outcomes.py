"""The client's methods that log predictions and record their outcomes."""

from typing import IO, Any

from neurond._client.base import ClientBase, PathLike
from neurond._inputs.requests import build
from neurond._inputs.tables import pieces_of
from neurond.results import PredictionLog, RecordedOutcomes
from neurond.results.messages import convert
from neurond.v1 import outcomes_pb2 as pb


class OutcomeMethods(ClientBase):
    def set_log(
        self, network: str, *, id_column: str | None = None, days: float | None = None
    ) -> PredictionLog:
        """Log the network's predictions by the ids in a column of the rows sent, and keep them for `days`.

        Both are needed to turn the log on. After that, either can be changed alone.
        """
        reply = self._request("SetLog", network=network, id_column=id_column, days=days)
        return convert(reply.log, PredictionLog)

    def delete_log(self, network: str) -> None:
        """Stop logging, and delete the logged predictions and their outcomes."""
        self._request("DeleteLog", network=network)

    def record_outcomes(self, network: str, inputs: Any, *, new_classes: bool = False) -> RecordedOutcomes:
        """Add true values to the log, from rows that hold the id and the target. It is safe to repeat.

        A label that the live version lacks is an error, unless `new_classes` is set.
        """
        first = build(pb.RecordOutcomesRequest, network=network, new_classes=new_classes)
        reply = self._send(self._stub.RecordOutcomes, first, inputs=pieces_of(inputs, "inputs"))
        return convert(reply, RecordedOutcomes)

    def export_log(self, network: str, path: PathLike | IO[bytes], *, everything: bool = False) -> None:
        """Write the logged rows that have outcomes as CSV; or `everything`, with times and answers."""
        request = build(pb.ExportLogRequest, network=network, everything=everything)
        self._download(self._stub.ExportLog, request, path, mode=0o600)
