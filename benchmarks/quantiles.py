"""Coverage and pinball loss of quantiles on real tables, through the service, beside LightGBM's."""

from statistics import geometric_mean

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_pinball_loss

from benchmarks.harness import CORES, Options, against, heading, note, row
from benchmarks.problems import Problem, chosen_problems
from benchmarks.processes import neurond_server
from neurond import Client
from nn_core.data.columns import Doubles

LEVELS = 0.1, 0.5, 0.9


def with_neurond(client: Client, problem: Problem) -> Doubles:
    problem.train(client)
    found = client.predictions(problem.name, problem.path("test"), quantiles=LEVELS).quantiles
    assert found is not None
    return found[:, 0]


def with_lightgbm(problem: Problem) -> Doubles:
    """A model for each level, at its defaults."""
    (x, y), (test_x, _) = problem.read("train"), problem.read("test")
    table = pd.concat([x, test_x], ignore_index=True)
    table = pd.concat([each for name in table for each in _readable(table[name])], axis=1, ignore_index=True)
    models = (LGBMRegressor(objective="quantile", alpha=each, verbose=-1, n_jobs=CORES) for each in LEVELS)
    return np.column_stack([model.fit(table[: len(x)], y).predict(table[len(x) :]) for model in models])


def _readable(column: pd.Series) -> list[pd.Series]:
    """Text as numbers or as a date and its parts, if most of it is, and otherwise as a category."""
    if column.dtype.kind in "fib":
        return [column]
    if (numbers := pd.to_numeric(column, errors="coerce")).notna().mean() > 0.5:
        return [numbers]
    if pd.to_datetime(column[:200], errors="coerce", format="mixed", utc=True).notna().mean() > 0.9:
        dates = pd.to_datetime(column, errors="coerce", format="mixed", utc=True)
        return [(dates - dates.min()).dt.total_seconds(), dates.dt.month, dates.dt.day_of_week, dates.dt.hour]
    return [column.astype("category")]


def coverage(truth: Doubles, found: Doubles) -> Doubles:
    """The share of rows below each quantile. Rows that equal it, as zeros do, may count on either side."""
    return np.asarray(np.clip(LEVELS, (truth[:, None] < found).mean(0), (truth[:, None] <= found).mean(0)))


def pinball(truth: Doubles, found: Doubles) -> Doubles:
    return np.array([mean_pinball_loss(truth, own, alpha=q) for q, own in zip(LEVELS, found.T, strict=True)])


def run(options: Options) -> None:
    shares, ratios, sizes = [], [], []
    heading("Table", *(f"Below {each}" for each in LEVELS), *(f"Loss ratio, {each}" for each in LEVELS))
    with neurond_server(options.scratch) as address, Client(address) as client:
        for problem in chosen_problems(options, "regression"):
            truth, ours = problem.read("test")[1].to_numpy(float), with_neurond(client, problem)
            shares.append(coverage(truth, ours))
            ratios.append(pinball(truth, ours) / pinball(truth, with_lightgbm(problem)))
            sizes.append(len(truth))
            row(problem.name, *(f"{x:.1%}" for x in shares[-1]), *(f"{x:.2f}" for x in ratios[-1]))
    note("The ratio is of neurond's pinball loss on the test rows to LightGBM's, from one run each.")
    heading(f"Over {len(sizes)} tables", "Figure", "Target")
    for level, share in zip(LEVELS, np.average(shares, axis=0, weights=sizes), strict=True):
        row(
            f"Rows below the {level} quantile, pooled", *against(share, least=level - 0.03, most=level + 0.03)
        )
    for level, own in zip(LEVELS, np.transpose(ratios), strict=True):
        row(
            f"Pinball loss at {level} over LightGBM's, geometric mean",
            *against(geometric_mean(own), most=0.95),
        )
