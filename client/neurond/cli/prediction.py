"""Commands that predict, classify and evaluate."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.output import say, show, show_json
from neurond.cli.reasons import Explain, Reasons, with_reasons, with_reasons_object
from neurond.cli.shared import (
    File,
    FileOrLog,
    Json,
    Logged,
    Quantiles,
    Reference,
    Server,
    Targets,
    connect,
    files_in,
    files_unless_logged,
    network_names,
    with_read_options,
)
from neurond.protocol.labels import label_text
from neurond.protocol.spreadsheets import escape_formula
from neurond.results import Classifications, Explanation, Predictions
from neurond.results.reasons import reason_columns
from neurond.results.tabular import Columns, with_kept_columns
from neurond.results.text import counted, table

app = typer.Typer()

Answer = TypeVar("Answer", Predictions, Classifications)

Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id, into the output.")
]
Lines = Annotated[bool, Option("--json", help="Print JSON Lines.")]

_TERMINAL_ROWS = 1000
_UNUSUAL = {
    "unknown": "that the model treats as unknown",
    "out_of_range": "far outside the range of its training rows",
    "missing": "missing, which none of its training rows had",
}


@app.command()
@with_read_options
def predict(
    name: Reference,
    file: File,
    interval: Annotated[
        float | None, Option(help="Add a prediction interval with this coverage, such as 0.9.")
    ] = None,
    quantiles: Quantiles = None,
    reasons: Reasons = None,
    explain: Explain = None,
    keep: Keep = None,
    as_json: Lines = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Print each row's predicted values or probabilities, as CSV.

    For a plain network, these are the outputs of its last layer.
    """
    with connect(server) as client:
        parts = client.predict_stream(
            name,
            files_in(file, reading),
            interval=interval,
            quantiles=quantiles or (),
            reasons=reasons,
            explain=explain,
            keep=keep or (),
        )
        _write(parts, Predictions.to_dict, as_json)


@app.command()
@with_read_options
def classify(
    name: Reference,
    file: File,
    top: Annotated[int, Option(min=1, metavar="K", help="Print the K most likely classes.")] = 1,
    min_score: Annotated[
        float | None, Option(help="Give no class where the best score is below this.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="Of two classes, the one that --threshold is for.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Pick the positive class when its score is at least this.")
    ] = None,
    reasons: Reasons = None,
    explain: Explain = None,
    keep: Keep = None,
    as_json: Lines = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Print each row's label and its probability, as CSV. Both are empty where there is no class."""
    import numpy as np

    def columns(part: Classifications) -> Columns:
        found = []
        for rank, indices in enumerate([part.indices, *part.runner_up_indices()], 1):
            scores = part.probabilities[np.arange(len(indices)), indices]
            suffix = f"_{rank}" if rank > 1 else ""
            found.append(("label" + suffix, np.array([*part.classes, None], object)[indices].tolist()))
            found.append(("probability" + suffix, np.where(indices < 0, np.array(None), scores).tolist()))
        return with_kept_columns(part.kept, slice(None), [*found, *reason_columns(part.explanations)])

    with connect(server) as client:
        rules: Any = {"min_score": min_score, "positive": positive, "threshold": threshold, "top_k": top}
        rules |= {"reasons": reasons, "explain": explain}
        _write(
            client.classify_stream(name, files_in(file, reading), keep=keep or (), **rules), columns, as_json
        )


@app.command()
@with_read_options
def evaluate(
    name: Reference,
    file: FileOrLog = None,
    targets: Targets = None,
    logged: Logged = False,
    importance: Annotated[
        bool, Option("--importance", help="Also measure how much each column matters.")
    ] = False,
    as_json: Json = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Score a version on rows whose targets are known."""
    with connect(server) as client:
        scores = client.evaluate(
            name, files_unless_logged(file, logged, reading), targets, importance=importance, logged=logged
        )
    for remark in scores.remarks:
        say(remark)
    show_json(summaries.scores_object(scores)) if as_json else show(*summaries.evaluation(scores))


@app.command()
@with_read_options
def compare(
    first: Annotated[str, Argument(metavar="NAME@A", help="A version.", autocompletion=network_names)],
    second: Annotated[str, Argument(metavar="NAME@B", help="Another.", autocompletion=network_names)],
    file: FileOrLog = None,
    targets: Targets = None,
    logged: Logged = False,
    as_json: Json = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Score two versions on the same rows, and say whether they differ by more than noise."""
    with connect(server) as client:
        found = client.compare(
            first, second, files_unless_logged(file, logged, reading), targets, logged=logged
        )
    if as_json:
        scores = {
            key: summaries.scores_object(getattr(found, key)) for key in ("first_scores", "second_scores")
        }
        show_json(vars(found) | scores)
    else:
        show(*summaries.compared(found, first, second))


def _write(parts: Iterable[Answer], columns_of: Callable[[Answer], Columns], as_json: bool) -> None:
    unusual, writer = {name: Counter[str]() for name in _UNUSUAL}, csv.writer(sys.stdout, lineterminator="\n")
    empty_rows = 0
    on_screen: list[Sequence[Any]] = []
    explained: list[list[Explanation]] = []
    for index, part in enumerate(parts):
        for name, counts in unusual.items():
            counts.update(getattr(part, name))
        empty_rows += part.empty_rows
        for remark in part.remarks:
            say(remark)
        # Only CSV has reasons as columns.
        flat = replace(part, explanations=[]) if as_json or sys.stdout.isatty() else part
        header, columns = zip(*columns_of(flat).items(), strict=True)
        if as_json:
            objects: Iterable[dict[str, Any]] = (
                dict(zip(header, row, strict=True)) for row in zip(*columns, strict=True)
            )
            objects = map(with_reasons_object, objects, part.explanations) if part.explanations else objects
            sys.stdout.writelines(json.dumps(each) + "\n" for each in objects)
        elif sys.stdout.isatty():
            on_screen += zip(*columns, strict=True)
            explained += part.explanations
            if len(on_screen) > _TERMINAL_ROWS:
                break
        else:
            writer.writerows([map(escape_formula, header)] if index == 0 else [])
            writer.writerows(zip(*map(_escape_formulas, columns), strict=True))
    if sys.stdout.isatty() and not as_json:
        lines = table(header, on_screen[:_TERMINAL_ROWS])
        show(*(with_reasons(lines, explained) if explained else lines))
        if len(on_screen) > _TERMINAL_ROWS:
            say(f"These are the first {_TERMINAL_ROWS:,} rows. Redirect the output to get them all, as CSV.")
    if empty_rows:
        say(f"Passed over {counted(empty_rows, 'row')} of empty cells. A row with an id is always answered.")
    for name, counts in unusual.items():
        for column, count in counts.items():
            subject, noun = (f"Column {column!r}", "value") if column else ("The inputs", "row")
            say(f"{subject} had {counted(count, noun)} {_UNUSUAL[name]}.")


def _escape_formulas(cells: Sequence[Any]) -> Iterable[Any]:
    if cells and isinstance(cells[0], float):
        return cells
    changed = {each: escape_formula(label_text(each)) for each in set(cells) if isinstance(each, str | bool)}
    return map(changed.get, cells, cells)
