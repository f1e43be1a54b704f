"""Estimates of memory, against what real processes use."""

import gc
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import nn_core
from neurond import Client
from neurond.v1.resources_pb2 import Version
from neurond_server.common.errors import ServiceError
from neurond_server.common.limits import LIMITS
from neurond_server.models.artifact import Artifact
from neurond_server.models.loaded import LoadedVersion
from neurond_server.tables import read_table
from support.core import reviews
from support.operations import workers
from support.servers import Daemon, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peaks from /proc")


def table(rows, numbers=2, **others):
    values = np.random.default_rng(0).normal(size=(rows, numbers + 1)).round(3)
    return pd.DataFrame(values, columns=[*map("x{}".format, range(numbers)), "y"]).assign(**others)


def cycle(rows, levels, text="level"):
    return [f"{text} {row % levels}" for row in range(rows)]


def coded(rows):
    """Six columns of whole numbers, on all of which the target depends."""
    random = np.random.default_rng(0)
    codes = random.integers(300, size=(6, rows))
    y = np.take_along_axis(random.normal(size=(6, 300)), codes, axis=1).sum(axis=0)
    return table(rows, y=y, **{f"code{index}": each for index, each in enumerate(codes)})


SHAPES = {
    "numbers.parquet": (lambda: table(150_000, 20), {}),
    "classes.parquet": (lambda: table(15_000, y=cycle(15_000, 5000)), {"members": 2, "hidden": [32]}),
    "text.csv": (lambda: table(30_000, note=cycle(30_000, 30_000, "Some words. " * 100)), {}),
    "words.parquet": (lambda: table(30_000, review=reviews(30_000, words=40)[0]), {}),
    "levels.parquet": (lambda: table(120_000, a=cycle(120_000, 60_000), b=cycle(120_000, 40_000)), {}),
    "layers.parquet": (lambda: table(300), {"members": 2, "hidden": [1200, 1200]}),
    "codes.parquet": (lambda: coded(80_000), {}),
}


@contextmanager
def measuring(pid):
    """How far a process's resident memory peaks above where it began, and where it ends, in MiB."""

    def read(name):
        return int(Path(f"/proc/{pid}/status").read_text().partition(f"{name}:")[2].split()[0]) / 1024

    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before, growth = read("VmRSS"), SimpleNamespace()
    yield growth
    growth.peak, growth.end = read("VmHWM") - before, read("VmRSS") - before


def train(daemon, client, name, path, **settings):
    """Returns the estimate, once the worker is idle again."""
    job = client.start_training(name, path, target="y", max_rows=300, **settings)
    job.result()
    (ended,) = wait_for(lambda: [event for event in daemon.events("job ended") if event["job"] == job.id])
    return ended["estimated_mib"]


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A server whose one worker has loaded every library."""
    folder = tmp_path_factory.mktemp("memory")
    options = "--workers", 1, "--threads", 2, "--checkpoint-seconds", 0  # a checkpoint takes memory too
    with Daemon(folder / "store", *options) as daemon, Client(daemon.address) as client:
        for name in ("small.csv", "small.parquet"):
            train(daemon, client, "small", path := saved(table(100, kind=cycle(100, 20)), folder / name))
            client.evaluate("small", path)
        yield daemon, client


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_an_estimate_is_near_the_peak_and_the_memory_is_given_back(shape, warm, tmp_path):
    (daemon, client), (make, settings) = warm, SHAPES[shape]
    path = saved(make(), tmp_path / shape)
    with measuring(workers(daemon.home)[0].pid) as growth:
        estimate = train(daemon, client, path.stem, path, **settings)
    assert growth.peak / 1.5 < estimate < growth.peak * 1.5
    assert growth.end < growth.peak / 3


@pytest.mark.slow
def test_a_search_reserves_for_the_trials_that_it_runs(warm, tmp_path):
    (daemon, client), path = warm, saved(table(1000, 20), tmp_path / "rows.csv")
    for name in ("imports", "search"):  # the first search loads Optuna
        ended = len(daemon.events("job ended"))
        with measuring(workers(daemon.home)[0].pid) as growth:
            client.tune(name, path, target="y", trials=6, epochs=2)
            (event,) = wait_for(lambda ended=ended: daemon.events("job ended")[ended:])
    assert growth.peak / 1.5 < event["estimated_mib"] < growth.peak * 1.5


def test_evaluating_many_classes_holds_one_block(warm, tmp_path):
    daemon, client = warm
    path = saved(table(6000, y=cycle(6000, 3000)), tmp_path / "rows.parquet")
    train(daemon, client, "many", path, members=1, hidden=[4])
    with measuring(daemon.process.pid) as growth:
        assert client.evaluate("many", path, importance=True).rows == 6000
    assert growth.peak < 100, "one copy of all the answers takes 137 MiB"


def test_too_much_text_is_refused_before_it_is_all_read(monkeypatch):
    monkeypatch.setattr(LIMITS, "job_memory_mib", 20)
    blocks = ({"note": [f"{block} {row}" + "word " * 200 for row in range(1000)]} for block in range(200))
    with pytest.raises(ServiceError, match=r"needs about \d+ MiB.*job_memory_mib=20"):
        read_table(lambda: blocks)
    assert len(list(blocks)) > 190


@pytest.mark.parametrize(
    "make",
    [
        lambda: table(20_000, a=cycle(20_000, 10_000, "Shop"), b=cycle(20_000, 5000)),
        lambda: table(3000, y=cycle(3000, 1500)),
        lambda: table(300, 100),
    ],
    ids=["levels", "classes", "numbers"],
)
def test_the_cache_counts_a_model_as_loaded(make, tmp_path):
    inputs = make()
    model = nn_core.train(inputs, inputs.pop("y"), max_rows=100, members=2).model
    nn_core.save(model, path := tmp_path / "model")
    stored = SimpleNamespace(message=Version(number=1), blob="")
    tracemalloc.start()
    try:
        loaded = LoadedVersion(Artifact.load(path), stored)
        loaded.model.predict(inputs[:2])
        gc.collect()
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert loaded.size - loaded.explainer.kept_bytes == pytest.approx(used, rel=0.2)  # it explained nothing
