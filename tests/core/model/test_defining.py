"""Layers, initial weights, and what a network answers before any training."""

import numpy as np
import pytest

from nn_core import InputError, create, reset, train
from nn_core.networks.architecture import Architecture
from support.core import BITS, XOR, fit, same_weights, weights_of


def echo(outputs):
    """A network whose outputs are its inputs."""
    return create(f"{outputs},{outputs}", weights=[(np.eye(outputs), np.zeros(outputs))])


def test_layers_default_to_relu_then_linear():
    shape = Architecture.parse(" 3, 8, 4:Leaky-ReLU:0.00123456789, 2")
    assert str(shape) == "3,8:relu,4:leaky_relu:0.00123456789,2:linear"


@pytest.mark.parametrize(
    ("layers", "complaint"),
    [
        ("", "input size"),
        ("2", "1 to 256 layers"),
        ("0,1", "at least 1"),
        ("2,0", "at least 1 neuron"),
        ("2,,1", "not a layer"),
        ("2,1:tanh:fast", "not a layer"),
        ("2,1:tanh:nan", "rate"),
        ("2,1:gelu", "choose from"),
        ("2,1:softmax", "use sigmoid"),
        ("100000,100000", "limit"),
    ],
)
def test_bad_layers_are_refused(layers, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        create(layers)
    assert caught.value.field == "layers"


@pytest.mark.parametrize(
    ("activation", "options", "radius", "biased"),
    [
        ("relu", {}, (6 / 50) ** 0.5, False),
        ("tanh", {}, (6 / 250) ** 0.5, False),
        ("tanh", {"init": "he"}, (6 / 50) ** 0.5, False),
        ("relu", {"init": "glorot"}, (6 / 250) ** 0.5, False),
        ("tanh", {"init": "uniform"}, 0.5, True),
        ("tanh", {"init": "uniform", "radius": 3}, 3, True),
        ("tanh", {"init": "fan_in"}, 2 / 50, True),
        ("tanh", {"init": "zeros"}, 0, False),
    ],
)
def test_initial_weights_fill_their_range(activation, options, radius, biased):
    weights, biases = create(f"50,200:{activation}", **options).members[0].arrays.values()
    assert [-weights.min(), weights.max()] == pytest.approx([radius, radius], rel=0.01)
    assert np.abs(biases).max() == pytest.approx(radius * biased, rel=0.05)


def test_the_seed_fixes_the_weights():
    assert same_weights(create("3,4,2", seed=1), create("3,4,2", seed=1))
    assert not same_weights(create("3,4,2", seed=1), create("3,4,2", seed=2))


def test_reset_draws_fresh_weights_and_forgets_the_optimiser():
    model = reset(fit("2,4,1", BITS, XOR, epochs=1).model, seed=7)
    assert same_weights(model, create("2,4,1", seed=7))
    assert model.untouched and model.optimizer is None


def test_given_weights_predict_and_read_back():
    hidden, last = ([[1, 1], [1, 1]], [-1, -2]), ([[1, -2]], [-1])
    model = create("2,2:step,1:step", weights=[hidden, last])
    assert model.predict(BITS).ravel().tolist() == XOR  # a sum of exactly 0 fires
    assert [array.tolist() for array in model.members[0].by_neuron().values()] == [*hidden, *last]


@pytest.mark.parametrize(
    "weights",
    [
        [],
        [([[1], [1]], [0])],
        [([[1, np.nan]], [0])],
        [([[1, 1e40]], [0])],
        [([[1, "a"]], [0])],
        [([[1, 1]],)],
    ],
    ids=str,
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match=r"^weights"):
        create("2,1", weights=weights)


def test_training_leaves_the_given_model_alone():
    first = fit("2,4,1", BITS, XOR, epochs=1).model
    before = weights_of(first), first.optimizer.first_moments.copy()
    train(BITS, XOR, model=first, epochs=1)
    assert (weights_of(first) == before[0]).all() and (first.optimizer.first_moments == before[1]).all()


@pytest.mark.parametrize(
    ("outputs", "rules", "index"),
    [
        ([0.1, 0.7, 0.2], {}, 1),
        ([0.1, 0.7, 0.7], {}, 1),
        ([0.5], {}, 1),
        ([0.49], {}, 0),
        ([-3.0], {}, 0),
        ([0.0, -1.0], {}, -1),
        ([0.25, 0.5], {"min_score": 0.5}, 1),
        ([0.25, 0.5], {"min_score": 0.51}, -1),
        ([0.4], {"min_score": 0.7}, -1),
        ([0.75, 0.25], {"threshold": 0.25}, 1),
        ([0.75, 0.25], {"positive": "0", "threshold": 0.8}, 1),
        ([0.25], {"threshold": 0.2}, 1),
    ],
)
def test_classify_rules(outputs, rules, index):
    answer = echo(len(outputs)).classify([outputs], **rules)
    assert answer.indices.tolist() == [index]
    assert answer.labels == [None if index < 0 else index]


def test_top_classes_come_best_first():
    assert echo(4).classify([[1, 3, 2, 3]]).top(3).tolist() == [[1, 3, 2]]


@pytest.mark.parametrize(
    ("outputs", "rules"), [(3, {"threshold": 0.5}), (2, {"positive": "yes"}), (2, {"min_score": np.nan})]
)
def test_classify_refuses_rules_that_cannot_apply(outputs, rules):
    with pytest.raises(InputError) as caught:
        echo(outputs).classify([[1] * outputs], **rules)
    assert caught.value.field in rules


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39, 3e38])
def test_an_answer_is_finite_or_an_error_that_names_the_row(value):
    with pytest.raises(InputError, match="row 2"):
        create("1,1", weights=[([[10]], [0])]).predict([[1], [value]])
