"""A job's progress as one picture that is redrawn in place, on a terminal or in a notebook."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from neurond.results import Progress

_BLOCKS = "▁▂▃▄▅▆▇█"
_BAR = 20
_REDRAW_SECONDS = 0.1  # a notebook drops the output of a cell that sends too much


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


@contextmanager
def progress_bar(*, keep_leaderboard: bool = True) -> Iterator[Callable[[Progress], None]]:
    """Yields a function that redraws the bar for a progress report. The last drawing stays on screen."""
    losses: list[float] = []
    latest, drawn_at = None, -math.inf

    def note(progress: Progress) -> None:
        nonlocal latest, drawn_at
        losses.append(progress.loss if progress.validation_loss is None else progress.validation_loss)
        latest = progress
        if time.monotonic() - drawn_at >= _REDRAW_SECONDS:
            draw(_picture(progress, losses))
            drawn_at = time.monotonic()

    with _cell_output() if in_notebook() else _terminal_area() as draw:
        try:
            yield note
        finally:
            if latest:
                picture = _picture(latest, losses)
                if latest.leaderboard and not keep_leaderboard:
                    picture = picture.partition("\n")[0] + "\n"
                draw(picture)


@contextmanager
def _terminal_area() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True, soft_wrap=False), redirect_stdout=False) as live:
        yield lambda text: live.update(Text(text))


@contextmanager
def _cell_output() -> Iterator[Callable[[str], None]]:
    """Redraws text in a notebook cell. Rich would need a widget, which is blank in a saved notebook."""
    handle = sys.modules["IPython.display"].DisplayHandle()
    show = handle.display

    def draw(text: str) -> None:
        nonlocal show
        show({"text/plain": text}, raw=True)
        show = handle.update

    yield draw


def _picture(progress: Progress, losses: list[float]) -> str:
    """Lines that fit 80 columns. They show the validation rows' figures, where there are any."""
    if board := progress.leaderboard:
        left = f", {progress.seconds_left:,.0f} s left" if progress.seconds_left else ""
        state = f"{board.finished + board.pruned:,} tried, {board.pruned:,} pruned{left}"
        return "\n".join([f"{bar(progress.fraction)} {progress.fraction:4.0%}  {state}", *board.table(5)])
    validates = progress.validation_loss is not None
    loss_name = "validation loss" if validates else "loss"
    accuracy = progress.validation_accuracy if validates else progress.accuracy
    parts = [f"attempt {progress.attempt}"] if progress.attempt > 1 else []
    parts += [f"epoch {progress.epoch:,}", f"{loss_name} {losses[-1]:.4g}"]
    parts += [] if accuracy is None else [f"accuracy {accuracy:.4f}"]
    parts += [f"{progress.seconds_left:,.0f} s left"] if progress.seconds_left else []
    return f"{bar(progress.fraction)} {progress.fraction:4.0%}  loss {curve(losses)}\n{', '.join(parts)}"


def bar(fraction: float) -> str:
    return ("█" * round(fraction * _BAR)).ljust(_BAR, "░")


def curve(losses: list[float], width: int = 40) -> str:
    """A sparkline of the losses so far, on a log scale."""
    count = min(width, len(losses))
    logs = [math.log(max(losses[(len(losses) - 1) * i // max(count - 1, 1)], 1e-12)) for i in range(count)]
    low, span = min(logs), max(logs) - min(logs) or 1
    return "".join(_BLOCKS[round((value - low) / span * (len(_BLOCKS) - 1))] for value in logs)
