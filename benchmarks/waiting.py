"""How long a person waits: for help, for an answer, for first progress, and for the one compilation."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import Options, against, heading, interleave, row, timed
from benchmarks.processes import NEUROND, neurond_server
from neurond import Client

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
Meter = Callable[[], float]


def neurond(*arguments: str | Path, **env: str) -> str:
    """Run a command, and return what it said on stderr."""
    done = subprocess.run([*NEUROND, *arguments], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def train_locally(scratch: Path, **env: str) -> str:
    home = tempfile.mkdtemp(dir=scratch)
    return neurond("train", "penguins", PENGUINS, "--target", "species", NEUROND_HOME=home, **env)


@contextmanager
def help_text(_: Path) -> Iterator[Meter]:
    yield partial(timed, partial(neurond, "--help"))


@contextmanager
def remote_predict(scratch: Path) -> Iterator[Meter]:
    one_row = scratch / "one.csv"
    one_row.write_text("\n".join(PENGUINS.read_text().splitlines()[:2]))
    with neurond_server(scratch) as address, Client(address) as client:
        client.train("penguins", PENGUINS, target="species")
        yield partial(timed, partial(neurond, "predict", "penguins", one_row, "--server", address))


@contextmanager
def first_progress(scratch: Path) -> Iterator[Meter]:
    def measure() -> float:
        started, heard = time.perf_counter(), []
        client.train(
            "penguins", PENGUINS, target="species", on_progress=lambda _: heard.append(time.perf_counter())
        )
        return heard[0] - started

    with neurond_server(scratch) as address, Client(address) as client:
        measure()  # warms the server
        yield measure


@contextmanager
def local_example(scratch: Path) -> Iterator[Meter]:
    train_locally(scratch)  # compiles, if nothing has yet
    yield partial(timed, partial(train_locally, scratch))


@contextmanager
def compiling(scratch: Path) -> Iterator[Meter]:
    def train_with_no_cache() -> None:
        said = train_locally(scratch, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=scratch))
        assert "compiling" in said.lower(), "it did not say that it was compiling"

    yield partial(timed, train_with_no_cache)


CASES: dict[str, tuple[str, Callable[[Path], AbstractContextManager[Meter]], float]] = {
    "help": ("`neurond --help`", help_text, 0.2),
    "predict": ("A remote one-row `predict` command", remote_predict, 0.5),
    "progress": ("First progress from a warm server", first_progress, 0.2),
    "penguins": ("The penguins example in local mode", local_example, 3),
    "compile": ("The same, with the one-time compilation", compiling, 15),
}


def run(options: Options) -> None:
    names = options.chosen(CASES)
    heading("Wait", "Seconds", "Target")
    for name in names:
        title, prepare, most = CASES[name]
        with prepare(options.scratch) as measure:
            seconds = interleave({name: measure}, 1 if name == "compile" else min(options.rounds, 3))[name]
        row(title, seconds, against(seconds.median, most=most)[1])
