"""Bags and sparse updates, against the float64 oracle."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from nn_core import InputError, Settings
from nn_core.kernels import loop
from nn_core.kernels.layout import BLOCK, Bags
from nn_core.kernels.run import Examples
from nn_core.kernels.team import Team
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.network import Network, read_only
from nn_core.training.trainer import Subset, Trainer
from support import oracle
from support.core import assert_close, in_float64

SETTINGS = Settings(optimizer="sgd", learning_rate=0.01, batch_size=0, epochs=1, order="sequential")


def problem(rows, **updates):
    """A network with a dense table between sparse ones and a bag that it ignores, and rows for it."""
    rng, updates = np.random.default_rng(0), {"rate": 0.5} | updates
    of_levels = updates | {"dropout": 0.0}
    embeddings = (
        Embedding(2, 500, **of_levels),
        Embedding(3, 3),
        Embedding(4, 9, width=8, **of_levels),
        Embedding(0, knots=(-1.0, 0.0, 1.0)),
        Embedding(5, 300, width=20, bag=True, **updates),
        Embedding(6, 7, width=0, bag=True),
        Embedding(7, 40, width=16, bag=True, **updates),
    )
    network = Network(Architecture(2, (Layer(7, "silu"), Layer(2, "linear")), embeddings, gated=True))
    for array in network.arrays.values():
        array[...] = rng.normal(size=array.shape) / 2
    ranges = [(0, 300), (300, 7), (307, 40)]
    bags = [first + rng.permutation(size)[: rng.integers(8)] for first, size in ranges for _ in range(rows)]
    arrays = np.cumsum([0, *map(len, bags)]), np.concatenate(bags).astype("i4"), rng.random(347, "f4") + 1
    for array in arrays:
        array.setflags(write=False)
    codes = [rng.integers(size, size=rows) for size in (500, 3, 9)]
    x = np.column_stack([rng.normal(size=(rows, 2)), *codes, *np.arange(3 * rows).reshape(3, rows)])
    dense = (read_only(np.array(each, np.float32)) for each in (x, rng.normal(size=(rows, 2)), ()))
    return network, Examples(*dense, Bags(*arrays))


def trained(network, data, settings=SETTINGS):
    subset = Subset(data, np.arange(len(data.x)))
    trainer = Trainer(network.copy(), settings, subset, classifies=False)
    trainer.run.rules["category_dropout"] = 0
    while not trainer.stop:
        trainer.advance()
    trainer.finish()
    return trainer.network


def tables(network, data, arrays=None):
    """Each embedding with sparse updates, its basis and its table."""
    shape = network.architecture
    found = oracle.embeddings(shape, arrays or in_float64(network), data.x, data.bags)
    return [(each, *pair) for each, pair in zip(shape.embeddings, found, strict=True) if each.rate]


def gradient_of(network, data, rows=slice(None)):
    arrays, shape = in_float64(network), network.architecture
    return oracle.loss_and_gradient(shape, arrays, SETTINGS, data.x[rows], data.y[rows], bags=data.bags)


def test_the_oracle_matches_finite_differences():
    network, data = problem(5)
    arrays, gradient = in_float64(network), gradient_of(network, data)[1]["terms"]
    direction = np.random.default_rng(1).normal(size=gradient.shape)
    above, below = (
        oracle.loss_and_gradient(
            network.architecture,
            arrays | {"terms": arrays["terms"] + step * direction},
            SETTINGS,
            data.x,
            data.y,
            bags=data.bags,
        )[0]
        for step in (1e-6, -1e-6)
    )
    assert gradient @ direction == pytest.approx((above - below) / 2e-6, rel=1e-6)


def test_prediction_matches_the_oracle_and_ignores_a_rows_company():
    network, data = problem(150)
    expected = oracle.forward(network.architecture, in_float64(network), data.x, bags=data.bags)[2][-1]
    together, alone = np.zeros((2, *expected.shape))
    assert network.add_answers(together, 1.0, 1.0, data.x, np.arange(150), data.bags)
    for row in range(150):
        network.add_answers(alone[row : row + 1], 1.0, 1.0, data.x, np.array([row]), data.bags)
    assert_close({"outputs": together}, {"outputs": expected})
    assert together.tobytes() == alone.tobytes()


@pytest.mark.parametrize(("rows", "damping", "decay"), [(1, 0.0, 0.0), (33, 0.0, 0.0), (40, 2.0, 0.3)])
def test_a_step_follows_the_rule_and_touches_only_the_rows_used(rows, damping, decay):
    network, data = problem(rows, damping=damping, decay=decay)
    expected, gradient = in_float64(network), gradient_of(network, data)[1]
    for _, _, table in tables(network, data, gradient):
        table[:] = 0
    for name in expected:
        expected[name] -= SETTINGS.learning_rate * {"bins": 3, "gates": 6}.get(name, 1) * gradient[name]
    by_row = [tables(network, data, gradient_of(network, data, [row])[1]) for row in range(rows)]
    errors = oracle_errors(network, data)
    for index, (each, basis, table) in enumerate(tables(network, data, expected)):
        squares = (errors[index] ** 2).mean(axis=1)
        sums = np.cumsum(basis**2 * (damping * squares / squares.mean())[:, None], axis=0)
        for row in range(rows):
            table -= each.rate * by_row[row][index][2] / np.sqrt(squares.mean() * (1 + sums[row]))[:, None]
        table *= np.exp(-decay)
    after = trained(network, data)
    assert_close(after.arrays, expected)
    for (_, basis, before), (_, _, table) in zip(tables(network, data), tables(after, data), strict=True):
        assert decay or np.array_equal((before != table).any(axis=1), basis.any(axis=0))


def oracle_errors(network, data):
    """For each sparse table, the gradient of each row's own loss by its embedding, by finite differences."""
    shape, arrays = network.architecture, in_float64(network)
    ungated = oracle.forward(shape, arrays, data.x, bags=data.bags)[0]
    bare = Architecture(ungated.shape[1], shape.layers, gated=True)

    def losses(inputs):
        return ((oracle.forward(bare, arrays, inputs)[2][-1] - data.y) ** 2).sum(axis=1) / 2

    steps = 1e-6 * np.eye(ungated.shape[1])
    errors = np.column_stack([(losses(ungated + step) - losses(ungated - step)) / 2e-6 for step in steps])
    parts = np.hsplit(errors, shape.inputs + np.cumsum([0, *(each.width for each in shape.embeddings)]))
    return [part for each, part in zip(shape.embeddings, parts[1:], strict=False) if each.rate]


def test_dropout_scales_the_surviving_terms_and_spares_the_dropped():
    network, data = problem(1, dropout=0.25)
    starts, terms = np.array([0, 300, 300, 300]), np.arange(300, dtype="i4")
    starts.flags.writeable = terms.flags.writeable = False
    data = data._replace(bags=data.bags._replace(starts=starts, terms=terms))
    after = trained(network, data)
    kept = (tables(after, data)[2][2] != tables(network, data)[2][2]).any(axis=1)
    assert kept.mean() == pytest.approx(0.75, abs=0.1)
    thinned = network.copy()
    thinned.arrays["terms"][: 300 * 20] *= np.repeat(kept / 0.75, 20)
    step = SETTINGS.learning_rate * gradient_of(thinned, data)[1]["weights1"]
    assert_close(after.arrays, {"weights1": network.arrays["weights1"] - step})


def test_threads_change_no_bit():
    network, data = problem(700, damping=0.1, decay=0.2, dropout=0.5)
    settings = replace(SETTINGS, optimizer="adamw", batch_size=300, epochs=2, averaging=1.0, order="shuffle")

    def with_threads(size):
        subset = Subset(data, np.arange(700))
        run = Trainer(network.copy(), settings, subset, classifies=False).run
        memory, arrivals = np.empty(network.workspace_size(BLOCK, threads=size), "f4"), np.zeros(2, np.int64)
        with ThreadPoolExecutor(size) as pool:
            for rank in range(size):
                pool.submit(loop.train, network.layout, memory, data, run, 2**62, Team(size, rank, arrivals))
        assert run.state["epochs"] == 2
        return run.parameters.tobytes() + run.average.tobytes()

    assert with_threads(1) == with_threads(3)


@pytest.mark.parametrize("wrong", [{"rate": 0.0}, {"width": 6}, {"dropout": 1.0}, {"column": 0}])
def test_a_bag_that_the_kernels_could_not_read_is_refused(wrong):
    bag = msgspec.structs.replace(Embedding(1, 5, bag=True, rate=1.0), **wrong)
    with pytest.raises(InputError, match="does not fit"):
        Architecture(1, (Layer(1, "linear"),), (bag,), gated=True)
