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


def test_the_result_says_when_the_class_meant_is_not_the_positive_one(remote, name):
    table = {"x": list(range(60)), "y": ["paid"] * 45 + ["default"] * 15}
    result = remote.train(name, table, target="y", decreasing="x", **TINY)
    assert any("on 'paid'" in each and "for 'default', swap" in each for each in result.remarks)
    (why,) = remote.predictions(name, [{"x": 3}], reasons=1).explanations[0]
    assert why.output == remote.threshold(name).positive == "default"
