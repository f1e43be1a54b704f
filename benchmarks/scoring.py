"""Scoring a large file on a running server, beside the model's own arithmetic."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nn_core
from benchmarks import made_up
from benchmarks.harness import Options, against, heading, interleave, number, row, timed
from benchmarks.processes import Interfaces, interfaces
from neurond import Client

ROWS, TARGET = 1_000_000, 1.5


class Case(NamedTuple):
    make: made_up.Maker
    method: str
    training_rows: int
    settings: dict[str, object]


CASES = {
    "numbers": Case(made_up.numbers, "predict", 100_000, {}),
    "orders": Case(made_up.orders, "classify", 5_000, {}),
    "small": Case(made_up.orders, "classify", 5_000, {"members": 1, "columns": {"comment": "ignored"}}),
}


def ways(server: Interfaces, client: Client, name: str, file: Path) -> dict[str, Callable[[], object]]:
    method = CASES[name].method
    path = f"networks/{name}/{method}"
    return {
        "Client": partial(getattr(client, method), name, file),
        "CLI, CSV": partial(server.command, method, name, file),
        "CLI, JSON": partial(server.command, method, name, file, "--json"),
        "HTTP, CSV": partial(server.http, path, file, "-H", "Accept: text/csv"),
        "HTTP, JSON": partial(server.http, path, file),
    }


def arithmetic_seconds(client: Client, name: str, rows: int, scratch: Path) -> float:
    """What `Model.predict` takes, with the rows already in arrays, and nothing sent or printed."""
    client.save(name, path := scratch / f"{name}.safetensors")
    model, table = nn_core.load(path), made_up.arrays(CASES[name].make(0, rows // 10))
    return 10 * min(timed(partial(model.predict, table)) for _ in range(3))


def run(options: Options) -> None:
    rows, scratch = ROWS // (50 if options.quick else 1), options.scratch
    with interfaces(scratch) as server, Client(server.address) as client:
        heading("Table", "File", "MB", "Arithmetic, s", *ways(server, client, "numbers", scratch), "Target")
        for name in options.chosen(CASES):
            make, _, training_rows, settings = CASES[name]
            sample = made_up.write(scratch / "sample.csv", make, min(training_rows, rows))
            client.train(name, sample, target="y", epochs=options.epochs or 2, **settings)
            arithmetic = arithmetic_seconds(client, name, rows, scratch)
            for form in ("CSV", "Parquet"):
                file = scratch / f"{make.__name__}.{form.lower()}"
                file = file if file.exists() else made_up.write(file, make, rows)
                for warm_up in ways(server, client, name, sample).values() if form == "CSV" else ():
                    warm_up()
                sides = {way: partial(timed, act) for way, act in ways(server, client, name, file).items()}
                ratios = [each.median / arithmetic for each in interleave(sides, 1).values()]
                sizes = number(file.stat().st_size / 1e6), number(arithmetic)
                row(
                    name,
                    form,
                    *sizes,
                    *(f"{each:.2f}" for each in ratios),
                    against(max(ratios), most=TARGET)[1],
                )
