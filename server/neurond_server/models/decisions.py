"""A model's decision as a message, and what it makes of a version's recorded scores."""

import msgspec

from neurond.protocol import wire
from neurond.v1 import decisions_pb2 as pb
from neurond.v1 import training_pb2
from neurond_server.models.scores import scores_message
from nn_core import Scores
from nn_core.evaluation.tradeoff import at_threshold
from nn_core.model.decision import Decision, Goal, OperatingPoint
from nn_core.model.outputs import OutputHead


def goal_of(message: pb.Goal) -> Goal:
    given = {field.name: value for field, value in message.ListFields()}
    return Goal(given.get("precision"), given.get("recall"), tuple(message.costs) or None)


def point_message(point: OperatingPoint) -> pb.OperatingPoint:
    return pb.OperatingPoint(**msgspec.to_builtins(point))


def decision_message(head: OutputHead, decision: Decision) -> pb.Decision:
    fields = msgspec.to_builtins(decision) | {"positive": wire.label_text(head.classes[decision.positive])}
    return pb.Decision(**fields, in_scores=bool(head.curves))


def restate(scores: training_pb2.Scores, head: OutputHead) -> None:
    """Turn a training's scores, which the model file keeps for no threshold, into those for the head's."""
    restated = scores_message(at_threshold(Scores(scores.rows), head))
    if restated.classes:
        del scores.classes[:], scores.diagnostics.mistakes[:]
        scores.MergeFrom(restated)
