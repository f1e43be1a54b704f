"""Sharing work between threads changes no bit, and bfloat16 changes only a little."""

import threading

import numpy as np
import pytest

from nn_core import Dataset, Settings, create
from nn_core import resources as machine
from nn_core.kernels.simd import HAS_BFLOAT16
from nn_core.model.targets import classifying_head
from nn_core.networks import network
from nn_core.training import trainer
from nn_core.training.dataset import Prepared
from nn_core.training.threads import ThreadTuner
from support.core import blobs, customers, fit, weights_of

LAYERS = "4,150:silu,130:tanh,3:softmax"


class FixedThreads(ThreadTuner):
    """Always uses every thread, however slow that is."""

    def __init__(self, most):
        super().__init__(most)
        self._size, self._slice_rows = most, 10_000

    def review(self, rows, seconds):
        pass


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 5},
        {"dropout": 0.3, "averaging": 1.0},
        {"clip_norm": 0.1, "l1": 0.001, "sparsity": 0.01},
        {"batch_size": 300, "dropout": 0.3, "optimizer": "sgd"},
        {"batch_size": 300, "bfloat16": True},
        {"batch_size": 100, "bfloat16": True, "dropout": 0.1},
    ],
    ids=str,
)
def test_any_number_of_threads_gives_the_same_weights(models, monkeypatch, staged, options):
    monkeypatch.setattr(trainer, "ThreadTuner", FixedThreads)
    monkeypatch.setattr(trainer, "_THREAD_PRODUCTS", 1)
    rows = 20 if options.get("batch_size") == 5 else 333
    if staged:
        model, (table, amounts) = models["classification"][0], customers(rows)
        data = Prepared.of(Dataset(table, amounts > 60), model.encoder, model.head)
    else:
        model, source = create(LAYERS), Dataset(*blobs(rows))
        data = Prepared.of(source, model.encoder, classifying_head(source.targets))
    settings = Settings(**{"loss": "cross_entropy", "epochs": 2, "batch_size": 100} | options)

    def weights(threads):
        run = trainer.Trainer(
            model.members[0].copy(), settings, data.subset(), classifies=True, threads=threads
        )
        while not run.stop:
            run.advance()
        run.finish()
        return run.network.parameters.tobytes()

    assert weights(1) == weights(2) == weights(3) != model.members[0].parameters.tobytes()


@pytest.mark.skipif(not HAS_BFLOAT16, reason="this CPU has no bfloat16 products")
def test_bfloat16_stays_close_to_float32():
    exact, rounded = (
        fit(LAYERS, *blobs(1024), epochs=5, batch_size=256, bfloat16=on) for on in (False, True)
    )
    travelled = np.linalg.norm(weights_of(exact.model) - weights_of(create(LAYERS)))
    # Operands keep 8 bits, and Adam magnifies the rounding of small gradients.
    assert 0 < np.linalg.norm(weights_of(rounded.model) - weights_of(exact.model)) < 0.05 * travelled
    assert rounded.scores.loss == pytest.approx(exact.scores.loss, rel=0.01)


def test_a_prediction_shared_among_the_cores_equals_one_made_row_by_row(trained, monkeypatch):
    model, table = trained
    x = model.encoder.encode(table).x
    alone = np.concatenate([model.answer(row[None]) for row in x])
    monkeypatch.setattr(network, "_PART_PRODUCTS", 1)
    assert np.array_equal(model.answer(x), alone)


def test_callers_who_share_out_at_once_each_get_every_part_done_once():
    done = [[] for _ in range(4)]
    callers = [
        threading.Thread(target=machine.run_in_parallel, args=(each.append, range(5000))) for each in done
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert all(sorted(each) == list(range(5000)) for each in done)
