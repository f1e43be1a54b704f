"""The kernels' gradients against the oracle's, and the oracle's against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from nn_core import Settings
from nn_core.kernels.activations import ACTIVATIONS
from nn_core.kernels.losses import LOSSES
from nn_core.kernels.run import Examples
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.network import Network, read_only
from nn_core.training.trainer import Subset, Trainer
from support import oracle
from support.core import assert_close, in_float64

ONLY_AFTER = {"cross_entropy": ("sigmoid", "softmax")} | dict.fromkeys(
    ["poisson", "tweedie", "pinball"], ("linear",)
)
ENDINGS = [(last, loss) for loss in LOSSES for last in ONLY_AFTER.get(loss, oracle.ACTIVATIONS)]
STAGED = Architecture(
    inputs=3,
    layers=(Layer(7, "silu"), Layer(2, "linear")),
    embeddings=(
        Embedding(3, levels=3),
        Embedding(4, levels=6, width=8),
        Embedding(0, knots=(-1.0, -0.25, 0.5, 1.5)),
        Embedding(2, knots=(-0.5, 0.5)),
    ),
    gated=True,
)


def problem(shape, rows):
    """A network with random parameters, and random rows for it."""
    shape = Architecture.parse(shape) if isinstance(shape, str) else shape
    network, rng = Network(shape), np.random.default_rng(0)
    for array in network.arrays.values():
        array[...] = rng.normal(size=array.shape) / np.sqrt(len(array) if array.ndim == 2 else 4)
    codes = [rng.integers(each.levels, size=rows) for each in shape.embeddings if not each.knots]
    x = np.column_stack([rng.normal(size=(rows, shape.inputs)), *codes])
    return network, x.astype(np.float32), rng.random((rows, shape.outputs), np.float32)


def kernel_gradient(network, settings, x, y, weights=()):
    """After one step of SGD from rest, the velocity is the gradient."""
    settings = replace(settings, optimizer="sgd", batch_size=0, epochs=1)
    examples = Examples(*(read_only(np.asarray(each, np.float32)) for each in (x, y, weights)))
    trainer = Trainer(network.copy(), settings, Subset(examples, np.arange(len(x))), classifies=False)
    trainer.run.rules["category_dropout"] = 0
    while not trainer.stop:
        trainer.advance()
    gradient = Network(network.architecture)
    gradient.parameters[:] = trainer.optimizer_state().first_moments
    return trainer.progress().loss, gradient.arrays


def check(network, settings, x, y, weights=()):
    one_hot = y if y.ndim == 2 else np.eye(network.architecture.outputs)[y]
    loss, gradient = kernel_gradient(network, settings, x, y.reshape(len(y), -1), weights)
    expected_loss, expected = oracle.loss_and_gradient(
        network.architecture, in_float64(network), settings, x, one_hot, weights if len(weights) else 1.0
    )
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert_close(gradient, expected)


def test_the_oracle_has_every_activation_with_a_slope():
    assert oracle.ACTIVATIONS.keys() == ACTIVATIONS.keys() - {"step"}


@pytest.mark.parametrize(
    ("shape", "loss"),
    [*((f"3,4:{last},3:{last}", loss) for last, loss in ENDINGS), (STAGED, "huber")],
    ids=str,
)
def test_the_oracle_matches_finite_differences(shape, loss):
    network, x, y = problem(shape, 6)
    arrays, settings, step = in_float64(network), Settings(loss=loss, huber_delta=0.3), 1e-6
    masks = {1: np.arange(network.architecture.layers[0].size) % 3}

    def run():
        return oracle.loss_and_gradient(network.architecture, arrays, settings, x, y, np.arange(6), masks)

    for name, gradient in run()[1].items():
        for index in np.ndindex(gradient.shape):
            arrays[name][index] += step
            above = run()[0]
            arrays[name][index] -= 2 * step
            below = run()[0]
            arrays[name][index] += step
            assert gradient[index] == pytest.approx((above - below) / (2 * step), abs=1e-7)


@pytest.mark.parametrize("hidden", oracle.ACTIVATIONS)
@pytest.mark.parametrize(("last", "loss"), ENDINGS)
def test_every_activation_and_loss(hidden, last, loss):
    for rows in (1, 9):
        network, x, y = problem(f"5,7:{hidden},6:{hidden},3:{last}", rows)
        check(network, Settings(loss=loss, huber_delta=0.3), x, y)


@pytest.mark.parametrize("rows", [1, 3, 4, 33, 256, 257, 700])
@pytest.mark.parametrize(
    "shape", ["1,1", "2,2:tanh,1", "17,100:tanh,37:silu,5", "300,64:tanh,129:tanh,16", STAGED], ids=str
)
def test_odd_widths_and_batches(shape, rows):
    network, x, y = problem(shape, rows)
    check(network, Settings(), x, y)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_zeros_and_large_counts(loss):
    network, x, _ = problem("5,7:tanh,2", 40)
    check(network, Settings(loss=loss), x, np.arange(80.0).reshape(40, 2) % 5 * 30)


@pytest.mark.parametrize(("last", "loss"), [each for each in ENDINGS if each[0] in ("softmax", "sigmoid")])
def test_class_indices_act_as_one_hot_rows(last, loss):
    network, x, _ = problem(f"5,7:tanh,4:{last}", 20)
    check(network, Settings(loss=loss), x, np.arange(20) % 4)


def test_row_weights():
    network, x, y = problem("5,7:tanh,3", 300)
    weights = np.arange(300) % 3 * 1.0  # they average 1, as a dataset's do
    check(network, Settings(), x, y, weights)


def test_sparsity_pulls_on_the_gates_alone():
    network, x, y = problem(STAGED, 300)
    (_, expected), (_, found) = (kernel_gradient(network, Settings(sparsity=pull), x, y) for pull in (0, 0.1))
    assert_close(found, expected | {"gates": expected["gates"] + 0.1 * np.sign(network.arrays["gates"])})


def test_dropout_scales_the_survivors_and_spares_the_dropped():
    network, x, y = problem("5,400:tanh,200:sigmoid,3", 1)
    settings = Settings(dropout=0.25)
    _, gradient = kernel_gradient(network, settings, x, y)
    kept = {n: gradient[f"biases{n}"] != 0 for n in (1, 2)}
    assert [each.mean() for each in kept.values()] == pytest.approx([0.75, 0.75], abs=0.1)
    masks = {n: each / 0.75 for n, each in kept.items()}
    _, expected = oracle.loss_and_gradient(
        network.architecture, in_float64(network), settings, x, y, 1, masks
    )
    assert_close(gradient, expected)


@pytest.mark.parametrize(
    "shape", [*(f"5,37:{name},3:{name}" for name in oracle.ACTIVATIONS), STAGED], ids=str
)
@pytest.mark.parametrize("scale", [1, 30])
def test_prediction(shape, scale):
    network, x, _ = problem(shape, 150)
    x[:, :3] *= scale
    expected = oracle.forward(network.architecture, in_float64(network), x)[2][-1]
    outputs = np.zeros_like(expected)
    assert network.add_answers(outputs, 1.0, 1.0, read_only(x), np.arange(len(x)))
    assert_close({"outputs": outputs}, {"outputs": expected})
