"""How long a person waits: for help, for an answer, for first progress, and for the one compilation."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import cycle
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


def one_row(scratch: Path) -> Path:
    (path := scratch / "one.csv").write_text("\n".join(PENGUINS.read_text().splitlines()[:2]))
    return path


@contextmanager
def command(scratch: Path, *, name: str, remote: bool) -> Iterator[Meter]:
    with Client() as client:
        client.train("penguins", PENGUINS, target="species")
    arguments = [name] if name == "ls" else [name, "penguins", one_row(scratch)]
    with neurond_server(scratch) if remote else nullcontext("") as address:
        yield partial(timed, partial(neurond, *arguments, NEUROND_SERVER=address))


@contextmanager
def serving(scratch: Path) -> Iterator[Meter]:
    def measure() -> float:
        started = time.perf_counter()
        with neurond_server(scratch):
            return time.perf_counter() - started

    yield measure


@contextmanager
def promotion(_: Path, *, loaded: int) -> Iterator[Meter]:
    with tempfile.TemporaryDirectory() as home, Client(home=home) as client:
        for index in range(loaded):
            client.create_network(f"plain-{index}", "2,1", weights=[([[1, 1]], [index])])
        for index in range(loaded):
            client.predict(f"plain-{index}", [[1, 2]])
        client.reset("plain-0")
        versions = cycle(["plain-0@1", "plain-0@2"])
        yield partial(timed, lambda: client.promote(next(versions)))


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


CASES: dict[str, tuple[str, Callable[[Path], AbstractContextManager[Meter]], float | None]] = {
    "help": ("`neurond --help`", help_text, 0.2),
    "remote-ls": ("A remote `ls`", partial(command, name="ls", remote=True), 0.5),
    "predict": ("A remote one-row `predict`", partial(command, name="predict", remote=True), 0.5),
    "ls": ("A local `ls`", partial(command, name="ls", remote=False), 0.5),
    "local-predict": ("A local one-row `predict`", partial(command, name="predict", remote=False), None),
    "serve": ("`neurond serve`, until all its processes are ready", serving, None),
    "promote": ("A promotion, with one model loaded", partial(promotion, loaded=1), None),
    "promote-600": ("The same, with 600 loaded", partial(promotion, loaded=600), None),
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
