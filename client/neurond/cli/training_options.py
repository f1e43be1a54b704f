"""The options of train, tune and learn, each declared once.

To add one, add an entry to `_OPTIONS`. If it is named like a key of `TrainOptions`, its value goes to the
client as it is. Otherwise `train_options` converts it.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from neurond.cli.publishing import ALIAS_HELP, NOTE_HELP, PROMOTE_HELP
from neurond.cli.reading import TARGETS_HELP
from neurond.cli.shared import pairs, set_parameters
from neurond.errors import invalid
from neurond.settings import TrainOptions

_TRAIN, _TUNE = ("train",), ("tune",)
_TRAIN_TUNE, _TRAIN_LEARN = ("train", "tune"), ("train", "learn")
_ALL = ("train", "tune", "learn")


@dataclass(frozen=True)
class _Option:
    name: str
    kind: Any
    commands: tuple[str, ...]
    help: str
    metavar: str | None = None
    spellings: tuple[str, ...] = ()  # by default the name with dashes, and for a bool its --no- form too

    def parameter(self, heading: str) -> inspect.Parameter:
        option = Option(*self.spellings, help=self.help, metavar=self.metavar, rich_help_panel=heading)
        annotation = Annotated[self.kind | None, option]  # type: ignore[name-defined]
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )


def _switch(name: str, commands: tuple[str, ...], meaning: str) -> _Option:
    """An option that takes no value, and has no --no- form."""
    return _Option(name, bool, commands, meaning, spellings=("--" + name.replace("_", "-"),))


# fmt: off
_OPTIONS = {
    "Everyday options": [
        _Option("target", list[str], _ALL,
                "The column to predict. Repeat it for several numbers, or several yes/no columns.", "COLUMN"),
        _Option("ignore", list[str], _TRAIN_TUNE, "Leave a column out. May be repeated.", "COLUMN"),
        _Option("column", list[str], _TRAIN_TUNE,
                "Set a column's kind, such as number, category, text or date.", "NAME=KIND"),
        _Option("task", str, _TRAIN_TUNE,
                "classification, regression or multilabel. Default: inferred from the target.", "NAME"),
        _Option("time_limit", str, _TRAIN_TUNE, "Finish within this time, such as 90s, 10m or 1h.", "TIME"),
        _Option("trials", int, _TUNE, "Stop after trying this many sets of settings."),
        _Option("seed", int, _TRAIN_TUNE, "The seed for every random choice."),
        _switch("logged", _TRAIN_TUNE, "Train on the logged rows that have outcomes, after any FILE."),
        _switch("detach", _TRAIN_TUNE, "Print the job's id and leave it running on the server."),
    ],
    "Targets and row weights": [
        _Option("targets", str, _TRAIN_TUNE, TARGETS_HELP, "FILE"),
        _Option("weight_column", str, _TRAIN_TUNE, "The column that holds each row's weight.", "COLUMN"),
        _Option("class_weight", list[str], _TRAIN_TUNE, "Weight the rows of one class.", "LABEL=WEIGHT"),
        _Option("balance_classes", bool, _TRAIN_TUNE, "Give every class the same total weight."),
    ],
    "Constraints": [
        _Option("increasing", list[str], _TRAIN_TUNE,
                "The answer never falls as this column rises. May be repeated.", "COLUMN"),
        _Option("decreasing", list[str], _TRAIN_TUNE,
                "The answer never rises as this column rises. May be repeated.", "COLUMN"),
    ],
    "Rows held out for validation": [
        _Option("group_column", str, _TRAIN_TUNE,
                "Hold out whole groups of rows, such as customers.", "COLUMN"),
        _Option("time_column", str, _TRAIN_TUNE, "Score on the latest rows, by this column.", "COLUMN"),
        _Option("backtest", bool, _TRAIN_TUNE, "Whether rows in date order are scored on the latest."),
        _Option("validation_fraction", float, _TRAIN_TUNE, "The share of rows to hold out."),
        _Option("validation", str, _TRAIN_TUNE, "Validate on this file's rows.", "FILE"),
        _Option("validation_targets", str, _TRAIN_TUNE,
                "A second file that holds the targets for --validation.", "FILE"),
    ],
    "Retraining and going live": [
        _Option("alias", str, _TRAIN_TUNE, ALIAS_HELP, "NAME"),
        _Option("promote", bool, _TRAIN_TUNE, PROMOTE_HELP),
        _Option("note", str, _TRAIN_TUNE, NOTE_HELP, "TEXT"),
        _switch("forget", _TRAIN_TUNE, "Inherit no settings from the live version."),
        _switch("warm_start", _TRAIN, "Start an automatic network from its live weights."),
        _switch("fresh", _TRAIN, "Start a plain network from new weights."),
    ],
    "The shape of an automatic network": [
        _Option("members", int, _TRAIN, "How many MLPs to train and average."),
        _Option("hidden", str, _TRAIN_TUNE, "The sizes of the hidden layers, such as 256,128.", "SIZES"),
        _Option("embeddings", bool, _TRAIN, "Whether numeric columns get learned embeddings."),
        _Option("statistics", bool, _TRAIN, "Whether codes and pairs of them may get target statistics."),
        _Option("sparsity", float, _TRAIN, "The strength of the penalty that drops unhelpful columns."),
        _Option("text_width", int, _TRAIN, "How many numbers a column of text is embedded as."),
        _Option("text_dropout", float, _TRAIN, "The least share of a text's terms that a step leaves out."),
    ],
    "When to stop": [
        _Option("epochs", int, _TRAIN, "Stop after this many passes over the rows."),
        _Option("max_rows", int, _TRAIN, "Stop after training on this many rows."),
        _Option("patience", int, _TRAIN, "Stop after this many epochs with no better validation loss."),
        _Option("target_error", float, _TRAIN, "Stop when an epoch's mean error is this low."),
        _Option("streak", int, _TRAIN, "Stop when the rolling accuracy has been 100% for this many rows."),
        _Option("window", int, _TRAIN, "How many rows the rolling accuracy covers. Default: 100."),
        _Option("restarts", int, _TRAIN,
                "How often to start again if --target-error or --streak is not reached. Default: 10."),
    ],
    "Loss and optimiser": [
        _Option("loss", str, _TRAIN_LEARN,
                "squared_error, cross_entropy or huber; for amounts also poisson, tweedie or log.", "NAME"),
        _Option("huber_delta", float, _TRAIN, "The error above which Huber's loss is linear."),
        _Option("optimizer", str, _TRAIN_LEARN, "adamw or sgd.", "NAME"),
        _Option("learning_rate", float, _TRAIN_LEARN, "Default: 0.001 for adamw, 0.01 for sgd.",
                spellings=("--learning-rate", "--rate")),
        _Option("momentum", float, _TRAIN_LEARN, "SGD's momentum, or AdamW's first beta."),
        _Option("beta2", float, _TRAIN, "AdamW's second beta."),
        _Option("schedule", str, _TRAIN,
                "How the learning rate falls: constant, cosine, linear or exponential.", "NAME"),
        _Option("warmup", float, _TRAIN, "The share of the run over which the learning rate first rises."),
        _Option("batch_size", int, _TRAIN_LEARN, "Rows in each step. 0 means all of them."),
        _Option("order", str, _TRAIN, "The order of the rows: shuffle, sequential or random.", "NAME"),
        _Option("bfloat16", bool, _TRAIN, "Multiply in lower precision, which is faster on some CPUs."),
    ],
    "Regularisation": [
        _Option("weight_decay", float, _TRAIN, "Decoupled weight decay."),
        _Option("l1", float, _TRAIN, "The L1 penalty on the weights."),
        _Option("l2", float, _TRAIN, "The L2 penalty on the weights."),
        _Option("dropout", float, _TRAIN, "The share of hidden outputs to drop."),
        _Option("clip_norm", float, _TRAIN, "Clip each step's gradient to this norm."),
        _Option("averaging", float, _TRAIN, "Keep a moving average of the weights over this many epochs."),
    ],
    "Progress": [
        _Option("report_epochs", int, _TRAIN, "Print progress every this many epochs."),
        _Option("report_rows", int, _TRAIN, "Print progress every this many rows."),
    ],
}
# fmt: on


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that list its name. It receives them in its `**given`, None if left out.

    They come after its arguments, and before its own keyword-only options.
    """
    own = inspect.signature(command).parameters.values()
    parameters = [
        *(each for each in own if each.kind is each.POSITIONAL_OR_KEYWORD),
        *(
            option.parameter(heading)
            for heading, options in _OPTIONS.items()
            for option in options
            if command.__name__ in option.commands
        ),
        *(each for each in own if each.kind is each.KEYWORD_ONLY),
    ]
    return set_parameters(command, parameters)


def client_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the client takes under the same name."""
    return {name: value for name, value in given.items() if name in TrainOptions.__annotations__}


def train_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of train or tune, as the client's keyword arguments."""
    return client_keywords(given) | {
        "columns": pairs("--column", given["column"], str.lower)
        | dict.fromkeys(given["ignore"] or (), "ignored"),
        "class_weights": pairs("--class-weight", given["class_weight"], float),
        "time_limit": _seconds(given["time_limit"]) if given["time_limit"] else None,
        "hidden": _sizes(given["hidden"]) if given["hidden"] else None,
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
