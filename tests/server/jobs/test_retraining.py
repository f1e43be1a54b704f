"""What a retrain takes over from the training before it, and what it must let go."""

import numpy as np
import pytest

from support.samples import QUICK, TINY, customers, line, roles, unique_name


def test_a_target_typed_in_another_case_is_the_same_target(remote, name):
    remote.train(name, customers(), target="Churned", balance_classes=True, **TINY)
    again = remote.train(name, customers(), target="Churned")
    assert again.overrides["balance_classes"] and not any("Changed" in each for each in again.remarks)


@pytest.mark.parametrize("change", [{"task": "regression"}, {"target": "y"}], ids=str)
def test_a_new_task_or_target_drops_the_loss_and_the_class_weights(remote, name, change):
    table = line(60) | {"stars": np.arange(60) % 3}
    remote.train(name, table, target="stars", loss="cross_entropy", balance_classes=True, **TINY)
    assert remote.train(name, table, **change).scores.rmse > 0


@pytest.mark.parametrize(("layers", "option"), [("2,1", {"patience": 3}), ("", {"validation_fraction": 0})])
def test_what_needed_validation_rows_is_not_inherited_without_them(remote, name, layers, option):
    remote.create_network(name, layers)
    remote.train(name, line(60), target="y", validation_inputs=line(20, seed=1), epochs=2, **option)
    assert remote.train(name, line(60)).overrides == {"target": ["y"], "task": "regression", "epochs": 2}


def test_a_plain_network_can_validate_by_date(remote, name):
    remote.create_network(name, "2,1")
    table = line(60) | {"day": np.datetime64("2024-01-01") + np.arange(60)}
    result = remote.train(name, table, target="y", time_column="day", epochs=2)
    assert (result.scores.rows, roles(result.details)["day"]) == (6, "time")
    assert remote.predict(name, [{"x": 1, "z": 2}]).shape == (1, 1)


@pytest.mark.parametrize("layers", ["2,4,1", ""])
def test_the_reported_settings_give_the_same_model_again(remote, name, layers):
    twin = unique_name()
    for each in (name, twin):
        remote.create_network(each, layers)
    first = remote.train(name, line(60), target="y", epochs=2)
    assert remote.train(twin, line(60), **first.settings).scores == first.scores


def test_a_warm_start_takes_appended_rows(remote, name):
    table = line(200)
    first = remote.train(name, {key: cells[:150] for key, cells in table.items()}, target="y", **QUICK)
    warm = remote.train(name, table, warm_start=True)
    assert warm.continued and warm.scores.rows > first.scores.rows


@pytest.mark.parametrize(
    ("column", "factor", "live"), [("x", 100, False), ("y", 0.01, False), ("x", 1.02, True)]
)
def test_a_change_of_units_is_held_back(remote, name, column, factor, live):
    table = line(100)
    remote.train(name, table, target="y", **QUICK)
    result = remote.train(name, table | {column: factor * table[column]})
    assert result.live == live and (live or f"numbers in '{column}' are on another scale" in result.held_back)


def test_every_reason_to_hold_back_is_given(remote, name):
    remote.train(name, line(100), target="y", **QUICK)
    reasons = remote.train(name, line(100), target="x").held_back
    assert "it needs the column 'y'" in reasons and "it predicts 'x' in place of 'y'" in reasons
