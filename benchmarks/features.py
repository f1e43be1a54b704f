"""The time that each other feature takes through each interface, on a small input and on a large one."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nn_core
from benchmarks import made_up
from benchmarks.harness import Options, heading, number, row, timed
from benchmarks.processes import Interfaces, interfaces
from neurond import Client
from nn_core.export import to_onnx

Action = Callable[[], object]


class Size(NamedTuple):
    rows: int
    networks: int  # and moves in one network's history


SIZES = {"small": Size(2_000, 5), "large": Size(200_000, 500)}


class Feature(NamedTuple):
    """What does it through each interface, if anything does."""

    name: str
    core: Action | None
    client: Action
    command: list[str | Path] | None
    http: tuple[str] | tuple[str, Path] | None


def on_rows(client: Client, rows: int, scratch: Path) -> Iterator[Feature]:
    file = made_up.write(scratch / "rows.csv", made_up.orders, rows)
    few = made_up.write(scratch / "few.csv", made_up.orders, rows // 2000)
    model = nn_core.load(scratch / "model.safetensors")
    table, few_rows = (made_up.arrays(made_up.orders(0, count)) for count in (rows, rows // 2000))
    labelled = model, table, {"y": table["y"]}
    yield Feature("upload", None, partial(client.upload, file), None, ("datasets", file))
    yield Feature(
        "evaluate",
        partial(nn_core.evaluate, *labelled),
        partial(client.evaluate, "orders", file),
        ["evaluate", "orders", file],
        ("networks/orders/evaluate", file),
    )
    yield Feature(
        "compare",
        None,
        partial(client.compare, "orders@1", "orders@2", file),
        ["compare", "orders@1", "orders@2", file],
        ("compare?first=orders@1&second=orders@2", file),
    )
    yield Feature(
        "threshold",
        partial(nn_core.choose_threshold, *labelled, recall=0.9),
        partial(client.threshold, "orders", file, recall=0.9, dry_run=True),
        ["threshold", "orders", file, "--recall", "0.9", "--dry-run"],
        ("networks/orders/threshold?recall=0.9&dry_run", file),
    )
    yield Feature(
        "reasons, for one row in 2,000",
        partial(nn_core.explain, model, few_rows),
        partial(client.classify, "orders", few, reasons=3),
        ["classify", "orders", few, "--reasons", "3"],
        ("networks/orders/classify?reasons=3", few),
    )
    yield Feature(
        "report",
        None,
        partial(client.report, "orders", file),
        ["report", "orders", file, "-o", scratch / "r.html"],
        None,
    )
    client.set_log("orders", id_column="id", days=1)
    yield Feature(
        "classify, with the log on",
        partial(model.classify, table),
        partial(client.classify, "orders", file),
        ["classify", "orders", file],
        ("networks/orders/classify", file),
    )
    yield Feature(
        "outcomes",
        None,
        partial(client.record_outcomes, "orders", file),
        ["outcomes", "orders", file],
        ("networks/orders/outcomes", file),
    )
    yield Feature(
        "monitor",
        None,
        partial(client.monitor, "orders"),
        ["monitor", "orders"],
        ("networks/orders/monitor",),
    )
    yield Feature(
        "log --export",
        None,
        partial(client.export_log, "orders", scratch / "log.csv"),
        ["log", "orders", "--export", scratch / "log.csv"],
        ("networks/orders/log",),
    )


def on_the_store(client: Client, networks: int, scratch: Path) -> Iterator[Feature]:
    file, out = scratch / "model.safetensors", scratch / "out"
    model = nn_core.load(file)
    for index in range(len(client.list_networks()), networks):
        client.create_network(f"plain-{index}", "2,1", weights=[([[1, 1]], [index])])
        client.promote(f"orders@{index % 2 + 1}", "canary")
    yield Feature(
        "save",
        partial(nn_core.save, model, out),
        partial(client.save, "orders", out),
        ["save", "orders", out],
        ("networks/orders/save",),
    )
    yield Feature(
        "load",
        partial(nn_core.load, file),
        partial(client.load, "copy", file),
        ["load", "copy", file],
        ("networks/copy/load", file),
    )
    yield Feature(
        "export",
        partial(to_onnx, model),
        partial(client.export, "orders", out),
        ["export", "orders", out],
        ("networks/orders/export",),
    )
    yield Feature("ls", None, client.list_networks, ["ls"], ("networks?page_size=1000",))
    yield Feature(
        "history",
        None,
        partial(client.history, "orders"),
        ["history", "orders"],
        ("networks/orders/history?page_size=1000",),
    )
    yield Feature(
        "monitor, of all networks", None, client.list_traffic, ["monitor"], ("traffic?page_size=1000",)
    )
    yield Feature("check", None, client.check, ["check"], ("store/check", scratch / "empty.json"))
    yield Feature("backup", None, partial(client.backup, out), ["backup", out], ("store/backup",))


def seconds_of(feature: Feature, server: Interfaces) -> list[float | None]:
    command = feature.command and partial(server.command, *feature.command)
    http = feature.http and partial(server.http, *feature.http)
    return [timed(act) if act else None for act in (feature.core, feature.client, command, http)]


def run(options: Options) -> None:
    scratch, names, found = options.scratch, options.chosen(SIZES), dict[str, list[list[float | None]]]()
    (scratch / "empty.json").write_text("{}")
    with interfaces(scratch) as server, Client(server.address) as client:
        sample = made_up.write(scratch / "sample.csv", made_up.orders, 5_000)
        for seed in (1, 2):
            client.train("orders", sample, target="y", epochs=2, seed=seed, promote=True)
        client.save("orders", scratch / "model.safetensors")
        for name in names:
            rows, networks = SIZES["small" if options.quick else name]
            for features in (on_rows(client, rows, scratch), on_the_store(client, networks, scratch)):
                for feature in features:
                    found.setdefault(feature.name, []).append(seconds_of(feature, server))
            client.delete_log("orders")
    heading(f"Seconds: {'; '.join(names)}", "Core", "Client", "CLI", "HTTP")
    for title, by_size in found.items():
        row(title, *("; ".join(map(number, filter(None, each))) for each in zip(*by_size, strict=True)))
