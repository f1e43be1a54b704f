"""Test loss and CPU time on tables with text, codes and amounts, through the service, beside peers."""

import math
from contextlib import suppress
from statistics import geometric_mean
from typing import NamedTuple

import psutil

from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.problems import Problem, chosen_problems, loss_of
from benchmarks.processes import neurond_server
from neurond import Client, NeurondError

REFUSED = 2.0  # the ratio of a table that cannot be trained on or scored


class Peer(NamedTuple):
    name: str
    loss: float
    cpu_seconds: float


class Outcome(NamedTuple):
    ratio: float  # of the loss, to the best peer's
    cpu_seconds: float
    catboost: Peer | None
    honesty: float  # the loss that the training reported, over the test loss


def recorded_peers(problem: Problem) -> list[Peer]:
    peers = [Peer(each["peer"], each["loss"], each["cpu_seconds"]) for each in problem.recorded_peers()]
    if not peers:
        raise SystemExit(f"peers.jsonl has no line for {problem.name}")
    return peers


def cpu_seconds() -> float:
    """Of this process and all those under it, living or ended: the client, the server and its workers."""
    total, this = 0.0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def measure(client: Client, problem: Problem) -> Outcome:
    """Train on one table, and print its row."""
    name, peers, started = problem.name, recorded_peers(problem), cpu_seconds()
    best = min(peers, key=lambda peer: peer.loss)
    catboost = next((peer for peer in peers if peer.name.startswith("catboost")), None)
    try:
        said = problem.train(client).scores
        seconds = cpu_seconds() - started
        scores = client.evaluate(name, problem.path("test"))
    except NeurondError as error:
        row(name, f"refused: {error}", best.name, number(best.loss), REFUSED, "", "", "", "")
        return Outcome(REFUSED, 0.0, None, math.nan)
    loss = loss_of(scores)
    losses = number(loss), best.name, number(best.loss), f"{loss / best.loss:.3f}"
    times = f"{seconds:.1f}", f"{catboost.cpu_seconds:.1f}" if catboost else ""
    honesty = loss_of(said) / loss
    row(name, *losses, number(scores.mae) if scores.mae else "", f"{honesty:.2f}", *times)
    return Outcome(loss / best.loss, seconds, catboost, honesty)


def summarise(outcomes: list[Outcome]) -> None:
    ratios = [each.ratio for each in outcomes]
    heading(f"Over {len(outcomes)} tables", "Figure", "Target")
    row("Loss over the best peer's, geometric mean", *against(geometric_mean(ratios), most=0.92))
    row("The worst", *against(max(ratios), most=1.05))
    honesty = geometric_mean(each.honesty for each in outcomes if not math.isnan(each.honesty))
    row("Reported loss over test loss, geometric mean", *against(honesty, least=0.95, most=1.05))
    if times := [(each.cpu_seconds, each.catboost.cpu_seconds) for each in outcomes if each.catboost]:
        ours, theirs = map(sum, zip(*times, strict=True))
        label = f"CPU time over CatBoost's, on {len(times)} tables: {ours:.0f} s and {theirs:.0f} s"
        row(label, *against(ours / theirs, most=0.25))


def run(options: Options) -> None:
    problems = chosen_problems(options)
    heading("Table", "Loss", "Best peer", "Its loss", "Ratio", "MAE", "Reported", "CPU seconds", "CatBoost's")
    with neurond_server(options.scratch) as address, Client(address) as client:
        # A worker starts, and loads its kernels, once for all the tables.
        client.train("warm-up", [{"x": x, "y": x % 7 / 7} for x in range(100)], target="y")
        outcomes = [measure(client, problem) for problem in problems]
    note(
        "Loss is log loss or RMSE on the test rows, from one run each. CPU time runs from the file to a live "
        "version. The peers' figures are from peers.jsonl, so their times are only a guide."
    )
    summarise(outcomes)
