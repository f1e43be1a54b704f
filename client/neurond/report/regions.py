"""The picture of a plane: decision regions, each first-layer neuron's line, and the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from numpy.typing import NDArray

from neurond.report.canvas import svg
from neurond.report.palette import HUES, PAINT, SHADES
from neurond.report.plane import FEW_POINTS, Doubles, Plane
from neurond.results import Label

MOST_NUMBERED = 12
MOST_LINES = 256

# Shape tells classes apart where colour does not: matplotlib's marker, and its likeness for the legend.
_SHAPES = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
_LOOKS = [(HUES[i % len(HUES)], *_SHAPES[i % len(_SHAPES)]) for i in range(len(HUES) * len(_SHAPES))]


@dataclass(frozen=True)
class Regions:
    picture: Markup
    legend: list[tuple[Label, str, str]]  # a class, its hue and its shape
    span: tuple[float, float]  # of a regression's shades
    visible: list[bool]  # whether each neuron's line crosses the picture


def regions(plane: Plane) -> Regions:
    low, high = np.quantile(np.append(plane.answers, plane.points[:, 2]), [0, 1]).tolist()
    crossings = [_crossing(plane, neuron) for neuron in plane.neurons[:MOST_LINES]]

    def draw(axes: Axes) -> None:
        axes.grid(False)
        if plane.classes:
            _classes(axes, plane)
        else:
            _values(axes, plane, low, high)
        for index, crossing in enumerate(crossings):
            if crossing:
                _line(axes, *crossing, index + 1 if len(crossings) <= MOST_NUMBERED else None)
        axes.set(xlim=plane.xs[[0, -1]], ylim=plane.ys[[0, -1]], box_aspect=1)

    named = plane.classes if len(plane.classes) <= len(_LOOKS) else []
    legend = [(label, hue, shape) for label, (hue, _, shape) in zip(named, _LOOKS, strict=False)]
    return Regions(svg("plane", draw, 0.96), legend, (low, high), list(map(bool, crossings)))


def _classes(axes: Axes, plane: Plane) -> None:
    for index, hue in enumerate(HUES):
        if (own := (plane.answers >= 0) & (plane.answers % len(HUES) == index)).any():
            # The lead passes through zero at a border, which places it between the grid's points.
            lead = np.where(own, 1, -1) * np.maximum(plane.leads, 1e-12)
            axes.contourf(plane.xs, plane.ys, lead, [0, 2 * lead.max()], colors=PAINT[hue], alpha=0.2)
    truth = plane.points[:, 2]
    _dots(axes, plane, truth < 0, "muted", "X")
    for index, (hue, marker, _) in enumerate(_LOOKS[: len(plane.classes)]):
        _dots(axes, plane, (truth >= 0) & (truth % len(_LOOKS) == index), hue, marker)
    if len(truth) <= FEW_POINTS:
        axes.plot(
            *plane.points[plane.wrong, :2].T, "o", mfc="none", mec=PAINT["ink"], ms=22, mew=1.2, zorder=4
        )


def _values(axes: Axes, plane: Plane, low: float, high: float) -> None:
    levels = np.linspace(low, high if high > low else low + (abs(low) or 1), len(SHADES) + 1)
    axes.contourf(plane.xs, plane.ys, plane.answers, levels, colors=[PAINT[each] for each in SHADES])
    bands = np.digitize(plane.points[:, 2], levels[1:-1])
    for band, shade in enumerate(SHADES):
        _dots(axes, plane, bands == band, shade, "o", edge="ink")


def _dots(
    axes: Axes, plane: Plane, chosen: NDArray[np.bool_], paint: str, marker: str, edge: str = "paper"
) -> None:
    size, rim = (12, 1.2) if len(plane.points) <= FEW_POINTS else (5, 0.4)
    x, y = plane.points[chosen, :2].T
    axes.plot(x, y, marker, color=PAINT[paint], mec=PAINT[edge], ms=size, mew=rim, zorder=3)


def _crossing(plane: Plane, neuron: Doubles) -> tuple[Doubles, Doubles] | None:
    """The ends of a neuron's line, and the way its sum rises, where the picture is the unit square."""
    corner = np.array([plane.xs[0], plane.ys[0]])
    slope = neuron[:2] * (np.array([plane.xs[-1], plane.ys[-1]]) - corner)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], float)
    sums = square @ slope + neuron[:2] @ corner + neuron[2]
    ends = [
        square[side] + (square[side + 1] - square[side]) * sums[side] / (sums[side] - sums[side + 1])
        for side in range(4)
        if (sums[side] >= 0) != (sums[side + 1] >= 0)
    ]
    return (np.array(ends[:2]), slope / np.hypot(*slope)) if ends else None


def _line(axes: Axes, ends: Doubles, rising: Doubles, number: int | None) -> None:
    ink: dict[str, Any] = {"color": PAINT["ink"], "transform": axes.transAxes}
    axes.plot(*ends.T, linewidth=1.4 if number else 0.6, alpha=0.85 if number else 0.3, **ink)
    if number:
        # Steps of the golden ratio keep neighbours' numbers apart.
        x, y = ends[0] + (0.12 + 0.76 * ((0.5 + 0.618 * (number - 1)) % 1)) * (ends[1] - ends[0])
        axes.arrow(
            x, y, *0.06 * rising, width=0.004, head_width=0.022, head_length=0.022, lw=0, zorder=5, **ink
        )
        disc: dict[str, Any] = {
            "mfc": PAINT["paper"],
            "mec": PAINT["ink"],
            "ms": 16,
            "zorder": 6,
            "clip_on": False,
        }
        axes.plot(x, y, "o", **disc, **ink)
        axes.text(x, y, str(number), ha="center", va="center_baseline", zorder=7, **ink)
