"""Commands that predict, classify and evaluate."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.output import say, show, show_json
from neurond.cli.reading import (
    File,
    FileOrLog,
    Logged,
    Targets,
    files_in,
    files_unless_logged,
    with_read_options,
)
from neurond.cli.reasons import Explain, Reasons, with_reasons
from neurond.cli.shared import Json, Quantiles, Reference, Server, connect, network_names
from neurond.results import Classifications, Explanation, Predictions
from neurond.results.rows import columns_without_reasons, csv_lines, json_lines
from neurond.results.text import counted, table

app = typer.Typer()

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
        _write(parts, as_json)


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
    with connect(server) as client:
        rules: Any = {"min_score": min_score, "positive": positive, "threshold": threshold, "top_k": top}
        rules |= {"reasons": reasons, "explain": explain}
        _write(client.classify_stream(name, files_in(file, reading), keep=keep or (), **rules), as_json)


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
    say(*scores.remarks)
    show_json(summaries.scores_object(scores)) if as_json else show(*summaries.evaluation(scores))


@app.command()
@with_read_options
def compare(
    first: Annotated[str, Argument(metavar="NAME@A", help="A version.", autocompletion=network_names)],
    second: Annotated[
        str, Argument(metavar="NAME@B", help="The version to compare with it.", autocompletion=network_names)
    ],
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


def _write(parts: Iterable[Predictions | Classifications], as_json: bool) -> None:
    unusual = {name: Counter[str]() for name in _UNUSUAL}
    empty_rows = 0
    on_screen: list[Sequence[Any]] = []
    explained: list[list[Explanation]] = []
    for index, part in enumerate(parts):
        for name, counts in unusual.items():
            counts.update(getattr(part, name))
        empty_rows += part.empty_rows
        say(*part.remarks)
        if as_json:
            sys.stdout.write(json_lines(part))
        elif sys.stdout.isatty():
            header, columns = zip(*columns_without_reasons(part).items(), strict=True)
            on_screen += zip(*columns, strict=True)
            explained += part.explanations
            if len(on_screen) > _TERMINAL_ROWS:
                break
        else:
            sys.stdout.write(csv_lines(part, header=index == 0))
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
