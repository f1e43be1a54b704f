"""Finding a trend in time that a regressor has learned, and that would have foretold later rows."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Indices
from nn_core.model.model import Model
from nn_core.model.trend import Trend, clipped, unclipped
from nn_core.training.dataset import Prepared

_SAMPLED_ROWS, _LEAST_ROWS, _MOST_DATES = 10_000, 24, 4
_PERIODS, _LEAST_PERIODS = 12, 8
_SUPPORT = 0.3  # the most that forecasts along the trend may err, as a share of level ones' squared errors
_LEAST_EXPLAINED = 0.005  # of what the rest of the row leaves unexplained
_FAR = 2.99  # encoded dates are squeezed towards 3, and past this they can no longer be told apart
_LONG_ENOUGH = 0.75  # of the earlier training's time span: new rows that cover more get their own trend
_HARMLESS = 1.1  # just past their last date the networks follow a trend unaided, so a near tie is no refusal


class _Line(NamedTuple):
    explained: float
    slope: float = 0.0
    rate: float = 0.0
    lead: float = 0.0


def find_trend(model: Model, data: Prepared, rows: Indices, slot: int | None = None) -> Trend | None:
    """The strongest trend that the later of these rows bear out; or with a `slot`, that date's regardless."""
    if len(rows) < _LEAST_ROWS:
        return None
    sample = _sample_of(rows)
    weights = np.ones(len(sample)) if (given := data.weights_of(sample)) is None else given.astype(float)
    # A share of the answer could be negative, and so turn a constrained column's effect round.
    forms = (False,) if model.head.monotone else (False, True)
    best, most = None, 0.0
    for each in model.encoder.date_slots[:_MOST_DATES] if slot is None else [slot]:
        dates, x = data.examples.x[rows, each].astype(float), data.examples.x[sample]
        first, last = np.quantile(dates, 0.01), dates.max()
        if not -_FAR < first < last < _FAR:
            continue
        start, end = unclipped(np.array([first, last]))
        times = unclipped(x[:, each].astype(float).clip(first)) - end
        x[:, each] = last
        pairs = zip(model.answer(x, bags=data.examples.bags).T, data.truth[sample].T, strict=True)
        lines = [_best_line(times, *pair, weights, forms, checked=slot is None) for pair in pairs]
        explained, slopes, rates, leads = zip(*lines, strict=True)
        if sum(explained) > most:
            horizon = float(clipped(np.array(2 * end - start)))  # as far again as the rows span
            best, most = Trend(each, float(last), horizon, slopes, rates, leads), sum(explained)
    return best


def inherited_trend(start: Model, data: Prepared) -> Trend | None:
    """The trend that a warm start keeps from `start`, continuing from the last date in `data`.

    A few months of rows cannot tell a trend from a season, so the earlier trend stands. The result is None
    if the new rows contradict it, or cover enough time for `find_trend` to estimate one from them.
    """
    if not (trend := start.head.trend):
        return None
    dates = data.examples.x[data.rows, trend.slot].astype(float)
    first, last = np.quantile(dates, 0.01), max(dates.max(), trend.last)
    if not -_FAR < first <= last < _FAR:
        return None
    begin, end, old_end, horizon = unclipped(np.array([first, last, trend.last, trend.horizon]))
    if end - begin > _LONG_ENOUGH * (horizon - old_end):
        return None
    later = _sample_of(data.rows[dates > trend.last])
    if len(later) >= _LEAST_ROWS and improved(with_trend(start, None), trend, data, later) is None:
        return None
    horizon += 2 * (end - old_end)  # still as far again as all the rows span
    return msgspec.structs.replace(trend, last=float(last), horizon=float(clipped(horizon)))


def with_trend(model: Model, trend: Trend | None) -> Model:
    return replace(model, head=msgspec.structs.replace(model.head, trend=trend))


def improved(model: Model, trend: Trend | None, data: Prepared, rows: Indices) -> Doubles | None:
    """What the trend adds to the model's answers for these rows, unless it makes them worse."""
    if trend is None:
        return None
    x = data.examples.x[rows]
    answers = [each.answer(x, bags=data.examples.bags) for each in (model, with_trend(model, trend))]
    errors = [(((each - data.truth[rows]) / data.head.spreads) ** 2).sum(axis=1) for each in answers]
    without, along = np.average(errors, axis=1, weights=data.weights_of(rows))
    return answers[1] - answers[0] if along <= _HARMLESS * without else None


def _sample_of(rows: Indices) -> Indices:
    return np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS]


def _best_line(
    times: Doubles,
    at_last: Doubles,
    truth: Doubles,
    weights: Doubles,
    forms: tuple[bool, ...],
    *,
    checked: bool,
) -> _Line:
    """A trend that is the same for all rows, or in proportion to each; whichever explains more.

    `at_last` is what each row would get on the last date, and `times` count from then. `forms` says, for
    each trend to try, whether it is in proportion.
    """
    unit = float(np.abs(truth).max()) or 1.0
    gaps, lines = (truth - at_last) / unit, [_Line(0.0)]
    periods = np.minimum((1 - times / (times.min() or -1)) * _PERIODS, _PERIODS - 1).astype(int)
    for proportional in forms:
        sizes = at_last / unit if proportional else np.ones(len(times))
        mass, timed, gapped = (
            np.bincount(periods, weights * sizes * e) for e in (sizes, sizes * times, gaps)
        )
        if np.count_nonzero(known := mass > 0) < _LEAST_PERIODS:
            continue
        when, levels = timed[known] / mass[known], gapped[known] / mass[known]
        if checked and not _foretells(when, levels):
            continue
        slope, half = _slope(when, levels), len(when) // 2
        before, after = (_unexplained(each, sizes, weights) for each in (gaps, gaps - slope * times * sizes))
        if after < (1 - _LEAST_EXPLAINED) * before:
            reach = -2 * times.min() / _PERIODS
            lead = float(np.clip(np.mean(levels[half:] / slope - when[half:]), -reach, reach))
            slopes = (0.0, slope) if proportional else (slope * unit, 0.0)
            lines.append(_Line(float(1 - after / np.average(gaps**2, weights=weights)), *slopes, lead))
    return max(lines)


def _unexplained(gaps: Doubles, sizes: Doubles, weights: Doubles) -> float:
    """The mean square of what is left after the best multiple of `sizes`."""
    factor = np.average(gaps * sizes, weights=weights) / np.average(sizes**2, weights=weights)
    return float(np.average((gaps - factor * sizes) ** 2, weights=weights))


def _slope(times: Doubles, levels: Doubles) -> float:
    """The mean of the slope over all periods and that over the later half."""
    half = len(times) // 2
    return float(np.mean([np.polyfit(times[start:], levels[start:], 1)[0] for start in (0, half)]))


def _foretells(times: Doubles, levels: Doubles) -> bool:
    """Whether the trend up to each period in the later half forecasts the rest better than staying level."""
    flat, along = [], []
    for cut in range(len(times) // 2, len(times) - 1):
        misses = levels[cut:] - levels[cut - 2 : cut].mean()
        elapsed = times[cut:] - times[cut - 2 : cut].mean()
        flat.append(np.mean(misses**2))
        along.append(np.mean((misses - _slope(times[:cut], levels[:cut]) * elapsed) ** 2))
    return bool(sum(along) < _SUPPORT * sum(flat) and sum(along[-2:]) < sum(flat[-2:]))
