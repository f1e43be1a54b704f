"""Showing a job as it runs: a bar with the loss curve on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from neurond.cli import reports
from neurond.cli.output import counted, say
from neurond.results import Progress, Reading

if TYPE_CHECKING:
    from neurond._job import TrainingJob

_BLOCKS = "▁▂▃▄▅▆▇█"
_BAR = 20
_LINE_SECONDS = 2.0


def follow(job: "TrainingJob", *, every_report: bool = False) -> None:
    """`every_report` prints each one, for a caller who chose how often they come."""
    losses: list[float] = []
    last_line = -math.inf
    with _live_area(sys.stderr.isatty() and not every_report) as draw:
        for event in job.events():
            if isinstance(event, Reading):
                summary = f"{counted(event.rows, 'row')}; the task is {event.task}."
                say(*reports.columns(event.columns), summary, "")
            elif isinstance(event, str):
                say(event)
            elif draw:
                losses.append(event.loss if event.validation_loss is None else event.validation_loss)
                draw(_picture(event, losses))
            elif every_report and event.latest:
                say(report_row(event))
            elif every_report or event.fraction == 1 or time.monotonic() - last_line >= _LINE_SECONDS:
                say(str(event))
                last_line = time.monotonic()


@contextmanager
def _live_area(wanted: bool) -> Iterator[Callable[[str], None] | None]:
    if not wanted:
        yield None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True, soft_wrap=False), redirect_stdout=False) as live:
        yield lambda text: live.update(Text(text))


def _picture(progress: Progress, losses: list[float]) -> str:
    """Two lines that fit 80 columns. They show the validation rows' figures, where there are any."""
    validates = progress.validation_loss is not None
    accuracy = progress.validation_accuracy if validates else progress.accuracy
    parts = [f"attempt {progress.attempt}"] * (progress.attempt > 1)
    parts += [f"epoch {progress.epoch:,}", f"{'validation ' * validates}loss {losses[-1]:.4g}"]
    parts += [] if accuracy is None else [f"accuracy {accuracy:.4f}"]
    parts += [f"{progress.seconds_left:,.0f} s left"] if progress.seconds_left else []
    return f"{bar(progress.fraction)} {progress.fraction:4.0%}  loss {curve(losses)}\n{', '.join(parts)}"


def bar(fraction: float) -> str:
    return ("█" * round(fraction * _BAR)).ljust(_BAR, "░")


def curve(losses: list[float], width: int = 40) -> str:
    """The whole run so far, on a log scale."""
    count = min(width, len(losses))
    logs = [math.log(max(losses[(len(losses) - 1) * i // max(count - 1, 1)], 1e-12)) for i in range(count)]
    low, span = min(logs), max(logs) - min(logs) or 1
    return "".join(_BLOCKS[round((value - low) / span * (len(_BLOCKS) - 1))] for value in logs)


def report_row(progress: Progress) -> str:
    """Rows seen, the latest row's inputs and outputs, a mark if it was wrong, and how things stand."""
    assert progress.latest
    inputs = " ".join(f"{value:g}" for value in progress.latest.inputs)
    outputs = " ".join(f"{value:6.3f}" for value in progress.latest.outputs)
    line = f"{progress.rows:>9,}  {inputs}  ->  {outputs}"
    if progress.rolling_accuracy is not None:
        mark = " " if progress.latest.correct else "x"
        line += f" {mark}  {progress.rolling_accuracy:4.0%} {bar(progress.rolling_accuracy)}"
    return f"{line}  error {progress.loss:.4f}" + f"  attempt {progress.attempt}" * (progress.attempt > 1)
