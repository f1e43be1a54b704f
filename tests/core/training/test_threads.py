"""Sharing work between threads changes no bit, and bfloat16 changes only a little."""

import copy
import dataclasses
import threading
import time
from collections import defaultdict

import numpy as np
import pytest

import nn_core
from nn_core import Dataset, Settings, create, train
from nn_core import resources as machine
from nn_core.kernels.simd import HAS_BFLOAT16
from nn_core.model.targets import classifying_head
from nn_core.networks import stack
from nn_core.networks.network import read_only
from nn_core.training import trainer
from nn_core.training.dataset import Prepared
from nn_core.training.threads import ThreadTuner
from nn_core.training.together import run_together
from support.core import blobs, customers, fit, weights_of

LAYERS = "4,150:silu,130:tanh,3:softmax"


class FixedThreads(ThreadTuner):
    """Always uses every thread, however slow that is."""

    def __init__(self, most):
        super().__init__(most)
        self._size, self._slice_rows = most, 10_000

    def allow(self, most):
        super().allow(most)
        self._size = most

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


def test_members_share_out_the_spare_cores_and_learn_the_same(monkeypatch):
    teams = defaultdict(list)

    class Noting(FixedThreads):
        def review(self, rows, seconds):
            teams[self].append(self.threads)

    monkeypatch.setattr(trainer, "ThreadTuner", Noting)
    monkeypatch.setattr(trainer, "_THREAD_PRODUCTS", 1)
    source, model = Dataset(*blobs(200)), create(LAYERS)
    subset = Prepared.of(source, model.encoder, classifying_head(source.targets)).subset()

    def weights(cores):
        monkeypatch.setenv("NEUROND_THREADS", str(cores))
        teams.clear()
        members = [model.members[0].copy() for _ in range(2)]
        trainers = [
            trainer.Trainer(each, Settings(epochs=epochs, batch_size=100), subset, subset, classifies=True)
            for each, epochs in zip(members, (2, 8), strict=True)
        ]
        # The long one waits after its first epoch until the short one has finished.
        finished, finish, advance = threading.Event(), trainers[0].finish, trainers[1].advance
        trainers[0].finish = lambda: (finish(), finished.set())
        trainers[1].advance = lambda: (advance(), cores == 1 or finished.wait(60))
        run_together(trainers, lambda progress: None)
        return [each.parameters.tobytes() for each in members]

    assert weights(1) == weights(5)
    short, long = sorted(teams.values(), key=len)
    assert set(short) == {3} and long[0] in (2, 5) and set(long[1:]) == {5}


def test_an_automatic_network_is_the_same_with_more_cores_than_members(monkeypatch):
    monkeypatch.setattr(trainer, "ThreadTuner", FixedThreads)

    def members(cores):
        monkeypatch.setenv("NEUROND_THREADS", str(cores))
        model = train(*customers(300), epochs=1, members=2, batch_size=128).model
        return [each.parameters.tobytes() for each in model.members]

    assert members(1) == members(5)


def test_a_tuner_that_is_allowed_more_threads_keeps_them_only_if_they_are_quicker():
    for speedup, kept in (1.5, 2), (0.9, 1):
        tuner = ThreadTuner(1)
        tuner.allow(2)
        tuner.review(1000, 0.05)
        assert tuner.threads == 2
        tuner.review(1000, 0.05 / speedup)
        assert tuner.threads == kept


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
    monkeypatch.setattr(stack, "_PART_PRODUCTS", 1)
    assert np.array_equal(dataclasses.replace(model).answer(x), alone)


def test_members_answer_together_as_they_do_one_by_one(trained):
    model, table = trained
    x = read_only(model.encoder.encode(table).x)
    blended = np.zeros((len(x), model.outputs))
    for member, share, temperature in model.weighted_members:
        own = read_only(model.statistics.extend(x)) if model.reads_statistics(member) else x
        member.add_answers(blended, share, temperature, own, np.arange(len(x)))
    assert np.array_equal(model.answer(x), model.head.finish(blended) if model.automatic else blended)


def test_a_copy_of_a_model_that_has_answered_reads_its_own_weights():
    model = nn_core.create("1,1", weights=[([[2]], [0])])
    assert model.predict([[1]]) == 2
    twin = copy.deepcopy(model)
    model.network.parameters[:] = 0
    assert (model.predict([[1]]), twin.predict([[1]])) == (0, 2)


def test_parallel_results_come_back_in_order():
    def slowly(part):
        time.sleep(0.001 * (part % 3))
        return -part

    assert machine.run_in_parallel(slowly, range(20)) == [-part for part in range(20)]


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


@pytest.mark.parametrize("count", [0, 1, 64, 65, 1000, 100_001])
def test_shrinking_parts_hold_each_item_once(count):
    parts = [range(count)[part] for part in machine.shrinking_parts(count, 64)]
    assert [item for part in parts for item in part] == list(range(count))
    assert all(len(part) % 64 == 0 for part in parts[:-1])
    assert list(map(len, parts)) == sorted(map(len, parts), reverse=True)
