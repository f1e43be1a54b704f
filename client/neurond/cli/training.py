"""Commands that train, and that follow jobs."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import typer
from typer import Argument, Option

from neurond.cli import reports
from neurond.cli.following import follow
from neurond.cli.output import counted, say, show, show_json, table
from neurond.cli.shared import File, Json, Name, Server, Targets, connect, pairs, rows_in
from neurond.errors import JobError, invalid
from neurond.results import TrainResult
from neurond.settings import Settings

app = typer.Typer()

_INTERRUPTED = 130

JobId = Annotated[str, Argument(metavar="JOB", help="The job's id, as `neurond jobs` lists it.")]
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


@app.command()
def train(
    context: typer.Context,
    name: Name,
    file: File,
    target: Target = None,
    targets: Targets = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="classification or regression. Default: inferred.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=KIND", help="Read a column as a number, boolean, category, date, time or vector."
        ),
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out.")] = None,
    weight_column: Annotated[str | None, Option(metavar="COLUMN", help="Holds each row's weight.")] = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="LABEL=WEIGHT", help="Weight one class's rows.")
    ] = None,
    balance_classes: Annotated[bool | None, Option(help="Make every class count the same in all.")] = None,
    validation: Annotated[str | None, Option(metavar="FILE", help="Validate on this file's rows.")] = None,
    validation_targets: Annotated[str | None, Option(metavar="FILE", help="Their targets, if apart.")] = None,
    validation_fraction: Annotated[float | None, Option(help="The share of rows to hold out.")] = None,
    group_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out whole groups of rows.")
    ] = None,
    time_column: Annotated[str | None, Option(metavar="COLUMN", help="Hold out the latest rows.")] = None,
    seed: Annotated[int | None, Option(help="Seeds every random choice.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a plain network from new weights.")] = False,
    warm_start: Annotated[
        bool, Option("--warm-start", help="Train an automatic network on from live.")
    ] = False,
    forget: Annotated[bool, Option("--forget", help="Inherit no settings from the live version.")] = False,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="Stop in this time, such as 90s, 10m or 1h.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Stop after this many epochs.")] = None,
    max_rows: Annotated[int | None, Option(help="Stop after this many rows.")] = None,
    target_error: Annotated[float | None, Option(help="Stop when an epoch's mean error is this low.")] = None,
    streak: Annotated[
        int | None, Option(help="Stop when the rolling accuracy has been 100% for this many rows.")
    ] = None,
    window: Annotated[int | None, Option(help="Rows in the rolling accuracy. Default: 100.")] = None,
    patience: Annotated[
        int | None, Option(help="Stop after this many epochs with no better validation loss.")
    ] = None,
    restarts: Annotated[int | None, Option(help="New attempts at a goal. Default: 10.")] = None,
    loss: Loss = None,
    huber_delta: Annotated[float | None, Option(help="Where Huber's loss turns linear.")] = None,
    optimizer: Optimizer = None,
    learning_rate: Rate = None,
    momentum: Momentum = None,
    beta2: Annotated[float | None, Option(help="AdamW's second beta.")] = None,
    schedule: Annotated[
        str | None, Option(metavar="NAME", help="constant, cosine, linear or exponential.")
    ] = None,
    warmup: Annotated[float | None, Option(help="The share of the run over which the rate rises.")] = None,
    batch_size: BatchSize = None,
    order: Annotated[str | None, Option(metavar="NAME", help="shuffle, sequential or random.")] = None,
    bfloat16: Annotated[bool | None, Option(help="Train quicker, with rounded products.")] = None,
    weight_decay: Annotated[float | None, Option(help="Decoupled weight decay.")] = None,
    l1: Annotated[float | None, Option(help="L1 penalty on the weights.")] = None,
    l2: Annotated[float | None, Option(help="L2 penalty on the weights.")] = None,
    clip_norm: Annotated[float | None, Option(help="The greatest length of a step's gradient.")] = None,
    dropout: Annotated[float | None, Option(help="The share of hidden outputs to drop.")] = None,
    averaging: Annotated[
        float | None, Option(help="Keep the weights' average over this many epochs.")
    ] = None,
    members: Annotated[int | None, Option(help="Automatic: how many networks to blend.")] = None,
    hidden: Annotated[
        str | None, Option(metavar="SIZES", help="Automatic: hidden layers, such as 256,128.")
    ] = None,
    embeddings: Annotated[
        bool | None, Option(help="Automatic: whether numbers get learned embeddings.")
    ] = None,
    sparsity: Annotated[float | None, Option(help="Automatic: how hard to shut out columns.")] = None,
    report_epochs: Annotated[int | None, Option(help="Report every this many epochs.")] = None,
    report_rows: Annotated[int | None, Option(help="Report every this many rows.")] = None,
    detach: Annotated[
        bool, Option("--detach", help="Print the job's id and leave it running on the server.")
    ] = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Train a network on a file. A new NAME creates an automatic network.

    Options that are left out are inherited from the live version's training. Ctrl-C cancels the job
    and keeps its best weights as a version that is not made live.
    """
    options: dict[str, Any] = _settings(context) | {
        "columns": pairs("--column", column, str.lower) | dict.fromkeys(ignore or (), "ignored"),
        "class_weights": pairs("--class-weight", class_weight, float),
        "time_limit": _seconds(time_limit) if time_limit else None,
        "hidden": _sizes(hidden) if hidden else None,
    }
    tables = {"validation_inputs": validation, "validation_targets": validation_targets}
    options |= tables | {"fresh": fresh, "warm_start": warm_start, "forget": forget}
    if detach and not (server or os.environ.get("NEUROND_SERVER")):
        raise invalid(
            "--detach", "a local job ends with its command. Run `neurond serve`, and name it with --server"
        )
    with connect(server, writing=True) as client:
        job = client.start_training(name, rows_in(file), targets, **options)
        if detach:
            show_json({"job_id": job.id}) if as_json else show(job.id)
            say(f"Follow it with: {_command('watch', job.id, server=server)}")
            return
        try:
            follow(job, every_report=bool(report_epochs or report_rows))
        except KeyboardInterrupt:
            say("Cancelling, and keeping the best weights so far. Ctrl-C again leaves at once.")
            job.cancel()
            try:
                _conclude(job.result(), as_json)
            except JobError as error:
                say(f"{str(error).capitalize()}.")
            raise typer.Exit(_INTERRUPTED) from None
        result = job.result()
    _conclude(result, as_json)
    verb = "classify" if result.details.task == "classification" else "predict"
    reference = name if result.live else f"{name}@{result.version}"
    say(f"Next: {_command(verb, reference, 'FILE' if file == '-' else file, server=server)}")


@app.command()
def learn(
    context: typer.Context,
    name: Name,
    file: Annotated[
        str, Argument(metavar="FILE", help="A table; or - for JSON Lines on stdin, learned as they come.")
    ],
    target: Target = None,
    label: Annotated[
        list[str] | None, Option("--class", help="Each text label, for a network that is new to them.")
    ] = None,
    loss: Loss = None,
    optimizer: Optimizer = None,
    learning_rate: Rate = None,
    momentum: Momentum = None,
    batch_size: BatchSize = None,
    publish_every: Annotated[
        int | None, Option(min=1, help="With stdin, also publish every this many rows.")
    ] = None,
    server: Server = None,
) -> None:
    """Teach a plain network online. Prints each row's outputs from before its update."""
    with (
        connect(server, writing=True) as client,
        client.learn(name, classes=label or (), **_settings(context)) as stream,
    ):
        for rows in _json_lines() if file == "-" else [file]:
            learned = stream.send(rows)
            for outputs in learned.outputs.tolist():
                show_json({"outputs": outputs})
            sys.stdout.flush()
            if publish_every and learned.rows % publish_every == 0:
                stream.publish()
    if stream.publication:
        say(f"Learned {counted(learned.rows, 'row')}; rolling accuracy {learned.rolling_accuracy:.0%}.")
        say(reports.publication(stream.publication))


@app.command()
def jobs(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="List only this network's.")] = None,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """List training jobs, the newest first."""
    with connect(server) as client:
        found = client.list_jobs(name)
    if as_json:
        return show_json({"jobs": found})
    rows = [(job.id, job.network, job.state, job.create_time, reports.outcome(job)) for job in found]
    return show(*table(("job", "network", "state", "started", "outcome"), rows))


@app.command()
def watch(job_id: JobId, as_json: Json = False, server: Server = None) -> None:
    """Follow a job to its end. Ctrl-C leaves it running."""
    with connect(server) as client:
        job = client.watch(job_id)
        follow(job)
        _conclude(job.result(), as_json)


@app.command()
def cancel(job_id: JobId, as_json: Json = False, server: Server = None) -> None:
    """Stop a job. Its best weights are kept as a version that is not made live."""
    with connect(server, writing=True) as client:
        job = client.watch(job_id)
        if job.cancel().state == "running":
            list(job)
        status = job.status()
    if as_json:
        return show_json(status)
    return show(
        f"Job {job_id}: {status.state}.",
        *([reports.publication(status.publication)] if status.publication else []),
    )


def _settings(context: typer.Context) -> dict[str, Any]:
    return {name: value for name, value in context.params.items() if name in Settings.__annotations__}


def _conclude(result: TrainResult, as_json: bool) -> None:
    if as_json:
        fields = asdict(result) | {
            key: reports.scores_object(getattr(result, key)) for key in ("scores", "baseline")
        }
        details = fields.pop("details")
        show_json(
            fields | {key: details[key] for key in ("task", "classes", "members", "parameters", "columns")}
        )
    else:
        show(*reports.training(result, result.details.members), reports.publication(result))
    sys.stdout.flush()


def _command(*words: str, server: str | None) -> str:
    return shlex.join(["neurond", *words, *(["--server", server] if server else [])])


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


def _json_lines() -> Iterator[list[Any]]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                yield [json.loads(line)]
        except ValueError:
            raise invalid("stdin", f"line {number} is not JSON; send one object a line") from None
