"""How reliably the two classic XOR networks learn, with restarts and without. Nothing here is timed."""

from statistics import median
from typing import Any

import nn_core
from benchmarks.harness import Options, heading, number, row

BITS, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
PER_ROW = {"optimizer": "sgd", "loss": "squared_error", "batch_size": 1, "learning_rate": 0.01}
TRIALS: dict[str, tuple[str, dict[str, Any]]] = {
    "tanh": ("uniform", {"order": "random", "streak": 1000, "max_rows": 100_000}),
    "sigmoid": ("fan_in", {"target_error": 0.01, "epochs": 500_000}),
}


def trial(activation: str, seed: int, **restarts: Any) -> nn_core.Result:
    init, rules = TRIALS[activation]
    model = nn_core.create(f"2,2:{activation},1:{activation}", init=init, seed=seed)
    return nn_core.train(BITS, XOR, model=model, **PER_ROW | rules | restarts)


def run(options: Options) -> None:
    seeds = range(10 if options.quick else 200)
    names = options.chosen(TRIALS)
    heading(
        "2-2-1", "Restarts", "Reached the goal", "Right table", "Median rows", "Median epochs", "Most tries"
    )
    for name in names:
        for restarts in ({"restarts": 0}, {}):
            results = [trial(name, seed, **restarts) for seed in seeds]
            row(
                name,
                "off" if restarts else "on",
                f"{sum(bool(each.goal_reached) for each in results)} of {len(seeds)}",
                sum(each.model.classify(BITS).labels == XOR for each in results),
                number(median(each.progress.rows for each in results)),
                number(median(each.progress.epoch for each in results)),
                max(each.progress.attempt for each in results),
            )
