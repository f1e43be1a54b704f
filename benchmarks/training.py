"""Rows learned per second, beside JAX, PyTorch, scikit-learn and FANN."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import nn_core
from benchmarks import trainers
from benchmarks.harness import (
    CORES,
    THREAD_COUNTS,
    Figure,
    Options,
    against,
    fastest,
    heading,
    interleave,
    note,
    row,
    timed,
)
from benchmarks.processes import neurond_server, worker
from benchmarks.shapes import SHAPES, Shape
from neurond import Client
from nn_core.kernels.simd import HAS_BFLOAT16

CHECKED_EPOCHS = 2
Workers = Callable[[str, int], Executor]  # by library and thread count


class Outcome(NamedTuple):
    name: str
    rate: Figure  # neurond's
    blas: Figure | None  # GFLOP/s, measured in turn with it
    lesson: str  # what each side learned


def rate_meter(process: Executor, library: str, shape: Shape, seconds: float) -> Callable[[], float]:
    """Each call trains for about `seconds`, and returns thousands of rows a second."""

    def take(epochs: int) -> float:
        return process.submit(trainers.seconds, library, shape, epochs).result()

    take(epochs := 1)  # compiles
    while (taken := take(epochs)) < seconds / 10:  # too short a trial would mostly time its own start
        epochs *= 8
    epochs = math.ceil(epochs * seconds / taken)
    return lambda: epochs * shape.rows / take(epochs) / 1000


def compare(name: str, workers: Workers, options: Options) -> Outcome:
    """Print a shape's speeds."""
    shape, seconds = SHAPES[name], 0.05 if options.quick else 0.25
    libraries = ["neurond", *(peer for peer in shape.peers if peer != "FANN" or trainers.FANN_LIBRARY)]
    meters, threads, errors = {}, {}, {}
    for library in libraries:
        counts = (
            [CORES] if library == "neurond" else [1] if options.quick or shape.batch == 1 else THREAD_COUNTS
        )
        # A peer is free to decline bfloat16.
        shapes = {shape, shape if library == "neurond" else replace(shape, bfloat16=False)}
        choices = {f"{count}{', bf16' * each.bfloat16}": (count, each) for count in counts for each in shapes}
        variants = {
            choice: rate_meter(workers(library, count), library, each, seconds)
            for choice, (count, each) in choices.items()
        }
        threads[library] = fastest(variants)
        meters[library], (count, best) = variants[threads[library]], choices[threads[library]]
        process = workers(library, count)
        errors[library] = process.submit(trainers.error_after, library, best, CHECKED_EPOCHS).result()
    if shape.of_blas:
        meters["BLAS"] = lambda: workers("BLAS", CORES).submit(trainers.blas_gigaflops, seconds).result()
    rates = interleave(meters, options.rounds)
    ours, blas = rates.pop("neurond"), rates.pop("BLAS", None)
    peers = (
        f"{rates[peer]} ({threads[peer]})" if peer in rates else "" for peer in list(trainers.LIBRARIES)[1:]
    )
    lead = ours.median / max(rate.median for rate in rates.values())
    row(name, "-".join(map(str, shape.widths)), shape.batch, ours, *peers, *against(lead, least=shape.target))
    learned = ", ".join(f"{each} {error:.3g}" for each, error in errors.items())
    return Outcome(name, ours, blas, f"- {name}: {learned}; {verdict(errors)}")


def verdict(errors: dict[str, float]) -> str:
    """Rounding makes the same steps drift apart a little. FANN takes other steps, so it need only learn."""
    same = all(
        error < 1 if library == "FANN" else math.isclose(error, errors["neurond"], rel_tol=0.1, abs_tol=0.01)
        for library, error in errors.items()
    )
    return "they agree" if same else "**they differ**"


def compare_all(names: list[str], options: Options) -> None:
    heading("Shape", "Widths", "Batch", *trainers.LIBRARIES, "Over the best", "Target")
    with ExitStack() as stack:
        workers = cache(lambda library, threads: stack.enter_context(worker(threads)))
        outcomes = [compare(name, workers, options) for name in names]
    note(
        "Thousands of rows a second, with each peer's best thread count and precision in brackets. "
        "Compiling and preparing data are left out. JAX runs jit and scan; PyTorch has fused optimisers."
        + " FANN was skipped: its library is absent (libfann2, on Debian)."
        * (not trainers.FANN_LIBRARY)
    )
    print(f"Squared error over a constant guess's, after {CHECKED_EPOCHS} epochs from the same weights:")
    note("\n".join(each.lesson for each in outcomes))
    if beside_blas := [(each.name, each.rate, each.blas) for each in outcomes if each.blas]:
        heading("Shape", "neurond, GFLOP/s", "A large BLAS product", "Share", "Target")
        for name, rate, blas in beside_blas:
            ours = Figure([each * SHAPES[name].flops / 1e6 for each in rate.samples])
            row(name, ours, blas, *against(ours.median / blas.median, least=SHAPES[name].of_blas))
        print()


def compare_rpc(options: Options) -> None:
    """A job of a few seconds, from the call to its result. The rows are uploaded beforehand."""
    shape, epochs = SHAPES["table"], 5 if options.quick else 100
    (x, y), model = shape.data(), nn_core.create(shape.layers)
    nn_core.train(x, y, model=model, max_rows=1)
    settings = shape.settings | {"epochs": epochs}
    with neurond_server(options.scratch) as address, Client(address) as client:
        client.create_network("table", shape.layers)
        rows = client.upload(x), client.upload(y)
        client.train("table", *rows, **shape.settings, epochs=1)  # warms the worker
        sides = {
            "core": lambda: timed(lambda: nn_core.train(x, y, model=model, **settings)),
            "rpc": lambda: timed(lambda: client.train("table", *rows, fresh=True, **settings)),
        }
        core, rpc = interleave(sides, min(options.rounds, 3)).values()
    heading("Job", "nn_core.train, s", "Train RPC, s", "Share of the speed", "Target")
    row(f"table, {epochs} epochs", core, rpc, *against(core.median / rpc.median, least=0.9))


def run(options: Options) -> None:
    names = options.chosen([*SHAPES, "rpc"])
    runnable = [name for name, shape in SHAPES.items() if HAS_BFLOAT16 or not shape.bfloat16]
    if skipped := [name for name in names if name in SHAPES and name not in runnable]:
        note(f"Skipped, since this CPU has no bfloat16: {', '.join(skipped)}.")
    if shapes := [name for name in names if name in runnable]:
        compare_all(shapes, options)
    if "rpc" in names:
        compare_rpc(options)
