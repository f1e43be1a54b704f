"""The core's scores as a message."""

from dataclasses import asdict

from neurond import wire
from neurond.v1 import training_pb2
from nn_core import Scores


def scores_message(scores: Scores) -> training_pb2.Scores:
    message = training_pb2.Scores(
        rows=scores.rows,
        unknown_labels=scores.unknown_labels,
        importance=[training_pb2.Importance(column=name, rise=rise) for name, rise in scores.importance],
        **{name: getattr(scores, name) for name in ("accuracy", "log_loss", "auc", "rmse", "mae", "r2")},
    )
    for index, each in enumerate(scores.classes):
        predicted = scores.confusion[index] if scores.confusion else ()
        message.classes.add(**asdict(each) | {"label": wire.label_text(each.label)}, predicted=predicted)
    return message
