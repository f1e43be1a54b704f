"""How often the monitor finds a change and how often it errs, and what watching costs a prediction."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import psutil
from scipy.stats import norm

import nn_core
from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.problems import Problem, all_problems
from benchmarks.processes import neurond_server
from neurond import Client
from neurond_server.app.server import SAVING_SECONDS
from neurond_server.common.times import HOUR
from neurond_server.models.cache import VersionCache
from neurond_server.models.loaded import Watched
from neurond_server.prediction.watching.findings import Findings
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.store import Store
from neurond_server.store.traffic import Summary
from nn_core.data.columns import Categories, Kind, Table, as_table, row_count, take_rows
from nn_core.evaluation.drift import DriftTest
from nn_core.kernels.bins import MISSING
from nn_core.kernels.layout import Bags
from nn_core.model.meter import Meter

LIVE_ROWS, TRAINING_ROWS, SPLITS, DRAWS = 2000, (300, 4000), 3, 10
BRIEFLY = {"members": 2, "hidden": [32], "epochs": 10}  # a column's profile does not depend on these


def drifted(model: nn_core.Model, meter: Meter, live: Table) -> tuple[list[str], bool]:
    x, _, bags = model.encoder.encode(live)
    counts = meter.count(meter.read(x, bags)[0], model.answer(x, bags=bags))
    verdict = Findings(meter, [Summary(0, HOUR, counts)], []).verdict()
    return list(verdict.drifted), verdict.answers_drifted


def changes(model: nn_core.Model, live: Table, rng: np.random.Generator) -> Iterator[tuple[str, str, object]]:
    """Each sort of change, with a column to make it in and that column's new values."""
    for feature in model.encoder.features:
        name, column, draw = feature.name, live[feature.name], rng.random(LIVE_ROWS)
        if isinstance(column, Categories):
            blanked = Categories(np.where(draw < 0.2, -1, column.codes), column.levels)
            yield "A fifth goes missing", name, blanked
            if feature.kind is Kind.CATEGORY:
                codes = np.where(draw < 0.15, len(column.levels), column.codes)
                yield "A new level in 15% of rows", name, Categories(codes, [*column.levels, "never seen"])
        elif feature.kind is Kind.NUMBER:
            yield "A fifth goes missing", name, np.where(draw < 0.2, np.nan, column)
            yield "A shift of half a deviation", name, column + rng.choice([-0.5, 0.5]) * np.nanstd(column)


def on_real_tables(problems: list[Problem], splits: int) -> None:
    outcomes, rng = defaultdict(list), np.random.default_rng(0)
    for problem in problems:
        inputs, targets = (
            pd.concat(each) for each in zip(problem.read("train"), problem.read("test"), strict=True)
        )
        table = as_table(inputs)
        for size in (size for size in TRAINING_ROWS * splits if row_count(table) >= size + LIVE_ROWS):
            known, unseen = np.split(rng.permutation(row_count(table)), [size])
            model = nn_core.train(
                take_rows(table, known), targets.to_numpy()[known], task=problem.task, **BRIEFLY
            ).model
            meter = Meter(model)
            for rows in [
                *(rng.choice(unseen, LIVE_ROWS, replace=False) for _ in range(DRAWS)),
                unseen[:100_000],
            ]:
                columns, answers = drifted(model, meter, take_rows(table, rows))
                outcomes["False alarms: any column", size].append(bool(columns))
                outcomes["False alarms: the answers", size].append(answers)
            live = take_rows(table, unseen[:LIVE_ROWS])
            for change, name, column in changes(model, live, rng):
                outcomes[change, size].append(name in drifted(model, meter, {**live, name: column})[0])
    heading("Case", "Training rows", "Reports", "Share that alarm", "Target")
    for (case, size), alarms in sorted(outcomes.items()):
        target = {"most": 0.01} if case.startswith("False") else {"least": 0.95}
        row(case, f"{size:,}", f"{len(alarms):,}", *against(float(np.mean(alarms)), **target))


def on_a_million_rows(models: int) -> None:
    """The columns are normal, so the counts of any number of steady rows can be drawn from a multinomial."""
    rng = np.random.default_rng(0)
    heading("Columns", "Training rows", "Reports on a million rows", "Share that alarm", "Target")
    for columns, size in ((3, 100), (3, 4000), (300, 100), (300, 4000)):
        alarms = []
        for _ in range(models // (1 if columns < 100 else 4) or 1):
            table = {f"c{index}": rng.normal(size=size) for index in range(columns)}
            plain = nn_core.train(table, table["c0"], model=nn_core.create(f"{columns},1"), epochs=1).model
            test = DriftTest(meter := Meter(plain))
            counts = np.zeros_like(test.training)
            for own, profile in zip(counts[:-1, :MISSING], meter.profiles, strict=False):
                shares = np.diff(norm.cdf([-np.inf, *profile.edges, np.inf]))
                own[: len(shares)] = rng.multinomial(1_000_000, shares)
            alarms.append(bool(test.changes(counts)))
        row(columns, f"{size:,}", len(alarms), *against(float(np.mean(alarms)), most=0.01))


def cpu_seconds(action: Callable[[], object], times: int, clock: Callable[[], float]) -> float:
    action()
    started = clock()
    for _ in range(times):
        action()
    return (clock() - started) / times


def cost(options: Options, problem: Problem) -> None:
    """Watching is timed alone, since it is smaller than the noise between two runs of a server."""
    table, vectors = problem.read("train")[0], np.random.default_rng(0).normal(size=(10_000, 64)).astype("f4")
    heading("Network", "Rows a call", "Server's CPU, µs", "Watching, µs", "Share", "Target")
    with neurond_server(options.scratch, "--processes", "1") as address, Client(address) as client:
        client.train("table", problem.path("train"), target=problem.target, epochs=1)
        client.create_network("plain", "64,256,256,256,4")
        client.train("plain", vectors[:500], vectors[:500, :4], epochs=1)
        server, store = psutil.Process().children()[-1], Store(options.scratch / "home")
        for name, label, rows in (
            ("table", problem.name, table),
            ("plain", "64-256-256-256-4", vectors),
        ):
            version, watcher = VersionCache(store).get(name), Watcher(store)
            for count, calls in ((10_000, 20), (100, 500), (1, 2048)):
                x, _, bags = version.model.encoder.encode(as_table(rows[:count]))
                add = partial(watch, watcher, version.watched, x, bags, version.model.answer(x, bags=bags))
                sent = rows[:1].to_dict("records") if count == 1 and name == "table" else rows[:count]
                whole = cpu_seconds(
                    partial(client.predict, name, sent), calls, lambda: sum(server.cpu_times()[:2])
                )
                own = cpu_seconds(add, 4 * calls, time.process_time)
                row(
                    label,
                    f"{count:,}",
                    number(1e6 * whole),
                    number(1e6 * own),
                    *against(own / whole, most=0.05),
                )
            saving = cpu_seconds(partial(watch_and_save, add, watcher), 20, time.process_time)
            row(label, "Saving", "", number(1e6 * saving), *against(saving / SAVING_SECONDS, most=0.05))


def watch(watcher: Watcher, version: Watched, x: np.ndarray, bags: Bags, outputs: np.ndarray) -> None:
    watcher.add(version, version.meter.read(x, bags)[0], outputs)


def watch_and_save(add: Callable[[], None], watcher: Watcher) -> None:
    add()
    watcher.save()


def run(options: Options) -> None:
    problems = all_problems(options)
    cases = {
        "tables": lambda: on_real_tables(list(problems.values()), 1 if options.quick else SPLITS),
        "million": lambda: on_a_million_rows(4 if options.quick else 200),
        "cost": lambda: cost(options, problems["adult"]),
    }
    for name in options.chosen(cases):
        cases[name]()
        note("")
