"""Commands that train, and that follow jobs."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import neurond
from neurond.cli import options, summaries
from neurond.cli.following import follow
from neurond.cli.output import say, show, show_json
from neurond.cli.shared import File, Json, Name, Server, Targets, connect, file_in
from neurond.errors import JobError, invalid
from neurond.results import TrainResult
from neurond.results.text import counted, table

if TYPE_CHECKING:
    from neurond._client.job import TrainingJob

app = typer.Typer()

_INTERRUPTED = 130

JobId = Annotated[str, Argument(metavar="JOB", help="The job's id, as `neurond jobs` lists it.")]


@app.command()
def train(
    context: typer.Context,
    name: Name,
    file: File,
    target: options.Target = None,
    targets: Targets = None,
    task: options.Task = None,
    column: options.Kinds = None,
    ignore: options.Ignore = None,
    weight_column: options.WeightColumn = None,
    class_weight: options.ClassWeights = None,
    balance_classes: options.Balance = None,
    validation: options.Validation = None,
    validation_targets: options.ValidationTargets = None,
    validation_fraction: options.ValidationFraction = None,
    group_column: options.GroupColumn = None,
    time_column: options.TimeColumn = None,
    seed: options.Seed = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a plain network from new weights.")] = False,
    warm_start: Annotated[
        bool, Option("--warm-start", help="Train an automatic network on from live.")
    ] = False,
    forget: options.Forget = False,
    time_limit: options.TimeLimit = None,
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
    loss: options.Loss = None,
    huber_delta: Annotated[float | None, Option(help="Where Huber's loss turns linear.")] = None,
    optimizer: options.Optimizer = None,
    learning_rate: options.Rate = None,
    momentum: options.Momentum = None,
    beta2: Annotated[float | None, Option(help="AdamW's second beta.")] = None,
    schedule: Annotated[
        str | None, Option(metavar="NAME", help="constant, cosine, linear or exponential.")
    ] = None,
    warmup: Annotated[float | None, Option(help="The share of the run over which the rate rises.")] = None,
    batch_size: options.BatchSize = None,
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
    hidden: options.Hidden = None,
    embeddings: Annotated[
        bool | None, Option(help="Automatic: whether numbers get learned embeddings.")
    ] = None,
    sparsity: Annotated[float | None, Option(help="Automatic: how hard to shut out columns.")] = None,
    report_epochs: Annotated[int | None, Option(help="Report every this many epochs.")] = None,
    report_rows: Annotated[int | None, Option(help="Report every this many rows.")] = None,
    detach: options.Detach = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Train a network on a file. A new NAME creates an automatic network.

    Options that are left out are inherited from the live version's training. Ctrl-C cancels the job
    and keeps its best weights as a version that is not made live.
    """
    start = partial(neurond.Client.start_training, fresh=fresh, warm_start=warm_start)
    _run(start, context.params, every_report=bool(report_epochs or report_rows))


@app.command()
def tune(
    context: typer.Context,
    name: Name,
    file: File,
    target: options.Target = None,
    time_limit: options.TimeLimit = None,
    trials: Annotated[int | None, Option(help="Stop after this many trials.")] = None,
    targets: Targets = None,
    task: options.Task = None,
    column: options.Kinds = None,
    ignore: options.Ignore = None,
    weight_column: options.WeightColumn = None,
    class_weight: options.ClassWeights = None,
    balance_classes: options.Balance = None,
    validation: options.Validation = None,
    validation_targets: options.ValidationTargets = None,
    validation_fraction: options.ValidationFraction = None,
    group_column: options.GroupColumn = None,
    time_column: options.TimeColumn = None,
    seed: options.Seed = None,
    forget: options.Forget = False,
    hidden: options.Hidden = None,
    detach: options.Detach = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Search for better settings than train's own, and publish the best blend of what is found.

    It takes up to 10 minutes by default. Settings that are given or inherited are not searched.
    Ctrl-C ends the search, and keeps the best
    so far as a version that is not made live.
    """
    _run(partial(neurond.Client.start_tuning, trials=trials), context.params)


@app.command()
def learn(
    context: typer.Context,
    name: Name,
    file: Annotated[
        str, Argument(metavar="FILE", help="A table; or - for JSON Lines on stdin, learned as they come.")
    ],
    target: options.Target = None,
    label: Annotated[
        list[str] | None, Option("--class", help="Each text label, for a network that is new to them.")
    ] = None,
    loss: options.Loss = None,
    optimizer: options.Optimizer = None,
    learning_rate: options.Rate = None,
    momentum: options.Momentum = None,
    batch_size: options.BatchSize = None,
    publish_every: Annotated[
        int | None, Option(min=1, help="With stdin, also publish every this many rows.")
    ] = None,
    server: Server = None,
) -> None:
    """Teach a plain network online. Prints each row's outputs from before its update."""
    with (
        connect(server, writing=True) as client,
        client.learn(name, classes=label or (), **options.settings(context.params)) as stream,
    ):
        try:
            for rows in _json_lines() if file == "-" else [file]:
                learned = stream.send(rows)
                for outputs in learned.outputs.tolist():
                    show_json({"outputs": outputs})
                sys.stdout.flush()
                if publish_every and learned.rows % publish_every == 0:
                    stream.publish()
        except BaseException as error:
            earlier = stream.publication
            if (last := stream.close()) and last is not earlier:
                say(f"What was learned so far is published: {summaries.publication(last)}")
            elif isinstance(error, KeyboardInterrupt):  # it cut off the reply that would name the version
                say(f"Any rows learned so far are published; see {_command('ls', name, server=server)}")
            raise
    if stream.publication:
        say(f"Learned {counted(learned.rows, 'row')}; rolling accuracy {learned.rolling_accuracy:.0%}.")
        say(summaries.publication(stream.publication))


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
    rows = [(job.id, job.network, job.state, job.create_time, summaries.outcome(job)) for job in found]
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
        *([summaries.publication(status.publication)] if status.publication else []),
    )


def _run(start: "Callable[..., TrainingJob]", given: dict[str, Any], *, every_report: bool = False) -> None:
    name, file, server, as_json = (given[key] for key in ("name", "file", "server", "as_json"))
    settings = options.training_settings(given)
    if given["detach"] and not (server or os.environ.get("NEUROND_SERVER")):
        raise invalid(
            "--detach", "a local job ends with its command. Run `neurond serve`, and name it with --server"
        )
    with connect(server, writing=True) as client:
        job = start(client, name, file_in(file), given["targets"], **settings)
        if given["detach"]:
            show_json({"job_id": job.id}) if as_json else show(job.id)
            say(f"Follow it with: {_command('watch', job.id, server=server)}")
            return
        try:
            follow(job, every_report=every_report)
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


def _conclude(result: TrainResult, as_json: bool) -> None:
    if as_json:
        fields = asdict(result) | {
            key: summaries.scores_object(getattr(result, key)) for key in ("scores", "baseline")
        }
        details = fields.pop("details")
        show_json(
            fields | {key: details[key] for key in ("task", "classes", "members", "parameters", "columns")}
        )
    else:
        show(*summaries.training(result, result.details.members), summaries.publication(result))
    sys.stdout.flush()


def _command(*words: str, server: str | None) -> str:
    return shlex.join(["neurond", *words, *(["--server", server] if server else [])])


def _json_lines() -> Iterator[list[Any]]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                yield [json.loads(line)]
        except ValueError:
            raise invalid("stdin", f"line {number} is not JSON; send one object a line") from None
