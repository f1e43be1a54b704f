"""Showing a job as it runs: a bar with the loss curve on a terminal, plain lines elsewhere."""

import math
import sys
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING

from neurond._client.progress import bar, progress_bar
from neurond.cli import summaries
from neurond.cli.output import say
from neurond.results import Progress, Reading
from neurond.results.text import counted

if TYPE_CHECKING:
    from neurond._client.job import TrainingJob

_LINE_SECONDS = 2.0


def follow(job: "TrainingJob", *, every_report: bool = False) -> None:
    """Show a job's events until it ends. `every_report` prints every progress report on its own line."""
    last_line = -math.inf
    redrawn = sys.stderr.isatty() and not every_report
    with progress_bar(keep_leaderboard=False) if redrawn else nullcontext() as draw:  # the result repeats it
        for event in job.events():
            if isinstance(event, Reading):
                summary = f"{counted(event.rows, 'row')}; the task is {event.task}."
                say(*summaries.columns(event.columns), summary, "")
            elif isinstance(event, str):
                say(event)
            elif draw:
                draw(event)
            elif every_report and event.latest:
                say(report_row(event))
            elif every_report or event.fraction == 1 or time.monotonic() - last_line >= _LINE_SECONDS:
                say(str(event))
                last_line = time.monotonic()


def report_row(progress: Progress) -> str:
    """One line of progress: rows seen, the latest row's inputs and outputs, accuracy and error."""
    assert progress.latest
    inputs = " ".join(f"{value:g}" for value in progress.latest.inputs)
    outputs = " ".join(f"{value:6.3f}" for value in progress.latest.outputs)
    line = f"{progress.rows:>9,}  {inputs}  ->  {outputs}"
    if progress.rolling_accuracy is not None:
        mark = " " if progress.latest.correct else "x"
        line += f" {mark}  {progress.rolling_accuracy:4.0%} {bar(progress.rolling_accuracy)}"
    line += f"  error {progress.loss:.4f}"
    return f"{line}  attempt {progress.attempt}" if progress.attempt > 1 else line
