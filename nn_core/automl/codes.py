"""Finding which whole numbers are codes, and which codes and pairs of them deserve target statistics.

A small pilot network learns what it can from quantities and from categories with few levels. A key is worth
having if the pilot's errors on some rows predict its errors on other rows of the same cell.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.automl.defaults import usual_settings
from nn_core.data.columns import Doubles, Kind, kind_of
from nn_core.features.encoder import Encoder
from nn_core.features.kinds import Feature
from nn_core.features.kinds.category import MAX_LEVELS
from nn_core.features.kinds.number import LARGEST_CODE, NumberFeature
from nn_core.features.statistics import Key, Signals, Statistics
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.kernels.statistics import CODE_SPAN
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.binning import fine_embeddings
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import read_only
from nn_core.training.cross_fitting import LEAST_ROWS, Tally, out_of_part, parts_of
from nn_core.training.dataset import Prepared
from nn_core.training.trainer import Subset, Trainer

_FEW_LEVELS = 20  # below which a column's order cannot be told from chance
_MANY_LEVELS = 50  # from which a network does not simply learn each level
_RECURRING = 0.5  # of the rows, at the least, have a value that another has too
_RISING = 0.9  # of the rows have the highest value yet, in a column that tells the time
_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_CELLS = 200, 200_000, 1 << 22
_MOST_COLUMNS, _MOST_PAIRS = 64, 48  # that are tested
_MOST_KEYS, _MOST_VALUES = 48, 1 << 26  # the latter in all the rows of a fold
_SMOOTHINGS = (0.5, 4.0, 32.0)
_LEAST_SCALE = 0.05
_ORDER_EVIDENCE = 2.0  # standard errors, that neighbouring values are alike: the code is a quantity too
_UNORDERED_GAIN = 0.1
_CORRELATED = 0.7  # with a quantity, which makes a number one too, as distance goes with time in the air
_COMMONEST_SHARE = 0.5  # of the rows, above which one value leaves the others too rare to show an order

_PILOT_LAYERS = (Layer(32, "silu"), Layer(32, "silu"))
_PILOT_EPOCHS, _PILOT_BATCH, _PILOT_ROWS = 4, 64, 200_000


class _Evidence(NamedTuple):
    """How well each row's values are predicted by the means of its cell in the other parts."""

    gain: float  # the share of their squares that is explained
    strength: float  # in standard errors

    @property
    def is_strong(self) -> bool:
        """Enough to take a number for a code, or to use statistics at all."""
        return self.gain >= 0.004 and self.strength >= 4

    @property
    def is_useful(self) -> bool:
        """Enough to add a key to others."""
        return self.gain >= 0.0005 and self.strength >= 2


@dataclass(frozen=True, eq=False)
class _Column:
    """A column that is or could be a code, with its codes in the sampled rows."""

    feature: Feature  # as it would be if it were one
    codes: Indices
    levels: int

    @property
    def is_number(self) -> bool:
        return isinstance(self.feature, NumberFeature)


class Codes(NamedTuple):
    encoder: Encoder  # with the numbers that proved to be codes marked so
    statistics: Statistics | None  # its keys, with no cells yet


def find_codes(encoder: Encoder, data: Prepared) -> Codes:
    """Numbers whose kind or direction the caller gave stay quantities."""
    size = min(len(data.rows), _MOST_SAMPLE, max(_SAMPLE_CELLS // data.examples.x.shape[1], _LEAST_SAMPLE))
    rows = np.sort(np.random.default_rng(0).choice(data.rows, size, replace=False))
    columns = list(islice(_candidates(encoder, data, rows), _MOST_COLUMNS)) if size >= _LEAST_SAMPLE else []
    if not any(each.levels >= (_FEW_LEVELS if each.is_number else _MANY_LEVELS) for each in columns):
        return Codes(encoder, None)

    signals = Signals.fit(data.truth[rows])
    targets, parts = signals.of(data.truth[rows]), parts_of(data)[rows]
    errors = targets - _pilot_answers(encoder, data, rows, targets)
    singles = {each: _test([each], parts, errors) for each in columns if each.levels >= _MANY_LEVELS}
    strong = [each for each, found in singles.items() if found.is_strong]
    # The pilot has a bin for each of a few values, so those are tested on the target itself.
    unordered = [
        each
        for each in columns
        if each.is_number and each.levels >= _FEW_LEVELS and not _may_be_ordered(each, targets)
        if each in strong or _test([each], parts, targets).gain >= _UNORDERED_GAIN
    ]
    coded = [each for each in columns if each in strong or each in unordered or not each.is_number]
    keys = _choose_keys(columns, coded, singles, parts, errors)
    keys = keys[: min(_MOST_KEYS, max(_MOST_VALUES // (len(data.rows) * (len(signals) + 1)), 4))]

    used = {each.feature.name: each.feature for each in (*coded, *(each for key in keys for each in key))}
    for each in _unrelated(unordered, encoder, data.examples.x, rows):
        used[each.feature.name] = msgspec.structs.replace(each.feature, is_quantity=False)
    features = [used.get(feature.name, feature) for feature in encoder.features]
    if any(each.name in used and isinstance(each, NumberFeature) for each in features):
        encoder = Encoder.fit(features, data.source.inputs)
    return Codes(encoder, _statistics(encoder, signals, keys, parts, targets) if keys else None)


def as_quantities(shape: Architecture, encoder: Encoder, *, all_of_them: bool) -> Architecture:
    """The network, less its embeddings of codes that are quantities too: all, or those that bins serve."""
    numeric = {feature.name for feature in encoder.numeric}
    both = {
        column
        for column, name in enumerate(encoder.owners()[shape.inputs :], shape.inputs)
        if name in numeric
    }
    embeddings = (
        _unread(each) if each.column in both and (all_of_them or each.levels <= _MANY_LEVELS) else each
        for each in shape.embeddings
    )
    return msgspec.structs.replace(shape, embeddings=tuple(embeddings))


def with_statistics(shape: Architecture, statistics: Statistics) -> Architecture:
    """The network as it reads statistics. They replace embeddings of many levels, which overfit sooner."""
    added, keyed = statistics.inputs - shape.inputs, {slot for key in statistics.keys for slot in key.slots}
    kept = (
        _unread(each) if each.column - shape.inputs in keyed and each.levels > _MANY_LEVELS else each
        for each in shape.embeddings
    )
    moved = (
        each if each.knots else msgspec.structs.replace(each, column=each.column + added) for each in kept
    )
    return msgspec.structs.replace(shape, inputs=statistics.inputs, embeddings=tuple(moved))


def _unread(embedding: Embedding) -> Embedding:
    return Embedding(embedding.column, embedding.levels, width=0)


def _candidates(encoder: Encoder, data: Prepared, rows: Indices) -> Iterator[_Column]:
    """The categories, and then the columns of whole numbers that recur."""
    slot = encoder.numbers
    for feature in encoder.coded:
        if len(sizes := feature.code_sizes) == 1 and sizes[0] <= CODE_SPAN:
            yield _Column(feature, data.examples.x[rows, slot].astype(np.int64), sizes[0] - 1)
        slot += len(sizes)
    dates = [each for each in data.source.inputs.values() if kind_of(each) is Kind.DATE]
    clocks = [each[rows] for each in (data.times, *dates) if isinstance(each, np.ndarray)]
    for feature in encoder.features:
        if isinstance(feature, NumberFeature) and not (
            feature.direction or feature.name in data.source.forced
        ):
            column = np.asarray(data.source.inputs[feature.name])
            codes = _recurring_whole_numbers(column[data.rows])
            if codes and not any(_rises_with(clock, column[rows]) for clock in clocks):
                as_code = msgspec.structs.replace(feature, codes=codes)
                yield _Column(as_code, as_code.to_codes(column[rows])[0][:, 0], len(codes))


def _recurring_whole_numbers(column: NDArray[Any]) -> tuple[int, ...]:
    values = column[~np.isnan(column)].astype(np.float64)
    if (values != np.floor(values)).any() or np.abs(values).max(initial=0) > LARGEST_CODE:
        return ()
    distinct, counts = np.unique(values, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= LEAST_ROWS), MAX_LEVELS)]
    if len(kept) < 2 or counts[kept].sum() < _RECURRING * len(values):
        return ()
    return tuple(np.sort(distinct[kept]).astype(np.int64).tolist())


def _rises_with(times: NDArray[Any], values: NDArray[Any]) -> bool:
    """Whether a number tells the time, as a year does. Later rows would hold values that have no code."""
    known = (times == times) & (values == values)
    in_order = values[known][np.lexsort((values[known], times[known]))]
    return len(in_order) > 1 and bool((in_order[1:] >= np.maximum.accumulate(in_order)[:-1]).mean() > _RISING)


def _pilot_answers(encoder: Encoder, data: Prepared, rows: Indices, targets: Doubles) -> Doubles:
    numbers = encoder.numbers
    few = [slot for slot, size in enumerate(encoder.code_sizes) if size <= _MANY_LEVELS]
    if not numbers + len(few):
        return np.zeros_like(targets)
    x = data.examples.x[rows].take([*range(numbers), *(numbers + slot for slot in few)], axis=1)
    levels = [Embedding(column, encoder.code_sizes[slot]) for column, slot in enumerate(few, numbers)]
    bins = fine_embeddings(x[:, :numbers], most_stretches=1)
    layers = (*_PILOT_LAYERS, Layer(targets.shape[1], "linear"))
    network = Initialiser().draw(Architecture(numbers, layers, (*levels, *bins), gated=True))
    settings = usual_settings(
        warmup=0.0,
        batch_size=min(_PILOT_BATCH, len(rows) // 50),
        max_rows=min(_PILOT_EPOCHS * len(rows), _PILOT_ROWS),
    )
    y, weights = targets.astype(np.float32, order="C"), np.zeros(0, np.float32)
    examples = Examples(read_only(x), read_only(y), read_only(weights))
    Trainer(network, settings, Subset(examples, np.arange(len(rows))), classifies=False).complete()
    answers = np.zeros(targets.shape)
    network.add_answers(answers, 1.0, 1.0, examples.x, np.arange(len(rows)))
    return answers


def _tally(key: Sequence[_Column], parts: Indices, values: Doubles) -> Tally:
    first, second = key[0].codes, key[-1].codes
    cells = first if len(key) == 1 else first * (second.max() + 1) + second
    if cells.max() > len(cells):
        cells = np.unique(cells, return_inverse=True)[1]
    sums, counts = out_of_part(cells, parts, values)
    return Tally(sums, counts * (first > 0) * (second > 0))


def _explained(key: Sequence[_Column], parts: Indices, values: Doubles) -> Doubles:
    """The best prediction of each row's values from its cell in the other parts; zeros if none helps."""
    tally, best, most = _tally(key, parts, values), np.zeros_like(values), 0.0
    for smoothing in _SMOOTHINGS:
        means = tally.means(smoothing)
        if (agreement := _dot(means, values)) > 0:
            slope = agreement / _dot(means, means)
            if slope * agreement > most:
                best, most = slope * means, slope * agreement
    return best


def _test(key: Sequence[_Column], parts: Indices, values: Doubles) -> _Evidence:
    products = np.einsum("ij,ij->i", _explained(key, parts, values), values)
    if (total := float(products.sum())) <= 0:
        return _Evidence(0.0, 0.0)
    # Each pair of rows in a cell is counted twice, once for each of them.
    return _Evidence(total / _dot(values, values), total / (2 * _dot(products, products)) ** 0.5)


def _may_be_ordered(column: _Column, targets: Doubles) -> bool:
    """Whether a value's mean target resembles that of the next values, or of a wider stretch around it."""
    tally = Tally.of(column.codes, targets, column.levels + 2)
    if tally.counts[1:-1].max() > _COMMONEST_SHARE * tally.counts[1:-1].sum():
        return True
    means = tally.means(1.0)[1:-1]
    means -= means.mean(axis=0)
    for reach in (1, max(2, column.levels // 16)):
        sums = np.cumsum(np.pad(means, ((1, reach), (0, 0))), axis=0)
        products = np.einsum("ij,ij->i", means, sums[reach + 1 :] - sums[1:-reach])
        if products.sum() > _ORDER_EVIDENCE * np.sqrt(_dot(products, products)):
            return True
    return False


def _unrelated(columns: Sequence[_Column], encoder: Encoder, x: Floats, rows: Indices) -> Iterator[_Column]:
    """Those of the columns that neither rise nor fall with any number outside them."""
    if not columns:
        return
    owners = encoder.owners()[: encoder.numbers]
    others = ~np.isin(owners, [each.feature.name for each in columns])
    numbers = x[rows, : encoder.numbers]
    numbers -= numbers.mean(axis=0)
    numbers /= np.linalg.norm(numbers, axis=0).clip(min=1e-30)
    for each in columns:
        correlations = np.einsum("i,ij->j", numbers[:, owners.index(each.feature.name)], numbers)
        if np.abs(correlations[others]).max(initial=0) < _CORRELATED:
            yield each


def _choose_keys(
    columns: Sequence[_Column],
    coded: Sequence[_Column],
    singles: dict[_Column, _Evidence],
    parts: Indices,
    errors: Doubles,
) -> list[tuple[_Column, ...]]:
    """The keys that explain some of the errors: single codes, then pairs, each with the best first."""
    gains = {each: singles[each].gain if each in singles else 0.0 for each in columns}
    ranked = sorted(columns, key=lambda each: (each not in coded, -gains[each], -each.levels))
    found: dict[tuple[_Column, ...], _Evidence] = {
        (each,): singles[each] for each in ranked if each in singles and each in coded
    }
    pairs = [
        pair
        for pair in sorted(combinations(ranked, 2), key=lambda pair: ranked.index(pair[1]))
        if pair[0] in coded and max(each.levels for each in pair) >= _MANY_LEVELS
    ]
    beyond: dict[tuple[_Column, ...], _Evidence] = {}
    for pair in pairs[:_MOST_PAIRS]:
        left = errors
        for each in pair:
            left = left - _explained([each], parts, left)
        beyond[pair] = _test(pair, parts, left)
    found |= sorted(beyond.items(), key=lambda item: -item[1].gain)
    if not any(each.is_strong for each in found.values()):
        return []
    # A pair must explain what its two columns do not, or else join two useful ones: how often those meet
    # says something too.
    return [
        key
        for key, evidence in found.items()
        if evidence.is_useful or all(each in singles and singles[each].is_useful for each in key)
    ]


def _statistics(
    encoder: Encoder, signals: Signals, keys: Sequence[Sequence[_Column]], parts: Indices, targets: Doubles
) -> Statistics:
    owners, described = encoder.owners()[encoder.numbers :], []
    for key in keys:
        scale = max(float(_tally(key, parts, targets).means().std()), _LEAST_SCALE)
        first, second = (owners.index(each.feature.name) for each in (key[0], key[-1]))
        described.append(Key((first, second), scale))
    empty = np.zeros(0), np.zeros((0, len(signals) + 1), np.float32)
    return Statistics(encoder.numbers, signals, tuple(described), *empty)


def _dot(first: Doubles, second: Doubles) -> float:
    """Without BLAS, whose idle threads would spin for longer than this takes."""
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))
