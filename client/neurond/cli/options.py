"""The options that train, tune and learn share, and the settings that they stand for."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from neurond.cli.shared import pairs
from neurond.errors import invalid
from neurond.settings import Settings

Target = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="The column to predict. Repeat for several numbers.")
]
Loss = Annotated[str | None, Option(metavar="NAME", help="squared_error, cross_entropy or huber.")]
Optimizer = Annotated[str | None, Option(metavar="NAME", help="adamw or sgd.")]
Rate = Annotated[
    float | None, Option("--learning-rate", "--rate", help="Default: 0.001 for adamw, 0.01 for sgd.")
]
Momentum = Annotated[float | None, Option(help="SGD's momentum, or AdamW's first beta.")]
BatchSize = Annotated[int | None, Option(help="Rows per step: 1 is per row, 0 the full batch.")]
Task = Annotated[str | None, Option(metavar="NAME", help="classification or regression. Default: inferred.")]
Kinds = Annotated[
    list[str] | None,
    Option(metavar="NAME=KIND", help="Read a column as a number, boolean, category, date, time or vector."),
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out.")]
WeightColumn = Annotated[str | None, Option(metavar="COLUMN", help="Holds each row's weight.")]
ClassWeights = Annotated[list[str] | None, Option(metavar="LABEL=WEIGHT", help="Weight one class's rows.")]
Balance = Annotated[bool | None, Option(help="Make every class count the same in all.")]
Validation = Annotated[str | None, Option(metavar="FILE", help="Validate on this file's rows.")]
ValidationTargets = Annotated[str | None, Option(metavar="FILE", help="Their targets, if apart.")]
ValidationFraction = Annotated[float | None, Option(help="The share of rows to hold out.")]
GroupColumn = Annotated[str | None, Option(metavar="COLUMN", help="Hold out whole groups of rows.")]
TimeColumn = Annotated[str | None, Option(metavar="COLUMN", help="Hold out the latest rows.")]
Seed = Annotated[int | None, Option(help="Seeds every random choice.")]
Forget = Annotated[bool, Option("--forget", help="Inherit no settings from the live version.")]
Hidden = Annotated[str | None, Option(metavar="SIZES", help="Automatic: hidden layers, such as 256,128.")]
Detach = Annotated[bool, Option("--detach", help="Print the job's id and leave it running on the server.")]
TimeLimit = Annotated[str | None, Option(metavar="TIME", help="Stop in this time, such as 90s, 10m or 1h.")]


def settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's values that are named as settings are."""
    return {name: value for name, value in given.items() if name in Settings.__annotations__}


def training_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return settings(given) | {
        "columns": pairs("--column", given["column"], str.lower)
        | dict.fromkeys(given["ignore"] or (), "ignored"),
        "class_weights": pairs("--class-weight", given["class_weight"], float),
        "time_limit": _seconds(given["time_limit"]) if given["time_limit"] else None,
        "hidden": _sizes(given["hidden"]) if given["hidden"] else None,
        "validation_inputs": given["validation"],
        "validation_targets": given["validation_targets"],
        "forget": given["forget"],
    }


def _seconds(text: str) -> float:
    try:
        return float(text[:-1] if text[-1] in "smh" else text) * {"m": 60, "h": 3600}.get(text[-1], 1)
    except ValueError:
        raise invalid("--time-limit", f"write a time such as 90s, 10m or 1h, not {text!r}") from None


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise invalid("--hidden", f"write sizes such as 256,128, not {text!r}") from None
