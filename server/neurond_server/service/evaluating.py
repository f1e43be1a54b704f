"""Scoring a version on rows with targets, or two on the same rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurond.protocol.keys import fold
from neurond.v1 import service_pb2 as pb
from neurond_server.models.loaded import LoadedVersion
from neurond_server.models.scores import comparison_message, scores_message
from neurond_server.models.track_record import LearnedRows
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.labelled_rows import labelled_batches, rows_to_score, spooled
from neurond_server.service.model_base import ModelServices
from neurond_server.tables import Remark, sentences
from nn_core import InputError, Scores, Task
from nn_core.data.columns import Doubles, Table
from nn_core.evaluation.comparison import Difference
from nn_core.evaluation.evaluate import evaluate_batches


class _Scored(NamedTuple):
    scores: Scores
    losses: Doubles
    remarks: list[str]


class Evaluating(ModelServices):
    def Evaluate(self, requests: Iterator[pb.EvaluateRequest], _: Call) -> pb.EvaluateResponse:
        first, requests = peek(requests)
        loaded = self.cache.get(first.network)
        remarks: list[Remark] = []
        tables = rows_to_score(self, first.network, requests, logged=first.logged)
        with spooled(self.store, tables) as (inputs, targets):
            batches = labelled_batches(loaded, inputs, targets, remarks.extend)
            scores = evaluate_batches(loaded.model, batches, importance=first.importance)
        return pb.EvaluateResponse(
            version=loaded.number, scores=scores_message(scores), remarks=sentences(remarks)
        )

    def Compare(self, requests: Iterator[pb.CompareRequest], _: Call) -> pb.CompareResponse:
        opening, requests = peek(requests)
        names = opening.first, opening.second
        versions = [self.cache.get(name) for name in names]
        if _subject(versions[0]) != _subject(versions[1]):
            raise InputError(f"{names[0]} and {names[1]} predict different things; evaluate each alone")
        tables = rows_to_score(self, opening.first, requests, logged=opening.logged)
        with spooled(self.store, tables) as (inputs, targets):
            first, second = (
                _score(name, version, labelled_batches(version, inputs, targets))
                for name, version in zip(names, versions, strict=True)
            )
        if len(first.losses) != len(second.losses):
            raise InputError("the two versions find different rows in this table; evaluate each alone")
        both = ~np.isnan(first.losses + second.losses)
        found, metric = Difference.of(first.losses[both], second.losses[both]), "log_loss"
        if first.scores.log_loss is None:
            found, metric = found.rooted(), "rmse"
        return pb.CompareResponse(
            comparison=comparison_message(found, metric, versions[0].number, versions[1].number),
            first_scores=scores_message(first.scores),
            second_scores=scores_message(second.scores),
            remarks=first.remarks + second.remarks,
        )


def _subject(version: LoadedVersion) -> tuple[Task, set[str]]:
    """What it predicts, and of which columns."""
    return version.model.head.task or Task.REGRESSION, set(map(fold, version.artifact.targets))


def _score(name: str, version: LoadedVersion, batches: Iterator[tuple[Table, Table]]) -> _Scored:
    name = f"{name.partition('@')[0]}@{version.number}"  # as the scores are headed
    losses, learned = list[Doubles](), LearnedRows(version.artifact.track_record)

    def noting_learned() -> Iterator[tuple[Table, Table]]:
        for inputs, targets in batches:
            yield inputs, targets
            learned.add(inputs)

    scores = evaluate_batches(version.model, noting_learned(), importance=False, losses=losses)
    remarks = learned.remarks(name)
    if scores.unknown_labels:
        remarks.append(f"{name} lacks the class of {scores.unknown_labels:,} rows, which count as wrong.")
    return _Scored(scores, np.concatenate(losses), remarks)
