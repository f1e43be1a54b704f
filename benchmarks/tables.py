"""Test loss and training time on real tables with no settings, through the service, beside CatBoost."""

import time
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.harness import CORES, Options, against, heading, note, number, row, timed
from benchmarks.problems import Problem, chosen_problems, loss_of
from benchmarks.processes import neurond_server
from neurond import Client

COVERAGE = 0.9


class Outcome(NamedTuple):
    loss: float  # log loss, or RMSE
    seconds: float
    reported: float = 0.0  # the loss that the training reported


def with_neurond(client: Client, problem: Problem) -> Outcome:
    """Its time runs from the file to a live version, where CatBoost's is the fit alone."""
    started = time.perf_counter()
    reported = problem.train(client).scores
    seconds = time.perf_counter() - started
    scores = client.evaluate(problem.name, problem.path("test"))
    return Outcome(loss_of(scores), seconds, loss_of(reported))


def covered(client: Client, problem: Problem) -> list[bool]:
    """Whether each test row's target lies within its interval."""
    if problem.task != "regression":
        return []
    answer = client.predictions(problem.name, problem.path("test"), interval=COVERAGE)
    truth = problem.read("test")[1].to_numpy()[:, None]
    return list(((answer.lower <= truth) & (truth <= answer.upper)).ravel())


def with_catboost(problem: Problem) -> Outcome:
    from catboost import CatBoostClassifier, CatBoostRegressor

    (x, y), (test_x, test_y) = problem.read("train"), problem.read("test")
    texts = list(x.select_dtypes(exclude=["number", "bool"]))
    for table in (x, test_x):
        table[texts] = table[texts].fillna("").astype(str)
    kind = CatBoostRegressor if problem.task == "regression" else CatBoostClassifier
    model = kind(verbose=0, allow_writing_files=False, thread_count=CORES)
    seconds = timed(lambda: model.fit(x, y, cat_features=texts))
    if problem.task == "regression":
        return Outcome(root_mean_squared_error(test_y, model.predict(test_x)), seconds)
    return Outcome(log_loss(test_y, model.predict_proba(test_x), labels=model.classes_), seconds)


def recorded_catboost(problem: Problem) -> Outcome:
    entry = next(each for each in problem.recorded_peers() if each["peer"] == "catboost")
    return Outcome(entry["loss"], entry["seconds"])


def summarise(pairs: list[tuple[Outcome, Outcome]], hits: list[bool]) -> None:
    ratios = [ours.loss / theirs.loss for ours, theirs in pairs]
    ours, theirs = (sum(each.seconds for each in side) for side in zip(*pairs, strict=True))
    heading(f"Over {len(pairs)} tables", "Figure", "Target")
    row("Loss over CatBoost's, geometric mean", *against(geometric_mean(ratios), most=0.95))
    row("The median", *against(median(ratios), most=0.99))
    row("The worst", *against(max(ratios), most=1.15))
    row(f"Time over CatBoost's: {ours:.1f} s and {theirs:.1f} s", *against(ours / theirs, most=0.25))
    honesty = geometric_mean(each.reported / each.loss for each, _ in pairs)
    row("Reported loss over test loss, geometric mean", *against(honesty, least=0.95, most=1.05))
    if hits:
        row(f"Rows within {COVERAGE:.0%} intervals, pooled", *against(np.mean(hits), least=0.87, most=0.93))


def run(options: Options) -> None:
    catboost, pairs, hits = recorded_catboost if options.skip_catboost else with_catboost, [], []
    heading("Table", "Loss", "CatBoost's", "Ratio", "Seconds", "CatBoost's", "Covered")
    with neurond_server(options.scratch) as address, Client(address) as client:
        for problem in chosen_problems(options):
            ours, theirs, inside = with_neurond(client, problem), catboost(problem), covered(client, problem)
            pairs.append((ours, theirs))
            hits += inside
            losses = number(ours.loss), number(theirs.loss), f"{ours.loss / theirs.loss:.3f}"
            share = f"{np.mean(inside):.1%}" if inside else ""
            row(problem.name, *losses, f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", share)
    note(
        "Loss is log loss or RMSE on the test rows, from one run each."
        + " CatBoost's figures are from peers.jsonl, so its times are only a guide." * options.skip_catboost
    )
    summarise(pairs, hits)
