"""The pictures of learning, of calibration, of errors and of versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from neurond.report.canvas import PAINT, svg, tick
from neurond.report.plane import Doubles
from neurond.results import CalibrationBin, Progress

_ENOUGH_EPOCHS = 8
_MOST_REPORTS = 400
_MOST_MARKED = 40
_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Curve:
    measure: str
    across: str  # what the horizontal axis counts
    validated: bool
    picture: Markup


def learning_curves(history: Sequence[Progress]) -> list[Curve]:
    """Charts of loss and accuracy. Restarts are drawn one after another, with a dotted line between."""
    by_epoch = list({(each.attempt, each.epoch): each for each in history}.values())
    epochs = len(by_epoch) >= min(_ENOUGH_EPOCHS, len(history))
    attempts, done = [], 0
    for _, group in groupby(by_epoch if epochs else history, lambda each: each.attempt):
        reports = list(group)
        reports = [*reports[: -1 : len(by_epoch if epochs else history) // _MOST_REPORTS + 1], reports[-1]]
        steps = [done + (each.epoch if epochs else each.rows) for each in reports]
        attempts.append((steps, reports))
        done = steps[-1]

    def curve(measure: str) -> Curve:
        def draw(axes: Axes) -> None:
            marker = "o" if sum(len(steps) for steps, _ in attempts) <= _MOST_MARKED else ""
            for steps, reports in attempts:
                for field, hue, dashes in ((measure, "hue0", "-"), (f"validation_{measure}", "hue1", "--")):
                    values = np.array([getattr(each, field) for each in reports], float)
                    axes.plot(steps, values, marker + dashes, color=PAINT[hue], markersize=3.5, clip_on=False)
            for steps, _ in attempts[:-1][:_MOST_MARKED]:
                axes.axvline(steps[-1], color=PAINT["ink"], linestyle=":", linewidth=1)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
            _label_as_percentages(axes) if measure == "accuracy" else _scale_loss_axis(axes)

        validated = getattr(history[-1], f"validation_{measure}") is not None
        return Curve(measure, "epochs" if epochs else "rows seen", validated, svg(measure, draw))

    return [curve(measure) for measure in ("loss", "accuracy") if getattr(history[-1], measure) is not None]


def calibration(bins: Sequence[CalibrationBin], target: str = "") -> Markup:
    rows, predicted, observed = np.array([(each.rows, each.predicted, each.observed) for each in bins]).T

    def draw(axes: Axes) -> None:
        _guide(axes, slope=1)
        axes.vlines(predicted, *wilson(observed, rows), color=PAINT["hue0"], alpha=0.3, linewidth=2)
        sizes = 26 + 120 * np.sqrt(rows / rows.sum())
        axes.scatter(predicted, observed, sizes, PAINT["hue0"], edgecolors=PAINT["paper"], zorder=3)
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.linspace(0, 1, 5))
            axis.set_major_formatter(PercentFormatter(1, 0))

    return svg(f"calibration{target}", draw, 0.76)


def wilson(share: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
    """Wilson's (1927) interval for a proportion, which holds up on few rows."""
    pull = _Z**2 / rows
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)


def errors(name: str, sample: Sequence[Sequence[float]], *, residual: bool) -> Markup:
    """True values, or what the predictions miss them by, against the predictions."""
    predicted, misses = np.array(sample).T

    def draw(axes: Axes) -> None:
        heights = misses if residual else predicted + misses
        axes.plot(predicted, heights, "o", color=PAINT["hue0"], alpha=0.45, markersize=4.5, markeredgewidth=0)
        if residual:
            reach = 1.08 * np.abs(misses).max() or 1
            axes.set_ylim(-reach, reach)
        _guide(axes, slope=0 if residual else 1)

    return svg(f"{name} {residual}", draw, 0.76)


def versions(losses: dict[int, float], current: int) -> Markup:
    def draw(axes: Axes) -> None:
        form = "o-" if len(losses) <= _MOST_MARKED else "o"
        axes.plot(*zip(*sorted(losses.items()), strict=True), form, color=PAINT["hue0"], markersize=4)
        if current in losses:
            axes.plot(current, losses[current], "o", color=PAINT["hue1"], mec=PAINT["paper"], markersize=10)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        _scale_loss_axis(axes)

    return svg("versions", draw, 0.55)


def _guide(axes: Axes, slope: float) -> None:
    """Draw the line of perfect predictions, without changing the axes' limits."""
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    ends = np.array(limits["xlim"])
    axes.plot(ends, slope * ends, "--", color=PAINT["muted"], linewidth=1)
    axes.set(**limits)


def _label_as_percentages(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(lambda share, _: f"{tick(100 * share)}%" if 0 <= share < 1.000001 else "")


def _scale_loss_axis(axes: Axes) -> None:
    """Use a log scale if the loss falls more than 30 times, since most of the curve would look flat."""
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 30 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(tick)
