"""What a learning curve shows, whatever draws it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from neurond.results import Progress

_ENOUGH_EPOCHS = 8
_MOST_REPORTS = 400
MOST_MARKED = 40


@dataclass(frozen=True)
class Curve:
    measure: str
    across: str  # what the horizontal axis counts
    validated: bool
    picture: Markup


def measures_of(progress: Progress) -> list[str]:
    return [measure for measure in ("loss", "accuracy") if getattr(progress, measure) is not None]


def attempts_in(history: Sequence[Progress]) -> tuple[str, list[tuple[list[int], list[Progress]]]]:
    """What the horizontal axis counts, and for each attempt its places on that axis and its reports."""
    by_epoch = list({(each.attempt, each.epoch): each for each in history}.values())
    epochs = len(by_epoch) >= min(_ENOUGH_EPOCHS, len(history))
    attempts, done = [], 0
    for _, group in groupby(by_epoch if epochs else history, lambda each: each.attempt):
        reports = list(group)
        reports = [*reports[: -1 : len(by_epoch if epochs else history) // _MOST_REPORTS + 1], reports[-1]]
        steps = [done + (each.epoch if epochs else each.rows) for each in reports]
        attempts.append((steps, reports))
        done = steps[-1]
    return "epochs" if epochs else "rows seen", attempts


def needs_log_scale(low: float, high: float) -> bool:
    """Whether a loss falls more than 30 times, so that most of its curve would look flat."""
    return low > 0 and high > 30 * low
