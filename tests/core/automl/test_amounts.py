"""Amounts and counts: their signs, links, quantiles and trends, against the laws that made the data."""

import numpy as np
import pytest
from scipy import stats

import nn_core
from nn_core import Dataset, InputError, Task, train
from nn_core.data.columns import as_table
from nn_core.model.targets import infer_task
from nn_core.tuning import tune
from support.core import BRIEF, sales, seasons

SMALL = {"hidden": (24, 24), "epochs": 12}
LEVELS = np.array([0.1, 0.5, 0.9])


def rmse(found, wanted):
    return np.sqrt(np.mean((np.ravel(found) - wanted) ** 2))


@pytest.fixture(scope="module")
def seller():
    return train(*sales(4000)[:2], **SMALL).model


def test_nothing_is_negative_where_no_target_was(seller):
    table = sales(3000, seed=1)[0]
    table["a"] *= 3  # far outside what it learned from
    answers = seller.predict(table), *seller.predict_interval(table, 0.99)
    assert min(each.min() for each in (*answers, seller.predict_quantiles(table, [0.001]))) == 0


def test_only_the_targets_that_were_never_negative_are_held_above_zero():
    x = np.random.default_rng(0).normal(size=(400, 1))
    model = train(x, {"signed": x[:, 0], "amount": np.maximum(x[:, 0], 0)}, **SMALL).model
    low, _ = model.predict_interval(x, 0.99)
    assert low[:, 0].min() < -1 and low[:, 1].min() == 0


def test_a_multiplicative_target_gets_a_link_and_gains_by_it(seller):
    table, _, means = sales(3000, seed=1)
    squared = train(*sales(4000)[:2], loss="squared_error", **SMALL).model
    assert {member.kind for member in squared.members} == {"mlp"}
    assert {member.kind for member in seller.members} - {"mlp"}
    assert rmse(seller.predict(table), means) < rmse(squared.predict(table), means)


@pytest.mark.parametrize("loss", ["log", "poisson", "tweedie"])
def test_each_loss_is_unbiased_for_the_mean_and_survives_a_file_and_a_warm_start(loss, tmp_path):
    table, y, _ = sales(4000)
    fresh, _, means = sales(3000, seed=1)
    result = train(table, y, loss=loss, members=2, **SMALL)
    assert {member.kind for member in result.model.members} == {loss} == {result.settings["loss"]}
    nn_core.save(result.model, tmp_path / "model.json")
    loaded = nn_core.load(tmp_path / "model.json")
    assert (loaded.predict_quantiles(fresh, LEVELS) == result.model.predict_quantiles(fresh, LEVELS)).all()
    for model in (loaded, train(table, y, model=loaded, epochs=1).model):
        assert model.predict(fresh).mean() == pytest.approx(means.mean(), rel=0.06)
        assert rmse(model.predict(fresh), means) < 0.4 * means.std()


@pytest.mark.parametrize(
    ("targets", "settings", "complaint"),
    [
        ([-1.5, 2.5], {"loss": "poisson"}, "needs amounts or counts"),
        (["a", "b"], {"loss": "tweedie"}, "cannot use tweedie for classification"),
        ([1.5, 2.5], {"loss": "pinball"}, "when you predict"),
        ([1.5, 2.5], {"loss": "log", "model": nn_core.create("1,1")}, "layers were given"),
    ],
)
def test_a_loss_that_does_not_fit_is_refused(targets, settings, complaint):
    with pytest.raises(InputError, match=f"loss: .*{complaint}"):
        train(np.arange(40.0)[:, None], targets * 20, **settings)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "log"])
def test_a_warm_start_on_small_amounts_still_predicts_large_ones(loss):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    y = np.exp(x[:, 0]) * (x[:, 0] > -1)
    before = train(x, y, loss=loss, **SMALL).model
    middling = (y > 0.5) & (y < 1.5)
    after = train(x[middling], y[middling], model=before, epochs=1).model
    assert after.predict([[1.0], [2.0]]).ravel() == pytest.approx(np.exp([1, 2]), rel=0.2)


def test_a_warm_start_that_meets_negative_targets_may_predict_them():
    x = np.random.default_rng(0).normal(size=(300, 1))
    first = train(x, np.maximum(x[:, 0], 0), loss="squared_error", **BRIEF).model
    assert train(x, x[:, 0], model=first, epochs=30).model.predict(x).min() < -0.5


def test_tuning_tries_the_losses():
    result = tune(*sales(300)[:2], trials=7, hidden=(8,), epochs=2)
    assert {trial.settings.get("loss") for trial in result.progress.leaderboard.best} > {None}


def test_quantiles_follow_an_uncertainty_that_the_prediction_does_not_show():
    rng = np.random.default_rng(0)
    table = {"a": rng.normal(size=16_000), "noisy": rng.choice(["no", "yes"], 16_000)}
    deviations = np.where(table["noisy"] == "yes", 2.0, 0.3)
    y = table["a"] + deviations * rng.normal(size=16_000)
    model = train({name: cells[:8000] for name, cells in table.items()}, y[:8000], **SMALL).model
    found = model.predict_quantiles(table, LEVELS)[8000:, 0]
    true = (table["a"][:, None] + deviations[:, None] * stats.norm.ppf(LEVELS))[8000:]
    for group in (deviations[8000:] > 1, deviations[8000:] < 1):
        assert (y[8000:, None] <= found)[group].mean(axis=0) == pytest.approx(LEVELS, abs=0.04)
    assert np.abs(found - true).mean() < 0.1


def test_quantiles_never_cross_and_are_zero_where_most_rows_are(seller):
    table, y, _ = sales(3000, seed=1)
    levels = np.linspace(0.001, 0.999, 100)
    assert (np.diff(seller.predict_quantiles(table, levels), axis=2) >= 0).all()
    low, high = seller.predict_quantiles(table, [0.1, 0.9])[:, 0].T
    assert np.mean(low == 0) > 0.95  # three rows in ten are zero, whatever their inputs
    assert np.mean(y <= high) == pytest.approx(0.9, abs=0.03)


def test_a_row_gets_the_same_quantiles_alone_as_among_others(seller):
    table = sales(70, seed=1)[0]
    alone = seller.predict_quantiles({name: cells[-1:] for name, cells in table.items()}, LEVELS)
    assert (alone == seller.predict_quantiles(table, LEVELS)[-1:]).all()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("growth", ["added", "in proportion"])
def test_a_steady_trend_goes_on(growth, shuffled):
    table, y, means = seasons(growth)
    known = np.flatnonzero(table["day"] < np.datetime64("2024-01-01"))
    rows = np.random.default_rng(0).permutation(known) if shuffled else known
    result = train({name: cells[rows] for name, cells in table.items()}, y[rows], **SMALL)
    assert any("goes on past the last date" in remark for remark in result.remarks)
    errors = (result.model.predict(table)[:, 0] - means)[len(known) :]
    assert abs(errors.mean()) < 0.03 * means[len(known) :].mean()  # staying level is 7% short


@pytest.mark.parametrize("growth", ["none", "levelled off"])
def test_no_trend_goes_on_that_later_rows_do_not_bear_out(growth):
    table, y, _ = seasons(growth)
    assert train(table, y, **SMALL).model.head.trend is None


def warm_started(table, y, cut):
    """A model of the rows before `cut`, and the same after a warm start on the rest of 2023."""

    def between(first, last):
        rows = (table["day"] >= np.datetime64(first)) & (table["day"] < np.datetime64(last))
        return {name: cells[rows] for name, cells in table.items()}, y[rows]

    earlier = train(*between("2021-01-01", cut), **SMALL).model
    return earlier, train(*between(cut, "2024-01-01"), model=earlier).model


@pytest.mark.parametrize("cut", ["2023-10-01", "2023-12-01"])
@pytest.mark.parametrize("growth", ["added", "in proportion"])
def test_a_trend_outlasts_a_warm_start_on_new_rows_alone(growth, cut):
    table, y, means = seasons(growth)
    model, later = warm_started(table, y, cut)[1], table["day"] >= np.datetime64("2024-01-01")
    assert model.predict(table)[later].mean() == pytest.approx(means[later].mean(), rel=0.03)


def test_a_warm_start_ends_a_trend_that_its_rows_refute():
    table, y, _ = seasons("added")
    since = (table["day"] - np.datetime64("2023-07-01")).astype(int).clip(0)
    earlier, model = warm_started(table, y - 0.2 * since, "2023-07-01")
    assert earlier.head.trend
    ahead = model.predict({"day": np.array(["2024-07-01", "2025-07-01"], "M8[D]"), "shop": ["a", "a"]})
    assert ahead[1, 0] < 1.03 * ahead[0, 0]  # the old trend would add a fifth


def test_a_warm_start_on_a_long_time_judges_the_trend_afresh():
    earlier, model = warm_started(*seasons("levelled off")[:2], "2022-07-01")
    assert earlier.head.trend and model.head.trend is None


def test_a_falling_trend_stops_at_zero_and_a_rising_one_at_its_horizon():
    table, y, _ = seasons("added")
    far = {"day": np.array(["2030-01-01", "2058-01-01"], "M8[D]"), "shop": ["a", "a"]}
    rising, falling = (train(Dataset(table, each), **SMALL).model for each in (y, y.max() - y))
    assert rising.predict(far)[0] == pytest.approx(rising.predict(far)[1], rel=0.02)
    assert (falling.predict(far) == 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_counts_are_numbers_and_codes_are_classes(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 6))

    def task(y, inputs=x):
        return infer_task(as_table(y), as_table(inputs))

    units = rng.poisson(np.exp(1 + 0.4 * x[:, 0]))
    for counts in (units, units + 1, units * (rng.random(1500) < 0.5), rng.poisson(0.5, 1500)):
        assert task(counts) is Task.REGRESSION
    for codes in (rng.integers(10, size=1500), rng.integers(1, 6, 1500), rng.binomial(2, 0.1, 1500)):
        assert task(codes) is Task.CLASSIFICATION
    # Codes given in order of frequency thin out as counts do, but their inputs are in no order.
    by_frequency = rng.choice(8, 1500, p=np.array([128, 64, 32, 16, 8, 4, 2, 2]) / 256)
    assert task(by_frequency, x + rng.normal(size=(8, 6))[by_frequency]) is Task.CLASSIFICATION
