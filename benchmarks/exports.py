"""How closely and how quickly exported models answer in ONNX Runtime, on real tables and on wide ones."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from benchmarks.harness import CORES, Options, against, heading, note, number, row, timed
from benchmarks.problems import Problem, all_problems
from benchmarks.processes import neurond_server
from neurond import Client

TOLERANCE = 1e-5
MANY = 10_000
WIDE = {"1000-columns": 1000, "1536-vector": 1536}

TEXTUAL = ("category", "text")


class Case(NamedTuple):
    name: str
    rows: pd.DataFrame  # to answer, with categories as text


class Gaps(NamedTuple):
    scaled: float  # in probability; or relative to the value or the values' deviation, whichever is larger
    strict: float  # relative to the value alone, however near zero
    labels: int


def real_cases(client: Client, problems: list[Problem]) -> Iterator[Case]:
    for problem in problems:
        name = problem.name
        problem.train(client)
        texts = {each.name: str for each in client.get_version(name).columns if each.kind in TEXTUAL}
        yield Case(name, problem.table("test", dtype=texts))


def wide_cases(client: Client, names: list[str]) -> Iterator[Case]:
    for name in names:
        x = np.random.default_rng(0).normal(size=(1000, WIDE[name]))
        if name.endswith("vector"):
            rows = pd.DataFrame({"vector": list(x)})
        else:
            texts = np.char.add("level ", (2 * x[:, ::10]).astype(int).astype(str))
            rows = pd.DataFrame(
                {f"c{i}": x[:, i] if i % 10 else texts[:, i // 10] for i in range(x.shape[1])}
            )
        client.train(name, rows, x[:, :20].sum(axis=1) > 0, epochs=10)
        yield Case(name, rows)


def roughened(rows: pd.DataFrame, columns: list[dict]) -> pd.DataFrame:
    """The rows, then a copy with gaps everywhere, unseen levels, and known ones in other spellings."""
    random, rough = np.random.default_rng(0), rows.copy()
    for column in columns:
        name, chance = column["name"], random.random(len(rows))
        if column["kind"] in TEXTUAL:
            rough[name] = rough[name].mask(chance < 0.3, " " + rough[name].str.upper() + "\t")
            rough[name] = rough[name].mask(chance < 0.2, "never seen")
        rough[name] = rough[name].astype(object).mask(chance < 0.1, None)
    return pd.concat([rows, rough], ignore_index=True).infer_objects()


def feeds(rows: pd.DataFrame, columns: list[dict]) -> dict[str, np.ndarray]:
    def feed(cells: pd.Series, kind: str, width: int) -> np.ndarray:
        if kind in TEXTUAL:
            return cells.fillna("").to_numpy(object)
        if kind == "vector":
            return np.array([np.broadcast_to(np.array(cell, float), width) for cell in cells])
        if kind == "date":
            cells = (pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds()
        elif kind == "time":
            cells = pd.to_timedelta(cells).dt.total_seconds()
        elif kind == "boolean":
            cells = cells.astype(str).str.lower().map({"yes": 1, "true": 1, "no": 0, "false": 0})
        return cells.to_numpy(float)

    return {
        each["input"]: feed(rows[each["name"]], each["kind"], each["width"]).reshape(len(rows), -1)
        for each in columns
    }


def gaps(client: Client, name: str, rows: pd.DataFrame, answers: dict[str, np.ndarray]) -> Gaps:
    if "label" in answers:
        theirs = client.classify(name, rows)
        gap = np.abs(answers["probabilities"] - theirs.probabilities).max()
        labels = np.array(theirs.classes, object)[answers["class_index"]] != np.array(theirs.labels, object)
        return Gaps(gap, 0, int(labels.sum()))
    bounded = client.predictions(name, rows, interval=0.9)
    theirs = np.hstack([bounded.values, bounded.lower, bounded.upper])
    gap = np.abs(np.hstack([answers[part] for part in ("values", "lower", "upper")]) - theirs)
    scaled = gap / np.maximum(np.abs(theirs), bounded.values.std())
    return Gaps(scaled.max(), (gap / np.abs(theirs))[:, 0].max(), 0)


def milliseconds(session: onnxruntime.InferenceSession, given: dict[str, np.ndarray], runs: int) -> str:
    return number(1000 * min(timed(lambda: session.run(None, given)) for _ in range(runs)))


def measure(client: Client, case: Case, path: Path) -> Gaps:
    seconds = timed(lambda: client.export(case.name, path))
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(path, settings)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    rows = roughened(case.rows, columns)
    given, names = feeds(rows, columns), [each.name for each in session.get_outputs()]
    found = gaps(client, case.name, rows, dict(zip(names, session.run(None, given), strict=True)))
    one, many = ({k: v[np.arange(n) % len(case.rows)] for k, v in given.items()} for n in (1, MANY))
    row(
        case.name,
        f"{found.scaled:.1e}",
        f"{found.strict:.1e}" if found.strict else "",
        len(onnx.load(path).graph.node),
        number(path.stat().st_size / 2**20),
        f"{seconds:.2f}",
        milliseconds(session, one, 200),
        milliseconds(session, many, 3),
    )
    return found


def run(options: Options) -> None:
    tables = all_problems(options) if options.data else {}
    names = options.chosen([*tables, *WIDE])[: 2 if options.quick else None]
    heading("Table", "Gap", "Relative to the value", "Nodes", "MiB", "Export, s", "1 row, ms", "10,000, ms")
    with neurond_server(options.scratch) as address, Client(address) as client:
        real = real_cases(client, [tables[name] for name in names if name in tables])
        cases = (*real, *wide_cases(client, [name for name in names if name in WIDE]))
        found = [measure(client, case, options.scratch / "model.onnx") for case in cases]
    note(
        "Each table's test rows, then the same with gaps, unseen levels and other spellings. The gap is the"
        " largest from Predict: in probability, or for values and their bounds, relative to the larger of"
        " the value and the values' standard deviation."
    )
    heading(f"Over {len(found)} tables", "Figure", "Target")
    row("The largest gap", *against(max(each.scaled for each in found), most=TOLERANCE))
    row("Labels that differ", *against(sum(each.labels for each in found), most=0))
