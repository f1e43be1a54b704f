"""Scoring the answers that were really given, against the outcomes that came later."""

from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import pyarrow.compute as pc

from neurond.protocol.wire import label_text
from neurond.v1.outcomes_pb2 import LiveAccuracy, VersionAccuracy
from neurond.v1.training_pb2 import Scores
from neurond_server.common.times import DAY, timestamp
from neurond_server.models.decisions import restate
from neurond_server.models.loaded import LoadedVersion
from neurond_server.models.scores import scores_message
from neurond_server.rows.labelled_log import LabelledLog, Places
from neurond_server.tables import Reader
from nn_core import InputError
from nn_core.evaluation.evaluate import truth_of
from nn_core.evaluation.scores import Answered, answered, score

_MOST_DAYS = 31  # that are shown one by one
_FIRST_MONDAY = 4  # in days since 1970


def live_accuracy(
    labelled: LabelledLog, numbers: Collection[int], load: Callable[[int], LoadedVersion]
) -> LiveAccuracy:
    """Of the versions with these `numbers`, which `load` gives."""
    days = (labelled.times // DAY).astype(np.int64)
    length = 7 if len(days) and np.ptp(days) >= _MOST_DAYS else 1
    periods, judged = days - (days - _FIRST_MONDAY) % length, labelled.judged(by_version=True)
    found = LiveAccuracy(period_days=length)
    for version in map(load, sorted(set(np.unique(labelled.versions).tolist()).intersection(numbers))):
        own = labelled.versions == version.number
        places, answers = _with_truth(labelled, version, judged[own[judged]])
        message = VersionAccuracy(
            version=version.number,
            predictions=int(own.sum()),
            scores=_scores(version, answers, np.arange(len(places))),
            promised=_promised(version),
        )
        for day, count in zip(*np.unique(periods[own], return_counts=True), strict=True):
            scores = _scores(version, answers, np.flatnonzero(periods[places] == day))
            message.periods.add(start_time=timestamp(day * DAY), predictions=count, scores=scores)
        found.versions.append(message)
        head = version.model.head
        found.positive = label_text(head.classes[head.positive()]) if len(head.classes) == 2 else ""
    return found


def _with_truth(labelled: LabelledLog, version: LoadedVersion, places: Places) -> tuple[Places, Answered]:
    """Those of the predictions whose outcomes are of this version's targets, with both."""
    parts: list[tuple[Any, Any, Any]] = []
    names = version.artifact.targets
    reader = Reader(version.artifact.schema, names)
    for own, entries, outcomes in labelled.read(places, "outputs") if names else ():
        with suppress(InputError):  # the outcomes are of other targets than this version's
            targets = reader.read(outcomes)
            truth, given = truth_of(version.model, {name: targets[name] for name in names})
            outputs = np.asarray(pc.list_flatten(entries["outputs"]), np.float64).reshape(len(own), -1)
            parts.append((own[given], outputs[given], truth[given]))
    if not parts:
        return places[:0], Answered(np.empty(0), np.empty(0))
    places, outputs, truth = (np.concatenate([part[index] for part in parts]) for index in range(3))
    return places, Answered(outputs, truth)


def _scores(version: LoadedVersion, answers: Answered, rows: Places) -> Scores | None:
    if not len(rows):
        return None
    head = version.model.head
    blocks = answered(head, answers.outputs[rows].__getitem__, answers.truth[rows])
    return _brief(scores_message(score(head, blocks)))


def _promised(version: LoadedVersion) -> Scores | None:
    """Its scores in training, at the threshold that its live answers have."""
    training = version.artifact.training
    if not (training and training.HasField("scores")):
        return None
    restate(scores := copy(training.scores), version.model.head)
    return _brief(scores)


def _brief(scores: Scores) -> Scores:
    left_out = {"labels", "diagnostics", "importance"} | ({"classes"} if len(scores.classes) > 2 else set())
    return Scores(**{field.name: value for field, value in scores.ListFields() if field.name not in left_out})
