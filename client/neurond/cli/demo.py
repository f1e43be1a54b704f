"""A textbook network to watch as it learns."""

import secrets
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli.output import say, show
from neurond.cli.progress import report_row
from neurond.cli.shared import Server, connect
from neurond.results import Progress
from neurond.results.text import counted, table

app = typer.Typer()

_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
_TRUTH = {"xor": [0, 1, 1, 0], "or": [0, 1, 1, 1], "and": [0, 0, 0, 1]}


class Gate(StrEnum):
    XOR = "xor"
    OR = "or"
    AND = "and"


@app.command()
def demo(
    gate: Annotated[Gate, Argument(help="The truth table to learn.")] = Gate.XOR,
    seed: Annotated[int | None, Option(help="Repeats a run. Default: random.")] = None,
    server: Server = None,
) -> None:
    """Watch a tiny network learn a truth table. It has two hidden neurons, and trains row by row."""
    name, seed = f"demo-{secrets.token_hex(4)}", secrets.randbelow(10_000) if seed is None else seed
    with connect(server, writing=True) as client:
        client.create_network(name, "2,2:tanh,1:tanh", init="uniform", radius=0.5, seed=seed)
        try:
            job = client.start_training(
                name,
                _INPUTS,
                _TRUTH[gate],
                optimizer="sgd",
                learning_rate=0.01,
                batch_size=1,
                order="random",
                streak=1000,
                max_rows=100_000,
                report_rows=1000,
            )
            show("iteration  a b      output    last 100 rows")
            for event in job.events():
                if isinstance(event, Progress):
                    show(report_row(event))
                elif isinstance(event, str):
                    say(event)
            result, answer = job.result(), client.classify(name, _INPUTS)
        finally:
            client.delete_network(name)
    rows = zip(_INPUTS, _TRUTH[gate], answer.probabilities[:, 1].tolist(), answer.labels, strict=True)
    show("", *table(("a", "b", gate, "output", "class"), [(*inputs, *rest) for inputs, *rest in rows]), "")
    outcome = "Settled" if result.goal_reached else "Goal not reached"
    rows_seen = counted(result.progress.rows, "row")
    show(f"{outcome} after {rows_seen} of attempt {result.progress.attempt}, with seed {seed}.")
