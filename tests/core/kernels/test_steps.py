"""Several steps of each update rule against the oracle."""

import numpy as np
import pytest

from nn_core import Settings, create, train
from nn_core.kernels.optimizers import OPTIMIZERS, SCHEDULES
from support import oracle
from support.core import AND, BITS, assert_close, in_float64

VARIATIONS = [
    {},
    {"momentum": 0.9},
    {"momentum": 0.5, "beta2": 0.9},
    {"weight_decay": 0.3},
    {"l1": 0.02},
    {"l2": 0.2},
    {"clip_norm": 0.5},
    {"clip_norm": 0.5, "l2": 0.2, "weight_decay": 0.3, "momentum": 0.9},
    *({"schedule": schedule, "warmup": warmup} for schedule in SCHEDULES for warmup in (0, 0.3)),
]


def ten_steps(layers, batch, **options):
    rng, model = np.random.default_rng(0), create(layers, init="uniform")
    x, y = (rng.normal(size=(5 * batch, width)) for width in (model.architecture.inputs, 2))
    options = {"learning_rate": 0.03, "momentum": 0.0, "batch_size": batch, "order": "sequential"} | options
    trained = train(x, y, model=model, epochs=2, **options).model.members[0]
    batches = 2 * list(zip(np.split(x, 5), np.split(y, 5), strict=True))
    expected = oracle.descend(model.architecture, in_float64(model.members[0]), Settings(**options), batches)
    # Adam divides by the gradient's size, which magnifies the rounding of a small one.
    assert_close(trained.arrays, expected, tolerance=2e-4)
    return model.members[0].arrays, trained.arrays


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("batch", [1, 6])
@pytest.mark.parametrize("options", VARIATIONS, ids=str)
def test_ten_steps(optimizer, batch, options):
    ten_steps("3,5:tanh,4:silu,2", batch, optimizer=optimizer, **options)


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_ten_large_steps_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setenv("NEUROND_THREADS", threads)
    options = {"optimizer": "sgd", "learning_rate": 0.001, "momentum": 0.9, "clip_norm": 5, "l2": 0.01}
    ten_steps("70,200:tanh,130:tanh,2", 301, **options)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_layer_has_its_own_rate_and_zero_freezes_it(optimizer):
    before, after = ten_steps("3,5:tanh:0,4:tanh:0.1,2", 4, optimizer=optimizer, weight_decay=0.1)
    assert (before["weights1"] == after["weights1"]).all()


def test_a_step_layer_follows_the_perceptron_rule():
    weights, bias = np.array([0.5, -0.75]), 0.25
    model = create("2,1:step", weights=[([weights], [bias])])
    for row, target in 3 * list(zip(np.array(BITS), AND, strict=True)):
        miss = target - (weights @ row + bias >= 0)
        weights, bias = weights + 0.25 * miss * row, bias + 0.25 * miss
    trained = train(BITS, AND, model=model, learning_rate=0.25, order="sequential", epochs=3).model
    assert trained.members[0].arrays["weights1"].ravel().tolist() == weights.tolist()
    assert trained.members[0].arrays["biases1"].tolist() == [bias]
