"""The accuracy that `monitor` works out from the log and its outcomes."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn import metrics

from neurond_server.models.cache import VersionCache
from neurond_server.prediction import accuracy_cache
from neurond_server.prediction.accuracy import live_accuracy
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.rows.labelled_log import LabelledLog
from neurond_server.service import monitoring
from support.logs import answer, cases, logging
from support.samples import TINY


def test_monitor_reads_a_log_again_only_when_that_is_due(local, model, monkeypatch):
    name, (rows, truth), readings = logging(local, model), cases(40), []
    monkeypatch.setattr(monitoring, "LabelledLog", lambda *given: readings.append(1) or LabelledLog(*given))
    monkeypatch.setattr(accuracy_cache, "_LARGE_LOG", 20)

    def shown():
        (version,) = local.monitor(name).accuracy.versions
        return version.predictions, version.scores and version.scores.rows, len(readings)

    local.classify(name, rows[:10])
    assert shown() == shown() == (10, None, 1)
    local.classify(name, rows[10:20])
    assert shown() == (20, None, 2)
    local.classify(name, rows[20:30])
    assert shown() == (20, None, 2)
    monkeypatch.setattr(accuracy_cache, "_STALE_SECONDS", 0)
    local.record_outcomes(name, truth)
    assert shown() == shown() == (30, 30, 3)
    local.classify(name, rows[30:])
    assert shown() == (40, 40, 4)


def test_a_log_outlives_a_change_in_what_the_target_holds(remote, name):
    table = {"id": np.arange(60), "x": np.arange(60) % 7, "y": np.arange(60) % 2}
    remote.train(name, table, target="y", **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.classify(name, table)
    table["y"] = np.where(table["y"], "odd", "even")
    remote.train(name, table, target="y", forget=True, promote=True, **TINY)
    remote.record_outcomes(name, table)
    assert remote.monitor(name).accuracy.versions[0].scores is None


def test_real_accuracy_is_by_version_and_agrees_with_scikit_learn(remote, logged, model):
    rows, truth = cases(120)
    assert not remote.monitor(logged).accuracy.versions
    remote.load(logged, model)
    answers = [remote.classify(f"{logged}@1", rows), remote.classify(f"{logged}@2", rows[:50])]
    remote.classify(f"{logged}@1", rows[:10])  # a retry counts once
    remote.record_outcomes(logged, truth[:100])
    found = remote.monitor(logged).accuracy.versions
    assert [(each.version, each.predictions, each.scores.rows) for each in found] == [
        (1, 130, 100),
        (2, 50, 50),
    ]
    for version, given in zip(found, answers, strict=True):
        count = version.scores.rows
        labels = [each["churned"] for each in truth[:count]]
        assert version.scores.accuracy == metrics.accuracy_score(labels, given.labels[:count])
        assert version.scores.log_loss == pytest.approx(
            metrics.log_loss(labels, given.probabilities[:count]), 1e-5
        )
        assert version.promised.log_loss == remote.get_version(logged).training.scores.log_loss
    remote.delete_version(logged, 1)
    assert [each.version for each in remote.monitor(logged).accuracy.versions] == [2]


@pytest.mark.parametrize(
    ("days", "expected"),
    [([0, 0, 2], [("01-07", 2), ("01-09", 1)]), ([0, 5, 6, 40], [("01-06", 2), ("01-13", 1), ("02-10", 1)])],
)
def test_periods_are_days_or_else_weeks_from_monday(store, monkeypatch, days, expected):
    buffer, tuesday = LogBuffer(store), datetime(2025, 1, 7, 23, tzinfo=UTC).timestamp()
    for number, day in enumerate(days):
        monkeypatch.setattr(time, "time", lambda day=day: tuesday + day * 86400)
        answer(store, buffer, [number])
    buffer.flush()
    (version,) = live_accuracy(
        LabelledLog(store, "churn"), [1], lambda _: VersionCache(store).get("churn")
    ).versions
    assert [
        (f"{each.start_time.ToDatetime():%m-%d}", each.predictions) for each in version.periods
    ] == expected
