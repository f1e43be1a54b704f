"""The core's scores as a message."""

from dataclasses import asdict

import numpy as np

from neurond.protocol import wire
from neurond.v1 import training_pb2
from neurond.v1.resources_pb2 import Comparison
from nn_core import Scores
from nn_core.evaluation.comparison import Difference
from nn_core.evaluation.diagnostics import Diagnostics


def scores_message(scores: Scores) -> training_pb2.Scores:
    message = training_pb2.Scores(
        rows=scores.rows,
        unknown_labels=scores.unknown_labels,
        standard_errors=scores.standard_errors,
        importance=[training_pb2.Importance(column=name, rise=rise) for name, rise in scores.importance],
        **{name: getattr(scores, name) for name in ("accuracy", "log_loss", "auc", "rmse", "mae", "r2")},
    )
    for index, each in enumerate(scores.classes):
        predicted = scores.confusion[index] if scores.confusion else ()
        message.classes.add(**asdict(each) | {"label": wire.label_text(each.label)}, predicted=predicted)
    for label in scores.labels:
        message.labels.add(**asdict(label))
    if scores.diagnostics != Diagnostics():
        _fill_diagnostics(message.diagnostics, scores.diagnostics)
    return message


def comparison_message(found: Difference, metric: str, first: int, second: int = 0) -> Comparison:
    return Comparison(
        first=first,
        second=second,
        metric=metric,
        rows=found.rows,
        first_loss=found.first,
        second_loss=found.second,
        difference=found.second - found.first,
        uncertainty=found.uncertainty if found.rows > 1 else None,
    )


def _fill_diagnostics(message: training_pb2.Diagnostics, found: Diagnostics) -> None:
    message.calibration.extend(training_pb2.CalibrationBin(**asdict(each)) for each in found.calibration)
    message.mistakes.extend(training_pb2.Mistake(**asdict(each)) for each in found.mistakes)
    for fit in found.targets:
        target = message.targets.add(name=fit.name, rmse=fit.rmse, mae=fit.mae, r2=fit.r2)
        wire.pack(np.array(fit.sample), target.sample)
    if found.points:
        wire.pack(np.array(found.points), message.points)
