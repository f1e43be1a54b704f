"""Textbook networks, under the caller's full control."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurond import DivergedError, InvalidInputError, PreconditionError
from support.samples import AND, BITS, ENDLESS, OR, XOR


def flat(layers):
    return np.concatenate([array.ravel() for layer in layers for array in layer])


def test_given_weights_predict_and_read_back(client, name):
    weights = [([[1, 1], [1, 1]], [-0.5, -1.5]), ([[1, -2]], [-0.5])]
    client.create_network(name, "2,2:step,1:step", weights=weights)
    assert client.classify(name, BITS).labels == XOR
    assert [(w.tolist(), b.tolist()) for w, b in client.get_weights(name)] == weights
    with pytest.raises(InvalidInputError, match="no slope"):
        client.train(name, BITS, XOR)


@pytest.mark.parametrize(
    ("options", "bound"),
    [({"init": "uniform"}, 0.5), ({"radius": 3}, 3), ({"init": "fan_in"}, 0.02), ({"init": "zeros"}, 0)],
)
def test_initial_weights_can_be_read_before_training(remote, name, options, bound):
    remote.create_network(name, "100,10", **options)
    assert 0.9 * bound <= np.abs(flat(remote.get_weights(name))).max() <= bound
    with pytest.raises(PreconditionError, match="no live version"):
        remote.predict(name, np.zeros((1, 100)))


def test_one_step_of_gradient_descent_with_a_rate_for_each_layer(remote, name):
    remote.create_network(name, "1,1:linear:0,1:linear", weights=[([[2]], [0]), ([[3]], [0])])
    remote.train(name, [[1]], [[4.5]], optimizer="sgd", learning_rate=0.1, epochs=1)
    assert_allclose(flat(remote.get_weights(name)), [2, 0, 3 - 0.1 * 1.5 * 2, -0.1 * 1.5])


def test_a_reset_draws_new_weights(client, name):
    client.create_network(name, "2,2:tanh,1", seed=5)
    initial = flat(client.get_weights(name))
    client.train(name, BITS, XOR)
    assert client.reset(name, seed=5).live
    assert_array_equal(flat(client.get_weights(name)), initial)
    client.reset(name)
    assert (flat(client.get_weights(name)) != initial).any()
    assert not client.train(name, BITS, XOR).continued


@pytest.mark.parametrize(
    ("settings", "stop", "goal_reached"),
    [
        ({"epochs": 7, "max_rows": 1000}, "epochs", None),
        ({"epochs": 1000, "max_rows": 40}, "max_rows", None),
        ({"time_limit": 0.05}, "time_limit", None),
        ({"target_error": 0.1, "learning_rate": 0.05}, "target_error", True),
        ({"streak": 50, "window": 10, "learning_rate": 0.05}, "streak", True),
        ({"target_error": 1e-9, "epochs": 5, "restarts": 2}, "epochs", False),
        (
            {"validation_inputs": BITS, "validation_targets": [1, 0, 0, 1], "patience": 3},
            "no_improvement",
            None,
        ),
    ],
)
def test_the_version_records_which_rule_stopped_it(remote, name, settings, stop, goal_reached):
    remote.create_network(name, "2,8:tanh,1:sigmoid")
    result = remote.train(name, BITS, XOR, **settings)
    recorded = remote.get_version(name).training
    assert (
        (result.stop, result.goal_reached) == (recorded.stop, recorded.goal_reached) == (stop, goal_reached)
    )
    assert result.progress.attempt == settings.get("restarts", 0) + 1


def test_a_new_stop_rule_replaces_the_inherited_ones(remote, name):
    remote.create_network(name, "2,1")
    remote.train(name, BITS, XOR, epochs=2)
    assert remote.train(name, BITS, XOR, max_rows=40).progress.epoch == 10


def test_progress_comes_as_often_as_asked(client, name):
    client.create_network(name, "2,1:sigmoid")
    reports = list(
        client.start_training(name, BITS, OR, batch_size=1, order="sequential", max_rows=9, report_rows=3)
    )
    assert [(each.rows, each.latest.inputs) for each in reports] == [(3, [1, 0]), (6, [0, 1]), (9, [0, 0])]
    assert all(
        each.latest.correct == (round(each.latest.outputs[0]) == each.latest.targets[0]) for each in reports
    )


def test_the_callback_cancels_by_returning_false(client, name):
    client.create_network(name, "2,1")
    result = client.train(name, BITS, XOR, on_progress=lambda _: False, **ENDLESS)
    assert (result.stop, result.live) == ("cancelled", False)
    assert client.predict(f"{name}@1", BITS).shape == (4, 1)


def test_an_exception_in_the_callback_cancels_too(client, name):
    client.create_network(name, "2,1")
    for callback, error in (
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: client.predict(name, BITS), PreconditionError),
    ):
        with pytest.raises(error):
            client.train(name, BITS, XOR, on_progress=callback, time_limit=20)
        assert client.list_jobs(name)[0].state == "cancelled"


def test_runaway_weights_are_never_stored(client, name):
    client.create_network(name, "2,8,1")
    with pytest.raises(DivergedError):
        client.train(name, BITS, [0, 50, 50, 0], optimizer="sgd", learning_rate=1e6)
    assert (client.list_versions(name), client.list_jobs(name)[0].failure.reason) == ([], "DIVERGED")


@pytest.mark.parametrize(("truth", "learns"), [(OR, True), (AND, True), (XOR, False)])
def test_a_perceptron_learns_what_a_line_can_separate(remote, name, truth, learns):
    remote.create_network(name, "2,1:step")
    assert remote.train(name, BITS, truth, target_error=0, epochs=200).goal_reached == learns
    assert (remote.classify(name, BITS).labels == truth) == learns


@pytest.mark.parametrize("targets", [["off", "on", "on", "both"], [0, 1, 1, 2], np.eye(3)[[0, 1, 1, 2]]])
def test_labels_indices_and_one_hot_rows_are_all_classes(remote, name, targets):
    remote.create_network(name, "2,8:tanh,3:softmax")
    remote.train(name, BITS, targets, streak=20, learning_rate=0.05)
    assert remote.classify(name, BITS).labels == (targets if isinstance(targets, list) else [0, 1, 1, 2])


@pytest.mark.parametrize(
    ("outputs", "rules", "index"),
    [
        ([0.2, 0.7, 0.7], {}, 1),
        ([0.5], {}, 1),
        ([0.49], {}, 0),
        ([-3], {}, 0),
        ([0, -1], {}, -1),
        ([0.2, 0.7], {"min_score": 0.8}, -1),
        ([0.75, 0.25], {"threshold": 0.25}, 1),
        ([0.25, 0.75], {"positive": 0, "threshold": 0.25}, 0),
    ],
)
def test_how_a_class_is_picked(remote, name, outputs, rules, index):
    width = len(outputs)
    remote.create_network(name, f"{width},{width}", weights=[(np.eye(width), np.zeros(width))])
    answer = remote.classify(name, [outputs], **rules)
    assert (answer.indices.tolist(), answer.labels) == ([index], [None if index < 0 else index])
