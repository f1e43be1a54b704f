"""Constraints through the service: how columns are named, and what a retrain keeps."""

import numpy as np
import pytest

from neurond import NeurondError
from support.samples import TINY, customers, line


def constraints(result):
    return {each.name: each.reason for each in result.details.columns if each.reason.endswith("creasing")}


def test_retrains_inherit_constraints_until_they_are_changed(remote, name):
    table = line(60) | {"w": np.arange(60) % 7 / 7}
    first = remote.train(name, table, target="y", decreasing="X", increasing=[1, "w"], **TINY)
    both = {"x": "decreasing", "z": "increasing", "w": "increasing"}
    assert constraints(first) == both and first.settings["increasing"] == ["z", "w"]
    assert "The answer never rises with a rise in 'x'." in first.remarks
    rows = {"x": np.linspace(-50, 50, 200), "z": np.ones(200), "w": np.ones(200)}
    assert np.diff(remote.predict(name, rows)[:, 0]).max() <= 0

    assert (
        constraints(
            remote.train(name, table, warm_start=True, forget=True, target="y", epochs=1, promote=True)
        )
        == both
    )
    assert constraints(remote.train(name, table, promote=True, **TINY)) == both
    changed = remote.train(name, table, decreasing=["Z"], columns={"w": "ignored"}, promote=True)
    assert constraints(changed) == {"z": "decreasing"}
    assert constraints(remote.train(name, table, target="y", forget=True, **TINY)) == {}


def test_the_result_says_which_class_is_meant(remote, name):
    result = remote.train(name, customers(), target="churned", decreasing="age", **TINY)
    assert "The probability of 'yes' never rises with a rise in 'age'." in result.remarks


@pytest.mark.parametrize(
    ("column", "message"),
    [("plan", "is a category"), ("agee", "did you mean 'age'"), ("churned", "is not an input column")],
)
def test_a_wrong_column_is_named(remote, name, column, message):
    with pytest.raises(NeurondError, match=f"increasing: .*{message}"):
        remote.train(name, customers(), target="churned", increasing=column)


def test_constraints_are_for_the_positive_class_and_stay_with_it(remote, name):
    def train(paid, **options):
        table = {"x": [row // 2 for row in range(120)], "y": ["paid"] * paid + ["default"] * (120 - paid)}
        remarks = remote.train(name, table, target="y", promote=True, **options).remarks
        return next(each for each in remarks if "never" in each)

    for paid, options in ((90, {"increasing": "x", **TINY}), (30, {}), (30, {"warm_start": True})):
        assert "of 'default' never falls" in train(paid, **options)
        rising = np.diff(remote.classify(name, {"x": [0, 30, 60]}).probabilities[:, 0])
        assert rising.min() > 0
        (why,) = remote.predictions(name, [{"x": 3}], reasons=1).explanations[0]
        assert why.output == "default"
        assert options.get("warm_start") or remote.threshold(name).positive == "default"
    assert "of 'paid' never rises" in train(30, decreasing="x", forget=True, **TINY)
