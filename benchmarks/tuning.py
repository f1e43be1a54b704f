"""What a minute of tuning gains on real tables, and what it costs each prediction."""

from functools import partial
from statistics import geometric_mean, median

import numpy as np

from benchmarks import load
from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.problems import Problem, chosen_problems, loss_of
from benchmarks.processes import neurond_server
from benchmarks.tables import COVERAGE, covered, with_neurond
from neurond import Client


def one_row(client: Client, problem: Problem) -> str:
    record = problem.read("test")[0].head(1).to_dict("records")
    return number(load.microseconds(partial(client.predict, problem.name, record), 0.2))


def run(options: Options) -> None:
    seconds, ratios, hits = 2 if options.quick else 60, [], []
    heading("Table", "Default's loss", "Tuned", "Ratio", "Trials", "One row by default, µs", "Tuned, µs")
    with neurond_server(options.scratch) as address, Client(address) as client:
        for problem in chosen_problems(options):
            name = problem.name
            default, quick = with_neurond(client, problem).loss, one_row(client, problem)
            result = client.tune(name, problem.path("train"), time_limit=seconds)
            client.promote(f"{name}@{result.version}")
            scores, board = client.evaluate(name, problem.path("test")), result.progress.leaderboard
            ratios.append((tuned := loss_of(scores)) / default)
            hits += covered(client, problem)
            losses = number(default), number(tuned), f"{ratios[-1]:.3f}"
            row(name, *losses, board.finished + board.pruned, quick, one_row(client, problem))
    note(f"Loss is log loss or RMSE on the test rows, from one search of {seconds} s each.")
    heading(f"Over {len(ratios)} tables", "Figure", "Target")
    row("Tuned loss over the default's, geometric mean", *against(geometric_mean(ratios), most=0.98))
    row("The median", *against(median(ratios)))
    row("The worst", *against(max(ratios)))
    if hits:
        row(f"Rows within {COVERAGE:.0%} intervals, pooled", *against(np.mean(hits), least=0.87, most=0.93))
