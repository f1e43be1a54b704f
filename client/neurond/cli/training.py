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
from neurond.cli.help import GroupedOptions
from neurond.cli.output import say, show, show_json
from neurond.cli.progress import follow
from neurond.cli.shared import (
    FileOrLog,
    Json,
    Name,
    Server,
    connect,
    exit_if_held_back,
    files_in,
    files_unless_logged,
    with_read_options,
)
from neurond.errors import JobError, invalid
from neurond.results import TrainResult
from neurond.results.decisions import decision_lines
from neurond.results.text import counted, table

if TYPE_CHECKING:
    from neurond._client.job import TrainingJob

app = typer.Typer()

_INTERRUPTED = 130

JobId = Annotated[str, Argument(metavar="JOB", help="The job's id, as `neurond jobs` lists it.")]


@app.command(cls=GroupedOptions)
@with_read_options
@options.with_training_options
def train(
    name: Name, file: FileOrLog = None, *, as_json: Json = False, server: Server = None, **given: Any
) -> None:
    """Train a network on a file, and add the result as a new version.

    A new NAME creates an automatic network, which needs only --target. Options that you leave out are
    inherited from the live version. Ctrl-C cancels the job, and keeps its best weights as a version that
    is not made live. The exit status is 3 if the new version is held back.
    """
    _run_job(neurond.Client.start_training, name, file, given, as_json, server)


@app.command(cls=GroupedOptions)
@with_read_options
@options.with_training_options
def tune(
    name: Name, file: FileOrLog = None, *, as_json: Json = False, server: Server = None, **given: Any
) -> None:
    """Like train, but search for better settings.

    The best models found are averaged into one new version. It takes up to 10 minutes by default. Settings
    that you give or that are inherited stay fixed. Ctrl-C ends the search, and keeps the best so far as a
    version that is not made live.
    """
    _run_job(partial(neurond.Client.start_tuning, trials=given["trials"]), name, file, given, as_json, server)


@app.command(cls=GroupedOptions)
@options.with_training_options
def learn(
    name: Name,
    file: Annotated[
        str, Argument(metavar="FILE", help="A table; or - for JSON Lines on stdin, learned as they come.")
    ],
    *,
    label: Annotated[
        list[str] | None, Option("--class", help="A text label, if the network has none yet. Repeat it.")
    ] = None,
    publish_every: Annotated[
        int | None, Option(min=1, help="With stdin, also add a version every this many rows.")
    ] = None,
    server: Server = None,
    **given: Any,
) -> None:
    """Train a plain network online, on rows as they arrive.

    It prints each row's outputs from before the network learned from that row.
    """
    with (
        connect(server, writing=True) as client,
        client.learn(name, classes=label or (), **options.client_keywords(given)) as stream,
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
        _print_result(result := job.result(), as_json)
    exit_if_held_back(result)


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


def _run_job(
    start: "Callable[..., TrainingJob]",
    name: str,
    file: list[str] | None,
    given: dict[str, Any],
    as_json: bool,
    server: str | None,
) -> None:
    """Start a training or tuning job, show its progress, and print its result."""
    settings, inputs = options.train_options(given), files_unless_logged(file, given["logged"], given)
    if given["validation"]:
        settings["validation_inputs"] = files_in([given["validation"]], given)
    every_report = bool(given.get("report_epochs") or given.get("report_rows"))
    if given["detach"] and not (server or os.environ.get("NEUROND_SERVER")):
        raise invalid(
            "--detach", "a local job ends with its command. Run `neurond serve`, and name it with --server"
        )
    with connect(server, writing=True) as client:
        job = start(client, name, inputs, given["targets"], **settings)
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
                _print_result(job.result(), as_json)
            except JobError as error:
                say(f"{str(error).capitalize()}.")
            raise typer.Exit(_INTERRUPTED) from None
        result = job.result()
    _print_result(result, as_json)
    exit_if_held_back(result)
    verb = "classify" if result.details.task == "classification" else "predict"
    reference = name if result.live else f"{name}@{result.version}"
    say(
        f"Next: {_command(verb, reference, *(file if file and '-' not in file else ['FILE']), server=server)}"
    )


def _print_result(result: TrainResult, as_json: bool) -> None:
    if as_json:
        fields = asdict(result) | {
            key: summaries.scores_object(getattr(result, key)) for key in ("scores", "baseline")
        }
        details = fields.pop("details")
        show_json(
            fields
            | {
                key: details[key]
                for key in (
                    "task",
                    "classes",
                    "members",
                    "parameters",
                    "columns",
                    "lineage",
                    "comparison",
                    "decision",
                )
            }
        )
    else:
        decision = result.details.decision
        show(
            *summaries.training(result, result.details.members),
            *(decision_lines(decision, scores=True) if decision else ()),
            summaries.publication(result),
        )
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
