"""The command that compares live traffic with training."""

import re
from collections.abc import Iterator
from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli.outcomes import accuracy_lines
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import Json, Server, connect, network_names
from neurond.errors import invalid
from neurond.results import Drift, Monitoring, NetworkTraffic
from neurond.results.text import cell, counted, table, with_whole_column

app = typer.Typer()

_DRIFTED = 3  # the exit status
_HOURS = {"h": 1, "d": 24}
_SHOWN_PERIODS = 6


@app.command()
def monitor(
    name: Annotated[
        str | None,
        Argument(
            metavar="NAME", help="A version. With none, list every network.", autocompletion=network_names
        ),
    ] = None,
    window: Annotated[
        str | None,
        Option(
            metavar="SPAN", help="How far to look back, such as 6h or 7d. Default: its latest day of rows."
        ),
    ] = None,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Compare live traffic with training. The status is 3 if a column has drifted."""
    if window is not None and name is None:
        raise invalid("window", "is for one network; give its name")
    hours = None if window is None else _hours_in(window)
    with connect(server) as client:
        if name is None:
            networks = client.list_traffic()
            show_json(networks) if as_json else show(*_overview(networks))
            raise typer.Exit(
                _DRIFTED if any(each.verdict and each.verdict.drifted for each in networks) else 0
            )
        found = client.monitor(name, window_hours=hours)
    if as_json:
        show_json(found)
    else:
        show(*_drift(found), *_traffic(found), *accuracy_lines(found.accuracy))
        say(*found.remarks)
    raise typer.Exit(_DRIFTED if found.drifted else 0)


def _hours_in(span: str) -> float:
    parts = re.fullmatch(r"([1-9]\d{0,5}) ?([hd])", span.lower())
    if not parts:
        raise invalid("window", f"write a number of hours or days, such as 6h or 7d, not {span!r}")
    return int(parts[1]) * _HOURS[parts[2]]


def _drift(found: Monitoring) -> Iterator[str]:
    version = f"{found.network}@{found.version}"
    if not found.rows:
        yield f"{version} has answered no rows{' in this window' if found.traffic else ' yet'}."
        return

    def change(each: Drift) -> str:
        recent = each.start_time != found.start_time
        return each.change + f" (in the {counted(each.rows, 'row')} since {cell(each.start_time)})" * recent

    verdict = (
        f"{len(found.drifted)} of {counted(len(found.columns), 'column')}" if found.drifted else "No column"
    )
    yield f"{version} has answered {counted(found.rows, 'row')} since {cell(found.start_time)}."
    yield f"{verdict} {'have' if len(found.drifted) > 1 else 'has'} drifted."
    if notable := [each for each in found.columns if each.change]:
        rows = [
            (each.name or "(inputs)", f"{each.importance:.0%}" if each.importance else None)
            for each in notable
        ]
        yield ""
        yield from with_whole_column(
            table(("column", "importance"), rows), "change", list(map(change, notable))
        )
    if found.answers.change:
        yield ""
        yield f"The answers{' have drifted' if found.answers.drifted else ''}: {change(found.answers)}."


def _traffic(found: Monitoring) -> Iterator[str]:
    if len(found.traffic) > (1 if found.rows else 0):
        latest = found.traffic[-_SHOWN_PERIODS:]
        yield ""
        yield from table(
            ("from", "hours", "rows"), [(each.start_time, each.hours, each.rows) for each in latest]
        )


def _overview(networks: list[NetworkTraffic]) -> list[str]:
    def state(each: NetworkTraffic) -> str | None:
        if not each.verdict:
            return None
        drifted = [name or "(inputs)" for name in each.verdict.drifted]
        if each.verdict.answers_drifted:
            drifted.append("the answers")
        return ", ".join(drifted) or (
            "nothing, in too few rows to judge" if each.verdict.few_rows else "nothing"
        )

    rows = [(each.network, each.version or None, each.rows, state(each)) for each in networks]
    return table(("network", "live", "rows in 24 hours", "drifted"), rows)
