"""Charts of what changes from moment to moment, written straight as SVG in a millisecond or two.

They have the size, the classes and the ticks of the report's. No text of a user's is drawn in one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, TypeGuard

import numpy as np
from markupsafe import Markup

from neurond.protocol import wire
from neurond.report.curves import MOST_MARKED, Curve, attempts_in, measures_of, needs_log_scale
from neurond.report.palette import HUES, SHADES, tick
from neurond.report.plane import FEW_POINTS
from neurond.results import LiveAccuracy, Progress
from neurond.v1.resources_pb2 import PlaneFrame
from neurond_server.common.times import DAY

_WIDTH, _HEIGHT = 331, 205
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 8, 6, 20


class Line(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[float | None]
    hue: str
    dashed: bool = False
    marked: bool = False


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    ticks: Sequence[float]
    text: Callable[[float], str] = tick
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def learning_curves(history: Sequence[Progress]) -> list[Curve]:
    across, attempts = attempts_in(history)
    marked = sum(len(steps) for steps, _ in attempts) <= MOST_MARKED

    def curve(measure: str) -> Curve:
        lines = [
            Line(steps, [getattr(each, field) for each in reports], hue, hue == "hue1", marked)
            for steps, reports in attempts
            for field, hue in ((measure, "hue0"), (f"validation_{measure}", "hue1"))
        ]
        picture = _lines(lines, _linear(0, attempts[-1][0][-1], least_step=1), _value_axis(lines, measure))
        return Curve(measure, across, getattr(history[-1], f"validation_{measure}") is not None, picture)

    return [curve(measure) for measure in measures_of(history[-1])]


def accuracy_over_time(accuracy: LiveAccuracy, metric: str) -> tuple[Markup, list[tuple[int, str]]]:
    """Each version's real score by period, and its promised one dashed; and the versions' hues."""
    scored = [each for each in accuracy.versions if getattr(each.scores, metric, None) is not None]
    starts = [period.start_time.timestamp() / DAY for each in scored for period in each.periods]
    across = _linear(min(starts) - 0.5, max(starts) + 0.5, least_step=1, text=_date)
    lines, legend = [], []
    for each, hue in zip(reversed(scored), HUES, strict=False):
        days = [period.start_time.timestamp() / DAY for period in each.periods]
        values = [getattr(period.scores, metric, None) for period in each.periods]
        promised = [getattr(each.promised, metric, None)] * 2
        lines += [
            Line(days, values, hue, marked=True),
            Line([days[0] - 0.5, days[-1] + 0.5], promised, hue, True),
        ]
        legend.append((each.version, hue))
    return _lines(lines, across, _value_axis(lines, metric)), legend


def columns(*series: Sequence[float]) -> Markup:
    """Upright bars that stretch to fill their box. Of two series, the first is grey."""
    top = max((value for values in series for value in values), default=0) or 1
    width, paths = 0.8 / len(series), []
    for place, (values, paint) in enumerate(zip(series, ("faint", "fill-hue0")[-len(series) :], strict=True)):
        bars = (
            f"M{index + 0.1 + place * width:.2f} 100v{-max(100 * value / top, 2):.1f}h{width:.2f}V100z"
            for index, value in enumerate(values)
            if value
        )
        paths.append(f'<path class="{paint}" d="{"".join(bars)}"/>')
    box = f'viewBox="0 0 {len(series[0])} 100" preserveAspectRatio="none"'
    return Markup(f'<svg class="columns" {box} aria-hidden="true">{"".join(paths)}</svg>')


def plane(first: PlaneFrame) -> Markup:
    """The axes and the rows of a two-input training. A script paints the regions on a canvas under them."""
    (left, bottom), (right, top) = wire.unpack(first.corners).tolist()
    points, height = wire.unpack(first.points), _WIDTH - _LEFT - _RIGHT + _TOP + _BOTTOM
    frame = _Frame(_linear(left, right), _linear(bottom, top), height)
    targets, size = points[:, 2], 7 if len(points) <= FEW_POINTS else 2.6
    if first.labels or not len(points):
        paints = [f"fill-{HUES[int(index) % len(HUES)]} stroke-paper" for index in targets]
    else:
        bands = np.digitize(targets, np.linspace(targets.min(), targets.max(), len(SHADES) + 1)[1:-1])
        paints = [f"fill-{SHADES[band]} stroke-ink" for band in bands]
    dots = [
        f'<circle class="{paint}" cx="{frame.x(x):.1f}" cy="{frame.y(y):.1f}" r="{size}" stroke-width="0.6"/>'
        for (x, y, _), paint in zip(points.tolist(), paints, strict=True)
    ]
    side = _WIDTH - _LEFT - _RIGHT
    place = f'x="{_LEFT}" y="{_TOP}" width="{side}" height="{side}"'
    canvas = f"<foreignObject {place}><canvas></canvas></foreignObject>"
    return frame.svg([canvas, *dots], grid=False)


@dataclass(frozen=True)
class _Frame:
    across: _Axis
    up: _Axis
    height: int = _HEIGHT

    def x(self, value: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * self.across.share(value)

    def y(self, value: float) -> float:
        return self.height - _BOTTOM - (self.height - _TOP - _BOTTOM) * self.up.share(value)

    def svg(self, marks: Sequence[str], *, grid: bool = True) -> Markup:
        rules, labels = [], []
        for value in self.across.ticks:
            rules.append(f"M{self.x(value):.1f} {_TOP}V{self.height - _BOTTOM}")
            place = f'x="{self.x(value):.1f}" y="{self.height - 5}" text-anchor="middle"'
            labels.append(f"<text {place}>{self.across.text(value)}</text>")
        for value in self.up.ticks:
            rules.append(f"M{_LEFT} {self.y(value):.1f}H{_WIDTH - _RIGHT}")
            place = f'x="{_LEFT - 6}" y="{self.y(value) + 3.5:.1f}" text-anchor="end"'
            labels.append(f"<text {place}>{self.up.text(value)}</text>")
        return Markup(
            f'<svg viewBox="0 0 {_WIDTH} {self.height}" aria-hidden="true">'
            f'<path class="stroke-rule" stroke-width="0.8" d="{"".join(rules) if grid else ""}"/>'
            f'<g class="fill-muted">{"".join(labels)}</g>{"".join(marks)}</svg>'
        )


def _lines(lines: Sequence[Line], across: _Axis, up: _Axis) -> Markup:
    frame, marks = _Frame(across, up), []
    for line in lines:
        points = [(frame.x(x), frame.y(y)) for x, y in zip(line.xs, line.ys, strict=True) if _is_finite(y)]
        dashes = ' stroke-dasharray="6 3"' if line.dashed else ""
        places = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        marks.append(
            f'<polyline class="stroke-{line.hue}" fill="none" stroke-width="1.8"{dashes} points="{places}"/>'
        )
        if line.marked:
            marks += [
                f'<circle class="fill-{line.hue}" cx="{x:.1f}" cy="{y:.1f}" r="2.2"/>' for x, y in points
            ]
    return frame.svg(marks)


def _is_finite(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def _value_axis(lines: Sequence[Line], measure: str) -> _Axis:
    values = [value for line in lines for value in line.ys if _is_finite(value)] or [0.0]
    low, high = min(values), max(values)
    if measure == "loss" and needs_log_scale(low, high):
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [base * 10.0**power for power in powers for base in ((1, 3) if len(powers) <= 4 else (1,))]
        within = [each for each in ticks if low <= each <= high]
        return _Axis(low, high, within[:: len(within) // 7 + 1], logarithmic=True)
    margin = 0.05 * (high - low) or 0.05 * abs(high) or 1
    if measure == "accuracy":
        return _linear(
            max(low - margin, 0), min(high + margin, 1), text=lambda share: f"{tick(100 * share)}%"
        )
    return _linear(low - margin, high + margin)


def _linear(low: float, high: float, least_step: float = 0, text: Callable[[float], str] = tick) -> _Axis:
    """An axis with up to six round ticks."""
    span = high - low or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = max(next(each * power for each in (1, 2, 5, 10) if span / (each * power) <= 5.5), least_step)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor((low + span) / step) + 1)]
    return _Axis(low, low + span, ticks, text)


def _date(days: float) -> str:
    day = datetime.fromtimestamp(days * DAY, UTC)
    return f"{day.day} {day:%b}"
