"""Commands that train, and that follow jobs."""

import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

import neurond
from neurond.cli import summaries
from neurond.cli.help import GroupedOptions
from neurond.cli.output import say, show, show_json
from neurond.cli.progress import follow
from neurond.cli.publishing import exit_if_held_back
from neurond.cli.reading import FileOrLog, files_in, files_unless_logged, with_read_options
from neurond.cli.shared import Json, Name, Server, command_line, connect
from neurond.cli.training_options import train_options, with_training_options
from neurond.errors import JobError, invalid
from neurond.results import TrainResult
from neurond.results.decisions import decision_lines
from neurond.results.text import table

if TYPE_CHECKING:
    from neurond._client.job import TrainingJob

app = typer.Typer()

_INTERRUPTED = 130  # the exit status
_JSON_DETAILS = "task", "classes", "members", "parameters", "columns", "lineage", "comparison", "decision"

JobId = Annotated[str, Argument(metavar="JOB", help="The job's id, as `neurond jobs` lists it.")]


@app.command(cls=GroupedOptions)
@with_read_options
@with_training_options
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
@with_training_options
def tune(
    name: Name, file: FileOrLog = None, *, as_json: Json = False, server: Server = None, **given: Any
) -> None:
    """Like train, but search for better settings.

    The best models found are averaged into one new version. It takes up to 10 minutes by default. Settings
    that you give or that are inherited stay fixed. Ctrl-C ends the search, and keeps the best so far as a
    version that is not made live. The exit status is 3 if the new version is held back.
    """
    _run_job(partial(neurond.Client.start_tuning, trials=given["trials"]), name, file, given, as_json, server)


@app.command()
def jobs(
    name: Annotated[str | None, Argument(metavar="NAME", help="List only this network's.")] = None,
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
    settings, inputs = train_options(given), files_unless_logged(file, given["logged"], given)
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
            say(f"Follow it with: {command_line('watch', job.id, server=server)}")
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
    files = file if file and "-" not in file else ["FILE"]
    say(f"Next: {command_line(verb, reference, *files, server=server)}")


def _print_result(result: TrainResult, as_json: bool) -> None:
    if as_json:
        fields = asdict(result) | {
            key: summaries.scores_object(getattr(result, key)) for key in ("scores", "baseline")
        }
        details = fields.pop("details")
        show_json(fields | {key: details[key] for key in _JSON_DETAILS})
    else:
        decision = result.details.decision
        show(
            *summaries.training(result, result.details.members),
            *(decision_lines(decision, scores=True) if decision else ()),
            summaries.publication(result),
        )
    sys.stdout.flush()
