"""The command that chooses a threshold."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli import summaries
from neurond.cli.output import say, show, show_json
from neurond.cli.publishing import NewAlias, Note, Promote, exit_if_held_back
from neurond.cli.reading import Targets, files_in, with_read_options
from neurond.cli.shared import Json, Reference, Server, connect
from neurond.errors import PreconditionError, invalid
from neurond.results import ThresholdResult
from neurond.results.decisions import decision_lines
from neurond.results.text import table

app = typer.Typer()


@app.command()
@with_read_options
def threshold(
    name: Reference,
    file: Annotated[
        list[str] | None,
        Argument(metavar="FILE", help="Rows to choose on. Default: those held out in training."),
    ] = None,
    precision: Annotated[
        float | None, Option(metavar="P", help="Find the most positives with at least this precision.")
    ] = None,
    recall: Annotated[
        float | None, Option(metavar="R", help="Find at least this share of the positives.")
    ] = None,
    costs: Annotated[
        str | None,
        Option(metavar="FALSE_POSITIVE,FALSE_NEGATIVE", help="Make the mistakes cost least, such as 1,5."),
    ] = None,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class to find. Default: the one that means yes, or the rarer."),
    ] = None,
    logged: Annotated[bool, Option("--logged", help="Choose on the logged rows that have outcomes.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the choice, and store nothing.")] = False,
    clear: Annotated[bool, Option("--clear", help="Go back to no threshold and no goal.")] = False,
    targets: Targets = None,
    alias: NewAlias = None,
    promote: Promote = None,
    note: Note = "",
    as_json: Json = False,
    server: Server = None,
    **reading: Any,
) -> None:
    """Choose when to pick one of two classes, for a precision, a recall or costs.

    The choice is stored as a new version, and retrains inherit its goal. With no goal, this only shows the
    trade-off. The exit status is 1 if the goal is out of reach, and 3 if the new version is held back.
    """
    goal: dict[str, Any] = {"precision": precision, "recall": recall, "costs": _costs(costs)}
    stores = not dry_run and (clear or any(each is not None for each in goal.values()))
    with connect(server, writing=stores) as client:
        found = client.threshold(
            name,
            files_in(file, reading) if file else None,
            targets,
            **goal,
            positive=positive,
            logged=logged,
            clear=clear,
            dry_run=dry_run,
            alias=alias,
            promote=promote,
            note=note,
        )
    show_json(found) if as_json else show(*_lines(found))
    say(*found.remarks)
    if found.decision and found.decision.shortfall:
        raise PreconditionError(f"{found.decision.shortfall}. Nothing was stored", "GOAL_OUT_OF_REACH")
    if found.publication:
        exit_if_held_back(found.publication)


def _costs(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise invalid("--costs", f"write two numbers such as 1,5, not {text!r}") from None


def _lines(found: ThresholdResult) -> list[str]:
    lines, decision = _tradeoff(found) if found.points else [], found.decision
    if decision and decision.shortfall:
        return lines
    if decision:
        lines += decision_lines(decision)
    return [*lines, summaries.publication(found.publication) if found.publication else "Nothing was stored."]


def _tradeoff(found: ThresholdResult) -> list[str]:
    marks = {found.current: "now"}
    if decision := found.decision:
        marks[decision.threshold] = "closest" if decision.shortfall else "chosen"
    columns: dict[str, list[Any]] = {
        "threshold": [point.threshold for point in found.points],
        "precision": [point.precision for point in found.points],
        "recall": [point.recall for point in found.points],
        "share picked": [point.positive_share for point in found.points],
    }
    if decision and decision.goal.costs:
        columns["cost a row"] = [point.cost for point in found.points]
    columns[""] = [marks.get(point.threshold, "") for point in found.points]
    return [
        f"The positive class is {found.positive!r}. Version {found.version} on {found.measured_on}:",
        "",
        *table(list(columns), zip(*columns.values(), strict=True)),
        "",
    ]
