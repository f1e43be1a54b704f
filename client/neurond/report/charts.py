"""The pictures of learning, of calibration, of errors and of versions."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from neurond.report.canvas import svg
from neurond.report.curves import MOST_MARKED, Curve, attempts_in, measures_of, needs_log_scale
from neurond.report.palette import PAINT, tick
from neurond.report.plane import Doubles
from neurond.results import CalibrationBin, Progress

_Z = 1.96  # for 95%


def learning_curves(history: Sequence[Progress]) -> list[Curve]:
    """Charts of loss and accuracy. Restarts are drawn one after another, with a dotted line between."""
    across, attempts = attempts_in(history)

    def curve(measure: str) -> Curve:
        def draw(axes: Axes) -> None:
            marker = "o" if sum(len(steps) for steps, _ in attempts) <= MOST_MARKED else ""
            for steps, reports in attempts:
                for field, hue, dashes in ((measure, "hue0", "-"), (f"validation_{measure}", "hue1", "--")):
                    values = np.array([getattr(each, field) for each in reports], float)
                    axes.plot(steps, values, marker + dashes, color=PAINT[hue], markersize=3.5, clip_on=False)
            for steps, _ in attempts[:-1][:MOST_MARKED]:
                axes.axvline(steps[-1], color=PAINT["ink"], linestyle=":", linewidth=1)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
            _label_as_percentages(axes) if measure == "accuracy" else _scale_loss_axis(axes)

        validated = getattr(history[-1], f"validation_{measure}") is not None
        return Curve(measure, across, validated, svg(measure, draw))

    return [curve(measure) for measure in measures_of(history[-1])]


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
        form = "o-" if len(losses) <= MOST_MARKED else "o"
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
    low, high = axes.dataLim.intervaly
    if needs_log_scale(low, high):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(tick)
