"""Recording outcomes, and matching them with logged predictions."""

import pytest

from neurond import InvalidInputError, PreconditionError
from support.logs import cases, exported
from support.samples import as_csv


def test_outcomes_are_counted_and_safe_to_repeat(remote, logged):
    rows, truth = cases(10)
    remote.classify(logged, rows[:8])

    def record(outcomes):
        found = remote.record_outcomes(logged, outcomes)
        return found.matched, found.unknown, found.replaced, found.unchanged, found.skipped

    assert record(as_csv([*truth, {"id": "", "churned": "no"}, {"id": 3, "churned": ""}])) == (8, 2, 0, 0, 2)
    assert record([each | {"churned": each["churned"].upper()} for each in truth]) == (8, 2, 0, 10, 0)
    other = {"yes": "no", "no": "yes"}[truth[0]["churned"]]
    assert record([truth[0], {"id": "0.0", "churned": other}]) == (1, 0, 1, 0, 0)
    remote.classify(logged, rows[8:])  # as if another replica had been slow to write them
    labels = [entry["churned"] for entry in exported(remote, logged, everything=False)]
    assert labels == [other, *(each["churned"] for each in truth[1:])]


def test_an_outcome_belongs_to_the_last_prediction_before_it(remote, logged):
    for age in (20, 21):
        remote.classify(logged, [{"id": 1, "plan": "pro", "age": age}])
    remote.record_outcomes(logged, [{"id": 1, "churned": "no"}])
    remote.classify(logged, [{"id": 1, "plan": "pro", "age": 22, "churned": "yes"}])
    assert exported(remote, logged, everything=False) == [
        {"id": "1", "plan": "pro", "age": "21", "churned": "no"}
    ]


def test_bad_outcomes_and_settings_are_refused_clearly(remote, logged, model):
    with pytest.raises(InvalidInputError, match=r"row 2.*'maybe'.*classes are 'no'.*--new-classes"):
        remote.record_outcomes(logged, {"id": [1, 2], "churned": ["no", "maybe"]})
    with pytest.raises(InvalidInputError, match="no column 'id'"):
        remote.record_outcomes(logged, {"key": [1], "churned": ["no"]})
    with pytest.raises(InvalidInputError, match="no column 'churned'"):
        remote.record_outcomes(logged, {"id": [1], "label": ["no"]})
    with pytest.raises(PreconditionError, match="has an outcome"):
        remote.evaluate(logged, logged=True)
    assert remote.record_outcomes(logged, {"id": [1], "churned": ["maybe"]}, new_classes=True).unchanged == 0
    for settings in ({"days": 0}, {"days": float("nan")}, {"id_column": "Churned"}):
        with pytest.raises(InvalidInputError):
            remote.set_log(logged, **settings)
    remote.delete_log(logged)
    with pytest.raises(InvalidInputError, match="days"):
        remote.set_log(logged, id_column="id")
    with pytest.raises(PreconditionError, match="does not log"):
        remote.record_outcomes(logged, {"id": [1], "churned": ["no"]})
