"""Commands that log predictions and record their outcomes, and what other commands print about them."""

import sys
from typing import Annotated, Any

import typer
from typer import Option

from neurond.cli.guards import STDOUT, Yes, confirm
from neurond.cli.output import say, show, show_json
from neurond.cli.reading import File, files_in, with_read_options
from neurond.cli.shared import Json, Name, Server, connect
from neurond.errors import invalid
from neurond.results import LiveAccuracy, PredictionLog, RecordedOutcomes, Scores
from neurond.results.scores import metrics_of
from neurond.results.text import METRICS, counted, table

app = typer.Typer()


@app.command()
def log(
    name: Name,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="The column that holds each row's id.")
    ] = None,
    days: Annotated[float | None, Option(metavar="N", help="How long to keep entries.")] = None,
    off: Annotated[bool, Option("--off", help="Stop logging, and delete the log.")] = False,
    export: Annotated[
        str | None, Option(metavar="FILE", help="Write the rows that have outcomes as CSV; - for stdout.")
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="With --export: every prediction, with its time, version and answer.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Log a network's predictions by id, to match them with outcomes later.

    --id and --days turn the log on. With no options, describe it.
    """
    setting = id_column is not None or days is not None
    if setting + off + bool(export) > 1:
        raise invalid("name", "set the log, turn it --off or --export it, one at a time")
    if everything and not export:
        raise invalid("everything", "goes with --export")
    with connect(server, writing=setting or off) as client:
        if export:
            return client.export_log(
                name, sys.stdout.buffer if export in STDOUT else export, everything=everything
            )
        found = client.get_network(name).log
        if setting:
            found = client.set_log(name, id_column=id_column, days=days)
        elif off and found:
            if found.size_bytes:
                confirm(f"Delete the {counted(found.predictions, 'logged prediction')} of {name}?", yes)
            client.delete_log(name)
            found = None
    if as_json:
        return show_json({"log": found})
    return show(*log_lines(found) or [f"{name} does not log its predictions."])


@app.command()
@with_read_options
def outcomes(
    name: Name,
    file: File,
    new_classes: Annotated[
        bool, Option("--new-classes", help="Accept labels that the live version does not know.")
    ] = False,
    as_json: Json = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Record what really happened, from a table of ids and targets.

    It is safe to repeat. `neurond monitor` then shows real accuracy.
    """
    with connect(server, writing=True) as client:
        recorded = client.record_outcomes(name, files_in(file, reading), new_classes=new_classes)
    say(*recorded.remarks)
    show_json(recorded) if as_json else show(*_recorded_lines(recorded))


def _recorded_lines(found: RecordedOutcomes) -> list[str]:
    lines = [
        f"{counted(found.matched + found.unknown, 'outcome')}: {found.matched:,} matched a prediction, "
        f"{found.unknown:,} unknown; {found.replaced:,} replaced an earlier one, "
        f"{found.unchanged:,} unchanged."
    ]
    if found.unknown:
        examples = ", ".join(map(repr, found.unknown_ids))
        lines.append(f"Unknown ids, such as {examples}, will match if their predictions are logged later.")
    if found.skipped:
        lines.append(f"Passed over {counted(found.skipped, 'row')} with no outcome or no usable id.")
    return lines


def log_lines(found: PredictionLog | None) -> list[str]:
    if not found:
        return []
    megabytes = round(found.size_bytes / 1e6, 1)
    lines = [
        f"Predictions are logged by {found.id_column!r} for {found.days:g} day{'s' * (found.days != 1)}: "
        f"{found.predictions:,} so far" + (f", in {megabytes:,.1f} MB." if megabytes else ".")
    ]
    if found.without_id:
        lines.append(
            f"Not logged: {counted(found.without_id, 'row')} with no usable {found.id_column!r}. "
            "Send an id of over 15 digits as text."
        )
    if found.dropped:
        lines.append(f"Not logged: {counted(found.dropped, 'row')} that the store could not take in time.")
    return lines


def accuracy_lines(found: LiveAccuracy | None) -> list[str]:
    """The section of `neurond monitor` on real accuracy."""
    if not found:
        return []
    if not (scored := [each.scores for each in found.versions if each.scores]):
        return ["", *log_lines(found.log), "For real accuracy, add true values with `neurond outcomes`."]
    metrics = metrics_of(*scored)
    shares = ["precision", "recall"] if found.positive else []

    def figures(scores: Scores | None) -> list[object]:
        positive = next((c for c in scores.classes if c.label == found.positive), None) if scores else None
        return [
            scores.rows if scores else 0,
            *(getattr(scores, name, None) for name in metrics),
            *(getattr(positive, name, None) for name in shares),
        ]

    rows, prefix = [], "week of " if found.period_days > 1 else ""
    for each in found.versions:
        if each.promised:
            rows.append([each.version, "in training", None, *figures(each.promised)])
        for period in each.periods:
            when = f"{prefix}{period.start_time:%Y-%m-%d}"
            rows.append([each.version, when, period.predictions, *figures(period.scores)])
        if len(each.periods) > 1:
            rows.append([each.version, "all logged", each.predictions, *figures(each.scores)])
    header = ["version", "predicted", "logged", "outcomes", *map(METRICS.__getitem__, metrics), *shares]
    title = f"Real accuracy, with {found.positive!r} as the positive class:" if shares else "Real accuracy:"
    return ["", *log_lines(found.log), title, *table(header, rows)]
