"""The recipe against scikit-learn's boosted trees, on seeded tables that need its different parts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import nn_core

TRAINING_ROWS, ROWS = 2000, 6000


def smooth(rng):
    """Friedman's first problem: an interaction, a curve, two slopes and five useless columns."""
    x = rng.random((ROWS, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return pd.DataFrame(x).add_prefix("x"), y + rng.normal(size=ROWS)


def stepped(rng):
    """Price bands with unrelated effects, which suit trees."""
    x = rng.random((ROWS, 4))
    y = sum(rng.normal(size=12)[(12 * x[:, column]).astype(int)] for column in range(3))
    return pd.DataFrame(x).add_prefix("x"), y + rng.normal(0, 0.5, ROWS)


def churn(rng):
    """Two classes, from a category, a long-tailed amount with missing values and an interaction."""
    shop, amount, x = rng.integers(30, size=ROWS), rng.lognormal(0, 2, ROWS), rng.normal(size=(ROWS, 6))
    missing = rng.random(ROWS) < 0.15
    logit = rng.normal(0, 1.5, 30)[shop] + np.where(missing, 2, np.log(amount) / 2) + 2 * x[:, 0] * x[:, 1]
    table = pd.DataFrame(x).add_prefix("x")
    table["shop"] = pd.Categorical([f"shop {each}" for each in shop])
    table["amount"] = np.where(missing, np.nan, amount)
    return table, rng.logistic(size=ROWS) < logit


@cache
def split(make):
    table, y = make(np.random.default_rng(0))
    return table[:TRAINING_ROWS], y[:TRAINING_ROWS], table[TRAINING_ROWS:], y[TRAINING_ROWS:]


def loss(y, answers):
    return log_loss(y, answers) if y.dtype == bool else root_mean_squared_error(y, answers)


@cache
def loss_of_trees(make):
    x, y, test_x, test_y = split(make)
    with threadpool_limits(1):
        if y.dtype == bool:
            trees = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(x, y)
            return loss(test_y, trees.predict_proba(test_x))
        trees = HistGradientBoostingRegressor(early_stopping=True, random_state=0).fit(x, y)
        return loss(test_y, trees.predict(test_x))


def loss_over_trees(make, **settings):
    x, y, test_x, test_y = split(make)
    return loss(test_y, nn_core.train(x, y, **settings).model.predict(test_x)) / loss_of_trees(make)


# About 4% above the worst of five training seeds, since another CPU's rounding acts like another seed.
LIMITS = {smooth: 0.82, stepped: 1.07, churn: 0.945}


@pytest.mark.parametrize("make", LIMITS)
def test_the_recipe_keeps_its_standing(make):
    assert loss_over_trees(make) < LIMITS[make]


@pytest.mark.parametrize(
    ("make", "handicap"),
    [(stepped, {"embeddings": False}), (smooth, {"learning_rate": 0.00002}), (churn, {"hidden": ()})],
)
def test_a_worse_recipe_is_noticed(make, handicap):
    assert loss_over_trees(make, **handicap) > LIMITS[make]


def test_a_small_table_without_noise_gains_from_the_long_run():
    x = np.random.default_rng(0).uniform(-2, 2, (ROWS, 2))
    y = np.sin(4 * x[:, 0] * x[:, 1])

    def error(**settings):
        model = nn_core.train(x[:TRAINING_ROWS], y[:TRAINING_ROWS], hidden=(32, 32), **settings).model
        return root_mean_squared_error(y[TRAINING_ROWS:], model.predict(x[TRAINING_ROWS:]))

    assert error() < 0.75 * error(members=9)  # as many members, of the usual families alone


def test_prices_step_exactly_at_the_turn_of_the_month():
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(330 * 86_400, size=ROWS), unit="s")
    table, price = pd.DataFrame({"sold": sold}), 10.0 * (sold.month % 2)
    model = nn_core.train(table, price.to_numpy(), task="regression", hidden=(16,), members=1).model
    turns = pd.date_range("2024-02-01", "2024-11-01", freq="MS")
    near = (turns - pd.Timedelta(hours=6)).append(turns + pd.Timedelta(hours=6))
    assert root_mean_squared_error(10.0 * (near.month % 2), model.predict(pd.DataFrame({"sold": near}))) < 0.1
