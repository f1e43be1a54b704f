"""Made-up rows that are spread as the training rows were.

A model keeps no rows, so each column takes evenly spaced quantiles of its profile, and the columns are paired
as they were in the profile's groups of rows. Without a profile, the encoder gives a rougher picture.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Column, Doubles, Kind
from nn_core.evaluation.made_up_texts import with_texts
from nn_core.features.encoder import Encoded, Scaling
from nn_core.features.kinds import Feature
from nn_core.features.kinds.datetime import TemporalFeature
from nn_core.features.profile import ColumnProfile
from nn_core.kernels.layout import Indices
from nn_core.model.model import Model
from nn_core.model.trend import clipped, unclipped

_BLUR = 0.001  # of a score, so that equal ones take their ranks at random
_FEW_VALUES = 12  # with no more knots, they are all the values that a number had
_TIED_SHARES = np.array([0, 0.78, 0.84, 0.9, 0.93, 0.96, 0.98])  # of rows that may hold exactly the median
_TIE_DOUBT = 0.25  # by which a tie must fit the log of the scale better than none does
_LOGISTIC_SCALE = 0.48  # of a bell curve that the encoder would leave as it is
_LARGEST_SCALED = 2.9999


def made_up_rows(model: Model, count: int, rng: np.random.Generator) -> Encoded:
    encoder, profiles = model.encoder, model.profile.columns if model.profile else {}
    slots, knots, table, codes = encoder.first_slots(), _knots(model), dict[str, Column](), {}
    all_ranks = _ranks(model, count, rng)
    for feature in encoder.features:
        name, profile, ranks = feature.name, profiles.get(feature.name), all_ranks[feature.name]
        if feature.numbers:
            numbers = _numbers(model, feature, slots[name], knots, ranks)
            table[name] = (
                _times(feature, numbers[:, 0], rng) if isinstance(feature, TemporalFeature) else numbers
            )
        elif feature.code_sizes:
            codes[slots[name]] = own = _codes(feature, profile, count)[ranks[:, 0]]
            texts = (feature.code_text(code) if code else None for code in own.tolist())
            table[name] = Categories.of(texts) if feature.terms else np.full(count, np.nan)
        else:
            table[name] = np.full(count, np.nan)
    x, _, bags = encoder.encode(table)
    for slot, own in codes.items():
        x[:, slot] = own
    return with_texts(model, x, bags, rng)


def _ranks(model: Model, count: int, rng: np.random.Generator) -> dict[str, Indices]:
    """For each column, the rows' ranks as (count, width): those of draws from the profile's groups."""
    profile = model.profile
    scores = {each.name: rng.standard_normal((count, each.width)) for each in model.encoder.features}
    if profile and profile.groups:
        ends = np.cumsum(profile.groups)
        groups = ends.searchsorted(rng.permutation(_shares(count)) * ends[-1])
        shared = rng.standard_normal(count)
        for name, whole in profile.columns.items():
            for own, column in zip(profile.positions.get(name, [whole]), scores[name].T, strict=False):
                if own.by_group:
                    mean, slope, deviation = np.array(own.by_group)[groups].T
                    column[:] = mean + slope * shared + (deviation + _BLUR) * column
    return {name: _ranked(own) for name, own in scores.items()}


def _ranked(values: NDArray[Any]) -> Indices:
    return values.argsort(axis=0).argsort(axis=0)


def _shares(count: int) -> Doubles:
    return (np.arange(count) + 0.5) / count


def _missing_rows(profile: ColumnProfile | None, count: int) -> int:
    return round(count * profile.missing_share) if profile else 0


def _numbers(
    model: Model,
    feature: Feature,
    slot: int,
    knots: dict[int, set[float]],
    ranks: Indices,
) -> Doubles:
    """The numbers of these ranks (rows, width). Missing values rank in the middle."""
    count = len(ranks)
    encoder, profile = model.encoder, model.profile.columns[feature.name] if model.profile else None
    positions = model.profile.positions.get(feature.name) if model.profile else None
    present = count - _missing_rows(profile, count) if encoder.scaling else count
    numbers = np.zeros((present, feature.width))  # all that is known of a plain network's matrix
    if profile and profile.values and feature.width == 1:
        numbers[:, 0] = profile.quantiles(present)
    elif positions and all(each.values for each in positions):
        numbers[:] = np.transpose([each.quantiles(present) for each in positions])
    elif encoder.scaling:
        for index, own in enumerate(range(slot, slot + feature.width)):
            centre, factor = encoder.scaling.centres[own], encoder.scaling.factors[own]
            numbers[:, index] = _assumed_quantiles(centre, factor, knots[own], present)
    numbers = numbers.round() if feature.code_sizes else numbers
    # A vector is missing as a whole, where its first number is.
    missing = (present // 2 <= ranks[:, 0]) & (ranks[:, 0] < present // 2 + count - present)
    found = np.full(ranks.shape, np.nan)
    found[~missing] = np.take_along_axis(numbers, _ranked(ranks[~missing]), axis=0)
    return found


def _knots(model: Model) -> dict[int, set[float]]:
    """For each number slot, the ends of its bins in the member that has the most bins."""
    embeddings = max(
        ([each for each in member.architecture.embeddings if each.knots] for member in model.members),
        key=lambda binned: sum(each.rows for each in binned),
    )
    knots = defaultdict[int, set[float]](set)
    for each in embeddings:
        knots[each.column].update(each.knots)
    return knots


def _assumed_quantiles(centre: float, factor: float, knots: set[float], count: int) -> Doubles:
    """A number's quantiles, from its median, its scale and its knots, which are in scaled units.

    Knots are about evenly spread over the rows, but do not show how many rows hold the median itself, as
    when most amounts are 0. That share is taken to be the one that would have led to this scale.
    """
    shares = _shares(count)
    if not (factor and count):
        return np.full(count, centre)
    if not knots and centre in (0, 1) and factor > 1.4:  # as for 0 and 1, which need no bins
        knots = {float(clipped(np.array((1 - 2 * centre) * factor)))}
    if not knots:
        return np.asarray(centre + _LOGISTIC_SCALE * np.log(shares / (1 - shares)) / factor)
    ends = np.clip(sorted(knots | {0.0}), -_LARGEST_SCALED, _LARGEST_SCALED)
    sides = np.array([np.count_nonzero(ends < 0), np.count_nonzero(ends > 0)])

    def quantiles(tied: float, at: Doubles) -> Doubles:
        below, above = np.minimum((1 - tied) * sides / sides.sum(), 0.5)
        places = np.interp(at, [0, below, 1 - above, 1], [0, sides[0], sides[0], len(ends) - 1])
        places = np.where(places < sides[0], np.floor(places), np.ceil(places)) if is_few else places
        return unclipped(np.interp(places, np.arange(len(ends)), ends))

    is_few = len(ends) <= _FEW_VALUES
    trials = np.column_stack([quantiles(tied, _shares(200)) for tied in _TIED_SHARES])
    factors = Scaling.fit(trials, np.full(len(_TIED_SHARES), np.ptp(unclipped(ends))), ()).factors
    misfits = np.abs(np.log(factors)) + _TIE_DOUBT * (_TIED_SHARES > 0)
    return centre + quantiles(_TIED_SHARES[misfits.argmin()], shares) / factor


def _times(feature: TemporalFeature, seconds: Doubles, rng: np.random.Generator) -> Column:
    """Dates or times near these, moved so as to fall evenly on the hours and weekdays that it tells apart."""
    day, span = 86_400, np.fmax.reduce(seconds) - np.fmin.reduce(seconds)
    cycle = max((each for each in feature.periods if each <= min(7 * day, span / 4)), default=0)
    if cycle:
        seconds = seconds // cycle * cycle + cycle * rng.permutation(_shares(len(seconds)))
    if feature.periods and day not in feature.periods:  # it has seen only whole days
        seconds = seconds // day * day
    return np.asarray((1e6 * seconds).astype(feature.kind.dtype))


def _codes(feature: Feature, profile: ColumnProfile | None, count: int) -> Indices:
    """Codes in their shares, falling. So the first level is last, since a correlation is with having it."""
    (size,), missing = feature.code_sizes, feature.missing_code
    # A category's levels are in order of frequency, which is taken to follow Zipf's law.
    odds = np.append(0, 1 / np.arange(1, size) if feature.kind is Kind.CATEGORY else np.ones(size - 1))
    odds[max(missing, 0)] = 0
    if profile and profile.rows:
        *counts, others, unknown = profile.counts
        odds[list(profile.codes)] = 0
        odds *= others / (odds.sum() or 1)
        odds[list(profile.codes)], odds[0] = counts, unknown
        odds[max(missing, 0)] += profile.missing
    order = np.append(np.arange(size)[:0:-1], 0)
    ends = np.cumsum(odds[order])
    return np.asarray(order[ends.searchsorted(_shares(count) * ends[-1])])
