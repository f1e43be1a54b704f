"""What sensible increasing and decreasing columns cost in test loss, on two credit tables."""

from dataclasses import replace
from statistics import fmean, stdev

from benchmarks.harness import Options, against, heading, note, row
from benchmarks.problems import Problem, chosen_problems
from benchmarks.processes import neurond_server
from neurond import Client

CONSTRAINTS = {
    "credit-default": {
        "increasing": [f"PAY_{month}" for month in (0, 2, 3, 4, 5, 6)],
        "decreasing": ["LIMIT_BAL", *(f"PAY_AMT{month}" for month in range(1, 7))],
    },
    "give-me-some-credit": {
        "increasing": [
            "RevolvingUtilizationOfUnsecuredLines",
            "DebtRatio",
            "NumberOfTime30-59DaysPastDueNotWorse",
            "NumberOfTime60-89DaysPastDueNotWorse",
            "NumberOfTimes90DaysLate",
        ],
        "decreasing": ["MonthlyIncome"],
    },
}


def loss_with(client: Client, problem: Problem, seed: int, constraints: dict[str, list[str]]) -> float:
    name = f"{problem.name}-{seed}-{len(constraints)}"
    client.train(name, problem.path("train"), target=problem.target, seed=seed, **constraints)
    return client.evaluate(name, problem.path("test")).log_loss


def run(options: Options) -> None:
    problems = chosen_problems(replace(options, names=options.chosen(CONSTRAINTS)))
    seeds = range(2 if options.quick else 5)
    heading("Table", "Unconstrained", "Constrained", "Ratio by seed", "Mean ratio", "Target")
    with neurond_server(options.scratch) as address, Client(address) as client:
        for problem in problems:
            free, constrained = (
                [loss_with(client, problem, seed, constraints) for seed in seeds]
                for constraints in ({}, CONSTRAINTS[problem.name])
            )
            ratios = [ours / usual for ours, usual in zip(constrained, free, strict=True)]
            losses = (f"{fmean(each):.4f} ± {stdev(each):.4f}" for each in (free, constrained))
            spread = f"{min(ratios):.4f} to {max(ratios):.4f}"
            row(problem.name, *losses, spread, *against(fmean(ratios), most=1.01))
    note(f"Log loss on the test rows: the mean and the standard deviation over {len(seeds)} seeds.")
