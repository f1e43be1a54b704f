"""Whether thresholds chosen on held-out rows meet their goals on test rows, on real tables of two classes."""

import math

import numpy as np

from benchmarks.harness import Options, heading, note, row
from benchmarks.problems import chosen_problems
from benchmarks.processes import neurond_server
from neurond import Client

GOALS = [
    ("precision", 0.6),
    ("precision", 0.8),
    ("precision", 0.95),
    *(("recall", r) for r in (0.5, 0.8, 0.95)),
]


def miss(client: Client, name: str, test: object, metric: str, goal: float) -> tuple[float, float] | None:
    """The test rows' figure less the promised one, and half the width of that difference's 95% interval."""
    found = client.threshold(f"{name}@1", **{metric: goal}, promote=False)  # type: ignore[arg-type]
    if not (found.publication and found.decision):
        return None
    classes = client.evaluate(f"{name}@{found.publication.version}", test).classes
    index = [each.label for each in classes].index(found.positive)
    rows = classes[index].rows if metric == "recall" else sum(each.predicted[index] for each in classes)
    promised = getattr(found.decision.expected, metric)
    low, high = getattr(found.decision.expected, f"{metric}_range")
    in_test = 1.96 * math.sqrt(promised * (1 - promised) / max(rows, 1))
    return (getattr(classes[index], metric) or 0) - promised, math.hypot((high - low) / 2, in_test)


def run(options: Options) -> None:
    misses = []
    heading("Table", *(f"{metric.title()} {goal}" for metric, goal in GOALS))
    with neurond_server(options.scratch) as address, Client(address) as client:
        for problem in chosen_problems(options, "classification"):
            if problem.read("test")[1].nunique() != 2:
                continue
            name = problem.name
            problem.train(client)
            own = [miss(client, name, problem.path("test"), *goal) for goal in GOALS]
            row(name, *(f"{each[0]:+.3f} ± {each[1]:.3f}" if each else "out of reach" for each in own))
            misses += filter(None, own)
    gaps, reaches = np.transpose(misses)
    below, above = np.sum(gaps < -reaches), np.sum(gaps > reaches)
    note(
        f"Each cell is the test rows' figure less the held-out one. Of {len(gaps)}, {below} are "
        f"below their 95% interval and {above} above it. The mean is {gaps.mean():+.3f}."
    )
