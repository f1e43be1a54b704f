"""From typed columns to the float32 rows that networks read. Training and prediction share it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import (
    UNNAMED,
    Kind,
    Table,
    all_finite,
    as_categories,
    place,
    row_count,
)
from nn_core.data.vocabulary import Vocabulary, without_gap_words
from nn_core.errors import InputError, listed, quoted
from nn_core.features.kinds import Feature, StoredFeature
from nn_core.features.kinds.vector import VectorFeature
from nn_core.features.terms import Terms, bags_of, joined_bags
from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices
from nn_core.kernels.scaling import scale

_BLOCK_CELLS = 1 << 17  # a block's float64 temporaries stay in cache
_SAMPLE_CELLS = 1 << 22
_SAMPLE_ROWS = 2000  # at the least
_NO_SLOTS = np.zeros(0, np.int64)
_LARGEST = float(np.finfo(np.float32).max)


def fitting_bytes(rows: int, numbers: int) -> int:
    """The peak memory of `Encoder.fit`: several float64 copies of its sample."""
    return 48 * min(rows * numbers, max(_SAMPLE_CELLS, _SAMPLE_ROWS * numbers))


class Encoded(NamedTuple):
    x: Floats
    unknown: dict[str, int]  # per column, how many values the model has no level for
    bags: Bags = NO_BAGS  # to which the last values of each row point

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + self.bags.nbytes


class Scaling(msgspec.Struct, frozen=True, dict=True):
    """Robust scaling with a soft clip, after Holzmüller, Grinsztajn and Steinwart (2024)."""

    centres: np.ndarray
    factors: np.ndarray
    # The numbers that were sometimes missing in training. Each gets a missing-value indicator.
    with_missing: tuple[int, ...] = msgspec.field(name="gappy")

    @classmethod
    def fit(
        cls,
        sample: NDArray[np.float64],
        spans: NDArray[np.float64],
        with_missing: Sequence[int],
        rounding: NDArray[np.float64] | float = 0.0,
    ) -> Self:
        """A spread within a number's `rounding` counts as none, so that it is not magnified."""
        ordered = np.sort(np.ascontiguousarray(sample.T), axis=1)  # NaN sorts last
        last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
        ranks = np.rint(last[:, None] * [0.25, 0.5, 0.75]).astype(int)
        low, median, high = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)).T
        # The spread is the geometric mean of the interquartile range, which ignores a long tail, and the
        # standard deviation, which a long tail dominates.
        robust = np.where(high > low + rounding, np.nan_to_num(high - low), spans / 2 * (spans > rounding))
        z = np.nan_to_num(ordered - median[:, None]) / np.maximum(robust, 1e-300)[:, None]
        spread = robust * np.sqrt(np.clip(np.clip(z, -100, 100).std(axis=1), 0.01, None))
        factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-300)
        return cls(median.copy(), factors, tuple(with_missing))

    def apply(self, raw: NDArray[np.float64], out: Floats, monotone: Indices = _NO_SLOTS) -> None:
        scale(raw, *self._arrays, monotone, out)

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.float64], NDArray[np.float64], Indices]:
        return (
            np.array(self.centres, float),
            np.array(self.factors, float),
            np.array(self.with_missing, np.int64),
        )


class Encoder(msgspec.Struct, frozen=True, dict=True):
    """A row is its numbers, then their missing-value indicators, then its codes, then its bags.

    Without `scaling`, as in a plain network, numbers pass through and none may be missing.
    """

    features: tuple[StoredFeature, ...]
    scaling: Scaling | None = None

    def __post_init__(self) -> None:
        if any(feature.width < 1 for feature in self.features):
            raise InputError("a column's width must be at least 1")
        for each in (feature for feature in self.features if feature.direction):
            is_one_number = each.kind in (Kind.NUMBER, Kind.BOOLEAN) and each.numbers == 1
            if abs(each.direction) != 1 or not is_one_number or each.code_sizes or each.terms:
                raise InputError(f"column {quoted(each.name)} cannot be increasing or decreasing")
        for each in (feature for feature in self.features if feature.gap_words):
            if each.kind not in (Kind.CATEGORY, Kind.TEXT):
                raise InputError(f"column {quoted(each.name)} holds no labels, so it can have no gap words")
        if self.scaling:
            count = self.number_starts[-1]
            shapes = {self.scaling.centres.shape, self.scaling.factors.shape}
            if shapes != {(count,)} or not all(0 <= index < count for index in self.scaling.with_missing):
                raise InputError("the scaling does not fit the columns")

    @classmethod
    def fit(cls, features: Sequence[Feature], table: Table) -> Self:
        bare, rows = cls(tuple(features)), row_count(table)
        count = bare.number_starts[-1]
        lowest, highest = np.full((2, count), np.nan)
        with_missing, sample = np.zeros(count, bool), []
        rng, share = np.random.default_rng(0), max(_SAMPLE_CELLS / max(count, 1), _SAMPLE_ROWS) / rows
        for _, raw in bare._blocks(table, 0):
            lowest, highest = np.fmin(lowest, np.fmin.reduce(raw)), np.fmax(highest, np.fmax.reduce(raw))
            with_missing |= np.isnan(raw).any(axis=0)
            sample.append(raw[rng.random(len(raw)) < share])
        with np.errstate(over="ignore"):  # a distance beyond the largest float is clipped like any other
            spans = np.nan_to_num(highest - lowest)
            gappy = np.flatnonzero(with_missing).tolist()
            scaling = Scaling.fit(np.concatenate(sample), spans, gappy, bare._rounding())
        return cls(bare.features, scaling)

    @cached_property
    def numeric(self) -> list[Feature]:
        """The features that fill number slots."""
        return [feature for feature in self.features if feature.numbers]

    @cached_property
    def coded(self) -> list[Feature]:
        """The features that fill code slots."""
        return [feature for feature in self.features if feature.code_sizes]

    @cached_property
    def terms(self) -> dict[str, Terms]:
        """The terms of each column that fills a bag slot."""
        return {feature.name: feature.terms for feature in self.features if feature.terms}

    @cached_property
    def term_weights(self) -> Floats:
        """The weights of each column's terms in turn."""
        weights = np.concatenate([each.weights for each in self.terms.values()], dtype=np.float32)
        weights.setflags(write=False)
        return weights

    @cached_property
    def code_sizes(self) -> list[int]:
        """For each code slot of a row, how many different codes there are."""
        return [size for feature in self.features for size in feature.code_sizes]

    @cached_property
    def numbers(self) -> int:
        """How many of a row's values are numbers."""
        return self.number_starts[-1] + (len(self.scaling.with_missing) if self.scaling else 0)

    @cached_property
    def width(self) -> int:
        """How many values a row has."""
        return self.numbers + len(self.code_sizes) + len(self.terms)

    @cached_property
    def directions(self) -> tuple[tuple[int, int], ...]:
        """The slot and the direction of each column that has one."""
        pairs = zip(self.number_starts, self.numeric, strict=False)
        return tuple((slot, feature.direction) for slot, feature in pairs if feature.direction)

    @cached_property
    def date_slots(self) -> list[int]:
        """The slot that holds each date's seconds."""
        pairs = zip(self.number_starts, self.numeric, strict=False)
        return [slot for slot, feature in pairs if feature.kind is Kind.DATE]

    @cached_property
    def monotone_slots(self) -> Indices:
        return np.array([slot for slot, _ in self.directions], np.int64)

    @cached_property
    def takes_rows(self) -> bool:
        """Whether a `RowEncoder` can be made of it."""
        return bool(self.scaling) and all(feature.takes_cells for feature in self.features)

    @cached_property
    def with_gap_words(self) -> list[str]:
        """The columns in which a label such as NA is a missing value."""
        return [feature.name for feature in self.features if feature.gap_words]

    @cached_property
    def number_starts(self) -> list[int]:
        """The first slot of each of `numeric`, and then the end of the last."""
        return list(accumulate((feature.numbers for feature in self.numeric), initial=0))

    @cached_property
    def vocabularies(self) -> list[Vocabulary]:
        return [each for feature in self.features for each in feature.vocabularies]

    def owners(self) -> list[str]:
        """The name of the column behind each value of a row."""
        names = [feature.name for feature in self.numeric for _ in range(feature.numbers)]
        indicators = [names[index] for index in self.scaling.with_missing] if self.scaling else []
        codes = [feature.name for feature in self.coded for _ in feature.code_sizes]
        return [*names, *indicators, *codes, *self.terms]

    def without_rounding(self, x: Floats, slots: Sequence[int]) -> Floats:
        """These `slots` of encoded rows, with 0 for a number that only rounding keeps from its median.

        A bin between two such values would magnify their difference. Further from 0, float32 hides it.
        """
        assert self.scaling
        limits = np.zeros(self.width, np.float32)
        limits[: self.number_starts[-1]] = self._rounding() * self.scaling.factors
        return np.where(np.abs(x) < limits[list(slots)], np.float32(0), x)

    def first_slots(self) -> dict[str, int]:
        """For each column, the index of its first value in a row."""
        return {name: slot for slot, name in reversed(list(enumerate(self.owners())))}

    def encode(self, table: Table, first_row: int = 0) -> Encoded:
        """Encode a table. `first_row` is its offset in a longer one, for the row numbers in errors."""
        if (matrix := self.ready_made(table)) is not None:
            return Encoded(matrix, {})
        table = self.bind(table)
        x = np.empty((row_count(table), self.width), np.float32)
        for rows, raw in self._blocks(table, first_row):
            if self.scaling:
                self.scaling.apply(raw, x[rows], self.monotone_slots)
            else:
                problem = "a plain network needs a number that fits 32 bits here"
                self._refuse(~(np.abs(raw) <= _LARGEST), raw, first_row + rows.start, problem)
                x[rows] = raw
        unknown, start = {}, self.numbers
        for feature in self.coded:
            codes, count = feature.to_codes(table[feature.name])
            x[:, start : start + codes.shape[1]] = codes
            start += codes.shape[1]
            if count:
                unknown[feature.name] = count
        return Encoded(x, unknown, self.fill_bags(table, x))

    def fill_bags(self, table: Table, x: Floats) -> Bags:
        """Make a bag of each distinct text, and write the indices of each row's bags to the end of it."""
        if not self.terms:
            return NO_BAGS
        columns, first = [], 0
        for slot, (name, terms) in enumerate(self.terms.items(), -len(self.terms)):
            column = as_categories(table[name])
            used, indices = np.unique(column.codes, return_inverse=True)
            columns.append((terms, [column.levels[code] if code >= 0 else None for code in used.tolist()]))
            x[:, slot] = first + indices
            first += len(used)
        return bags_of(columns, self.term_weights)

    def joined(self, parts: Sequence[Encoded]) -> Encoded:
        """The rows of several encoded tables, one after another."""
        if len(parts) == 1:
            return parts[0]
        unknown = sum((Counter(part.unknown) for part in parts if part.unknown), Counter[str]())
        x = np.concatenate([part.x for part in parts])
        if not self.terms:
            return Encoded(x, unknown)
        firsts = np.cumsum([0, *(len(part.bags.starts) - 1 for part in parts[:-1])])
        x[:, -len(self.terms) :] += np.repeat(firsts, [len(part.x) for part in parts])[:, None]
        return Encoded(x, unknown, joined_bags([part.bags for part in parts]))

    def ready_made(self, table: Mapping[str, Any]) -> Floats | None:
        """A plain network's matrix, where it is already just what encoding would give."""
        matrix = None if self.scaling or len(table) > 1 else table.get(UNNAMED)
        if (
            isinstance(matrix, np.ndarray)
            and matrix.dtype == np.float32
            and matrix.shape[1:] == (self.numbers,)
        ):
            return np.ascontiguousarray(matrix) if all_finite(matrix) else None
        return None

    def bind(self, table: Table) -> Table:
        """Columns bind by name. A bare matrix has no names, so it binds by position."""
        matrix = table.get(UNNAMED)
        if len(table) == 1 and isinstance(matrix, np.ndarray) and self.features[0].name != UNNAMED:
            ends = list(accumulate(feature.width for feature in self.features))
            VectorFeature(UNNAMED, ends[-1]).checked(matrix)
            parts = np.split(matrix.reshape(len(matrix), -1), ends[:-1], axis=1)
            table = {f.name: p if f.width > 1 else p[:, 0] for f, p in zip(self.features, parts, strict=True)}
        if absent := [feature.name for feature in self.features if feature.name not in table]:
            unused = table.keys() - {feature.name for feature in self.features}
            raise InputError(
                f"no column {listed(absent)}; unused columns: {listed(sorted(unused)) or 'none'}"
            )
        bound = {feature.name: feature.checked(table[feature.name]) for feature in self.features}
        return bound | {name: without_gap_words(as_categories(bound[name])) for name in self.with_gap_words}

    def _rounding(self) -> NDArray[np.float64]:
        return np.array([each for feature in self.numeric for each in feature.rounding])

    def _blocks(self, table: Table, first_row: int) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        total, count = row_count(table), self.number_starts[-1]
        height = max(_BLOCK_CELLS // max(count, 1), 256)
        for start in range(0, total, height):
            rows = slice(start, min(start + height, total))
            raw = np.empty((rows.stop - start, count))
            for feature, first in zip(self.numeric, self.number_starts, strict=False):
                raw[:, first : first + feature.numbers] = feature.to_numbers(table[feature.name][rows])
            self._refuse(
                np.isinf(raw), raw, first_row + start, "give a finite number, or leave the cell empty"
            )
            yield rows, raw

    def _refuse(self, invalid: NDArray[np.bool_], raw: NDArray[Any], first_row: int, remedy: str) -> None:
        if np.count_nonzero(invalid):
            row, column = np.argwhere(invalid)[0]
            value = "a missing value" if np.isnan(raw[row, column]) else raw[row, column]
            raise InputError(f"{place(self.owners()[column], first_row + row)} holds {value}: {remedy}")
