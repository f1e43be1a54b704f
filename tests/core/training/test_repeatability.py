"""What must not change a result: running again, pausing, resuming, or the company that a row keeps."""

import numpy as np
import pytest

from nn_core import Dataset, create, train
from nn_core.api import train_on
from nn_core.training.progress import Monitor
from support.core import BITS, BRIEF, XOR, blobs, customers, fit, pair_table, reviews, same_weights

EVERYTHING = {"epochs": 12, "dropout": 0.2, "schedule": "cosine", "averaging": 1.0, "batch_size": 7}
RUNS = {
    "constrained": (Dataset(*customers()), None, BRIEF | {"decreasing": ["age"]}),
    "plain": (Dataset(*blobs()), "4,9,3:softmax", EVERYTHING),
    "validated": (Dataset(*blobs()), "4,9,3:softmax", EVERYTHING | {"validation_fraction": 0.2}),
    "restarted": (Dataset(BITS, XOR), "2,1", {"epochs": 3, "target_error": 0.01, "report_rows": 4}),
    "automatic": (Dataset(*customers()), None, BRIEF),
    "text": (Dataset({"review": reviews()[0]}, reviews()[1]), None, BRIEF),
    "coded": (Dataset(*pair_table(2000)), None, {"epochs": 4, "hidden": [8]}),
}


class Crashing(Monitor):
    """Keeps every checkpoint in `kept`, and dies after taking some number of them."""

    def __init__(self, kept, lives):
        super().__init__()
        self.kept, self.lives = kept, lives

    def offer_checkpoint(self, attempt, take, *, last):
        self.kept[attempt] = {name: array.copy() for name, array in take().items()}
        self.lives -= 1
        if self.lives <= 0:
            raise InterruptedError

    def checkpoint(self, attempt):
        return self.kept.get(attempt)


def run(name, monitor=None, **overrides):
    data, layers, settings = RUNS[name]
    return train_on(data, layers and create(layers), None, settings | overrides, monitor or Monitor())


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_keeps_crashing_ends_with_the_same_weights(name):
    kept, crashes = {}, 0
    while crashes < 500:
        try:
            resumed = run(name, Crashing(kept, lives=3))
            break
        except InterruptedError:
            crashes += 1
    whole = run(name)
    assert crashes and same_weights(resumed.model, whole.model)
    assert (resumed.stop, resumed.scores) == (whole.stop, whole.scores)


@pytest.mark.parametrize("name", ["plain", "validated", "automatic"])
def test_the_seed_decides_the_model(name):
    assert same_weights(run(name, seed=1).model, run(name, seed=1).model)
    assert not same_weights(run(name, seed=1).model, run(name, seed=2).model)


@pytest.mark.parametrize("name", ["plain", "validated"])
@pytest.mark.parametrize("rows", [1, 50])
def test_pausing_to_report_changes_nothing(name, rows):
    assert same_weights(run(name, report_rows=rows).model, run(name).model)


def test_training_on_carries_the_optimiser_over():
    data, layers = blobs(), "4,9,3:softmax"
    half = fit(layers, *data, epochs=2, order="sequential").model
    twice = train(*data, model=half, epochs=2, order="sequential").model
    assert same_weights(twice, fit(layers, *data, epochs=4, order="sequential").model)


def test_a_row_gets_the_same_answer_alone_and_in_a_batch(trained):
    model, table = trained
    together = model.predict(table)
    for size in (1, 7):
        pieces = [
            model.predict({name: column[start : start + size] for name, column in table.items()})
            for start in range(0, len(together), size)
        ]
        assert np.array_equal(np.concatenate(pieces), together)


def test_a_checkpoint_of_another_training_is_passed_over():
    kept = {}
    run("plain", Crashing(kept, lives=10**6), epochs=24)
    assert same_weights(run("plain", Crashing(kept, lives=10**6)).model, run("plain").model)
