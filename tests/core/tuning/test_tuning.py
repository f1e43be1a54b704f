"""The search around the automatic recipe."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from nn_core import Dataset, DivergedError, InputError, Stop, train
from nn_core.automl.problem import Problem
from nn_core.automl.recipe import plan_warm_start
from nn_core.model import file as modelfile
from nn_core.training.progress import Monitor
from nn_core.training.settings import Budget
from nn_core.tuning import ExecutorLostError, train_locally, tune, tune_on
from support.core import blobs, customers

SMALL = {"hidden": (16,), "epochs": 6}


def board_of(result):
    return result.progress.leaderboard


def test_it_mends_a_recipe_that_does_not_suit(monkeypatch):
    """Ripples without noise want more training than most tables do."""
    monkeypatch.setenv("NEUROND_THREADS", "1")  # so that trials come in one order
    x = np.random.default_rng(0).uniform(-2, 2, (22_000, 2))  # errors gather in the corners, so it takes many
    y = np.sin(7 * x[:, 0] * x[:, 1])
    settings = {"hidden": (32, 32), "validation_fraction": 0.5}
    models = (
        train(x[:2000], y[:2000], **settings).model,
        (result := tune(x[:2000], y[:2000], trials=8, **settings)).model,
    )
    default, tuned = (root_mean_squared_error(y[2000:], model.predict(x[2000:])) for model in models)
    assert tuned < 0.85 * default

    # Each row is scored by the members of one fold. They learned half of the rows, and the ensemble all.
    model, folds = result.model, result.model.folds
    shares = folds * np.array(model.blend)
    halves = (
        replace(model, members=model.members[i::folds], blend=tuple(shares[i::folds])) for i in range(folds)
    )
    fresh = np.mean([root_mean_squared_error(y[2000:], each.predict(x[2000:])) for each in halves])
    assert result.scores.rmse == pytest.approx(fresh, abs=2.5 * result.scores.standard_errors["rmse"])
    assert tuned < result.scores.rmse


def test_the_leaderboard_starts_from_the_default_and_spares_what_was_given():
    reports = []
    result = tune(*blobs(), trials=16, on_progress=reports.append, **SMALL)
    board = board_of(result)
    assert (result.stop, board.finished + board.pruned) == (Stop.TRIALS, 16)
    assert board.default_loss == pytest.approx(train(*blobs(), **SMALL).scores.log_loss, rel=0.05)
    assert [each.loss for each in board.best] == sorted(each.loss for each in board.best)
    assert all(
        "dropout" in each.settings and "hidden" not in each.settings for each in board.best if each.number > 1
    )
    assert {member.architecture.layers[0].size for member in result.model.members} <= {16, 10, 3}
    assert reports[-1].fraction == 1 and reports[-1].leaderboard == board


def test_poor_trials_are_pruned():
    assert board_of(tune(*customers(), trials=25, **SMALL)).pruned > 0


def test_validation_rows_are_scored_as_the_model_answers_them(tmp_path, monkeypatch):
    # As with so many rows that no choice made on them can flatter.
    monkeypatch.setattr("nn_core.automl.recipe.MOST_CELLS", 0)
    monkeypatch.setattr("nn_core.automl.blending._CROSS_FITTED_CELLS", 0)
    x, y = blobs(90, seed=1)
    result = tune(Dataset(*blobs(), validation=Dataset(x, y)), trials=6, **SMALL)
    (tmp_path / "model").write_bytes(modelfile.dump(result.model))
    assert log_loss(y, modelfile.load(tmp_path / "model").predict(x)) == pytest.approx(result.scores.log_loss)


def test_time_ends_it_even_before_a_second_trial():
    result = tune(*customers(), time_limit=0.001)
    assert result.stop is Stop.TIME_LIMIT and board_of(result).finished == 1
    assert "more time" in result.remarks[-1]


@pytest.mark.parametrize("after", [0, 3])
def test_cancelling_keeps_the_best_so_far(after):
    def go_on(progress):
        return (progress.leaderboard.finished if progress.leaderboard else 0) < after

    result = tune(*customers(), on_progress=go_on, **SMALL)
    assert result.stop is Stop.CANCELLED and board_of(result).finished >= max(after, 1)
    assert np.isfinite(result.model.predict(customers()[0])).all()


class Keeping(Monitor):
    def __init__(self, kept, dies=lambda: False):
        super().__init__()
        self.kept, self.dies = kept, dies

    def offer_checkpoint(self, attempt, take, *, last):
        self.kept[attempt] = {name: array.copy() for name, array in take().items()}
        if self.dies():
            raise InterruptedError

    def checkpoint(self, attempt):
        return dict(self.kept[attempt]) if attempt in self.kept else None


def test_a_search_resumes_with_its_trials_and_their_weights():
    data, kept = Dataset(*customers()), {}
    with pytest.raises(InterruptedError):
        tune_on(data, None, SMALL, Budget(), Keeping(kept, lambda: {1000, 1003} <= kept.keys()))
    # With no room for a further trial, whatever is on the board came from the checkpoints.
    resumed = tune_on(data, None, SMALL, Budget(trials=1), Keeping(kept))
    assert len(board_of(resumed).best) >= 4
    assert resumed.scores.rmse == pytest.approx(board_of(resumed).best[0].loss, rel=0.2)
    tried = board_of(resumed).finished + board_of(resumed).pruned
    further = board_of(tune_on(data, None, SMALL, Budget(trials=tried + 20), Keeping(kept)))
    assert further.finished + further.pruned > tried
    assert len({each.number for each in further.best}) == len(further.best)


@pytest.mark.parametrize("trouble", [ExecutorLostError, DivergedError])
def test_trouble_at_one_site_spares_the_search(trouble):
    asked = threading.Event()

    def troubled(*_):
        asked.set()
        raise trouble("here")

    budget = Budget(trials=40)
    result = tune_on(Dataset(*blobs()), None, SMALL, budget, Monitor(), [troubled, train_locally])
    assert asked.is_set() and result.scores.accuracy > 0.6


@pytest.mark.parametrize(
    "budget", [{"time_limit": 0}, {"time_limit": np.nan}, {"trials": 0}, {"trials": 1.5}]
)
def test_a_senseless_budget_is_refused(budget):
    with pytest.raises(InputError, match=next(iter(budget))):
        tune(*blobs(), **budget)


def test_a_limit_on_parameters_holds():
    """The default recipe has about 205,000 here, and the next trial would have twice as many."""
    budget = Budget(trials=12, parameters=250_000)
    result = tune_on(Dataset(*customers()), None, {"epochs": 2}, budget, Monitor())
    assert sum(member.architecture.parameter_count for member in result.model.members) <= 250_000
    assert [128] * 3 not in [each.settings.get("hidden") for each in board_of(result).best]


def test_a_warm_start_gives_families_that_look_alike_their_own_folds():
    data = Dataset(*customers())
    single = train(data, members=4, **SMALL).model
    assert single.folds == 2
    double = replace(single, members=single.members[:2] * 2, blend=(0.25,) * 4)
    members = plan_warm_start(double, Problem.continuing(double, data, None).data, {}, None).members
    held_out = [member.split[1].rows.tolist() for member in members]
    assert held_out[:2] == held_out[2:] and members[0].family == members[1].family != members[2].family
