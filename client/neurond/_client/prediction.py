"""The client's methods that predict, classify and evaluate."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from neurond._client.base import ClientBase
from neurond._inputs.requests import build, label_field, levels_of
from neurond._inputs.tables import InMemory, Pieces, labelled, pieces_of
from neurond.errors import LimitError, invalid
from neurond.results import Classifications, CompareResult, Evaluation, Label, Predictions, replies
from neurond.results import messages as _messages
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions


class ClassifyRules(TypedDict, total=False):
    min_score: float | None  # give no class where the best score is below this
    positive: Label | None  # of two classes, the one that `threshold` applies to
    threshold: float | None
    top_k: int | None
    reasons: int | None  # fill `explanations` with this many of the columns that moved each answer most
    explain: Label | None  # the class that they explain, in place of the one picked
    unwatched: bool  # leave the rows out of what `monitor` sees


class PredictionMethods(ClientBase):
    def predict(self, network: str, inputs: Any) -> NDArray[np.float64]:
        """(rows, outputs): regression values, probabilities, or a plain network's outputs."""
        return self.predictions(network, inputs).values

    def predictions(
        self,
        network: str,
        inputs: Any,
        *,
        interval: float | None = None,
        quantiles: Sequence[float] = (),
        reasons: int | None = None,
        explain: Label | None = None,
        keep: Sequence[str] = (),
        unwatched: bool = False,
    ) -> Predictions:
        """Like `predict`, but also return the version's number and the outputs' names.

        `interval`, such as 0.9, adds lower and upper bounds that hold that share of true values.
        `quantiles`, such as [0.1, 0.9], adds the values that those shares of true values fall below.
        `reasons`, such as 3, fills `explanations` with that many of the columns that moved each answer most.
        `explain` names the one class or target that they are for.
        `keep` names input columns to copy into the result. `unwatched` leaves the rows out of `monitor`.
        """
        options = _predict_options(interval, quantiles, reasons, explain, unwatched)
        pieces = pieces_of(inputs, "inputs")
        if reply := self._try_unary(self._stub.Predict, pb.PredictRequest, network, pieces, options, keep):
            return replies.predictions(reply.predictions)
        return self._attempt(
            lambda: replies.joined(list(self._prediction_parts(network, pieces, options, keep))), pieces
        )

    def predict_stream(
        self,
        network: str,
        inputs: Any,
        *,
        interval: float | None = None,
        quantiles: Sequence[float] = (),
        reasons: int | None = None,
        explain: Label | None = None,
        keep: Sequence[str] = (),
        unwatched: bool = False,
    ) -> Iterator[Predictions]:
        """Like `predictions`, but yield a part at a time, for more rows than fit in memory."""
        return self._prediction_parts(
            network,
            pieces_of(inputs, "inputs"),
            _predict_options(interval, quantiles, reasons, explain, unwatched),
            keep,
        )

    def classify(
        self, network: str, inputs: Any, *, keep: Sequence[str] = (), **rules: Unpack[ClassifyRules]
    ) -> Classifications:
        """Each row's class: see `.labels`, `.classes` and `.probabilities`."""
        options, pieces = _classify_options(rules), pieces_of(inputs, "inputs")
        if reply := self._try_unary(self._stub.Classify, pb.ClassifyRequest, network, pieces, options, keep):
            return replies.classifications(reply.classifications)
        return self._attempt(
            lambda: replies.joined(list(self._classification_parts(network, pieces, options, keep))), pieces
        )

    def classify_stream(
        self, network: str, inputs: Any, *, keep: Sequence[str] = (), **rules: Unpack[ClassifyRules]
    ) -> Iterator[Classifications]:
        """Like `classify`, but yield a part at a time, for more rows than fit in memory."""
        return self._classification_parts(
            network, pieces_of(inputs, "inputs"), _classify_options(rules), keep
        )

    def evaluate(
        self,
        network: str,
        inputs: Any = None,
        targets: Any = None,
        *,
        importance: bool = False,
        logged: bool = False,
    ) -> Evaluation:
        """Score a version on rows that hold their target column, or on `targets` given row for row.

        `logged` scores it on its network's logged rows that have outcomes, in place of `inputs`.
        """
        return self._evaluate(*labelled(inputs, targets, logged), network, importance, logged)

    def compare(
        self, first: str, second: str, inputs: Any = None, targets: Any = None, *, logged: bool = False
    ) -> CompareResult:
        """Score two versions on the same rows. A `difference` below 0 means that the second is better."""
        x, y = labelled(inputs, targets, logged)
        opening = build(pb.CompareRequest, first=first, second=second, logged=logged)
        return _messages.compare_result(self._send(self._stub.Compare, opening, inputs=x, targets=y))

    def _evaluate(
        self, x: Pieces, y: Pieces | None, network: str, importance: bool, logged: bool = False
    ) -> Evaluation:
        first = build(pb.EvaluateRequest, network=network, importance=importance, logged=logged)
        return _messages.evaluation(self._send(self._stub.Evaluate, first, inputs=x, targets=y))

    def _try_unary(
        self, method: Any, kind: Any, network: str, pieces: Pieces, options: object, keep: Sequence[str]
    ) -> Any:
        """The reply to a unary call, which is quicker than a stream. None if the rows need a stream."""
        if keep or not (isinstance(pieces, InMemory) and 0 < pieces.count <= pieces.rows_per_piece):
            return None
        if not isinstance(network, str):
            raise invalid("network", f"must be a name, not {type(network).__name__}")
        try:
            return self._call(
                method, kind(network=network, inputs=pieces.piece(slice(None)), options=options)
            )
        except LimitError:  # the rows fit in one message, but their answers do not
            return None

    def _prediction_parts(
        self, network: str, pieces: Pieces, options: PredictOptions, keep: Sequence[str]
    ) -> Iterator[Predictions]:
        parts = self._stream(pieces, network=network, predict=options, keep=keep)
        return (replies.predictions(reply.predictions, reply) for reply in parts)

    def _classification_parts(
        self, network: str, pieces: Pieces, options: ClassifyOptions, keep: Sequence[str]
    ) -> Iterator[Classifications]:
        parts = self._stream(pieces, network=network, classify=options, keep=keep)
        return (replies.classifications(reply.classifications, reply) for reply in parts)

    def _stream(
        self, pieces: Pieces, *, keep: Sequence[str], **fields: Any
    ) -> Iterator[pb.PredictStreamResponse]:
        first = build(pb.PredictStreamRequest, keep=[keep] if isinstance(keep, str) else keep, **fields)
        requests = chain([first], (pb.PredictStreamRequest(inputs=table) for table in pieces))
        return self._connection.exchange(self._stub.PredictStream, requests)


def _predict_options(
    interval: float | None,
    quantiles: Sequence[float],
    reasons: int | None,
    explain: Label | None,
    unwatched: bool,
) -> PredictOptions:
    levels = levels_of(quantiles)
    if interval is None and reasons is None and explain is None and not levels:
        return PredictOptions(packed=True, unwatched=bool(unwatched))
    return build(
        PredictOptions,
        packed=True,
        interval=interval,
        quantiles=levels,
        reasons=reasons,
        explain=label_field(explain),
        unwatched=unwatched,
    )


def _classify_options(rules: ClassifyRules) -> ClassifyOptions:
    if not rules:
        return ClassifyOptions(packed=True)
    labels = {name: label_field(rules.get(name)) for name in ("positive", "explain")}
    return build(ClassifyOptions, **{**rules, **labels, "packed": True})
