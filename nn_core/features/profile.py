"""How one column was distributed in training, as counts in bins. No row's own value is kept."""

import math
from itertools import pairwise
from typing import Annotated, Self, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.kernels.bins import BINS
from nn_core.kernels.layout import Indices

Ties: TypeAlias = dict[str, float]  # a column's rank correlations with some others, by their names
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]  # a model file may have been edited
_Score = Annotated[float, msgspec.Meta(ge=-1000, le=1000)]
# A column's ranks within a group of rows, as normal scores: their mean, their slope on a factor that the
# group's columns share, and the deviation of the rest.
GroupScores: TypeAlias = tuple[_Score, _Score, _Score]

_LEAST_ROWS = 5  # in a bin of quantities
_FEW_CODES = 20  # with no more, each has a bin
_COMMON_ROWS = 10
_WIDE_GAP = 0.5  # standard deviations
_PRECISION = 1e-5  # of a reading, as a share of the column's range
_MARGIN = 0.5  # how far beyond an end of the range is far out, as a share of that end's way from the median


class ColumnProfile(msgspec.Struct, frozen=True, omit_defaults=True):
    """The counts of a sample of a column's readings. See `kernels/readings.py` for what those are.

    Quantities have a bin below, between and above their `edges`. Codes have one for each of `codes`, then one
    for all other known codes, then one for code 0, which stands for values that are new or very rare.
    """

    counts: tuple[_Count, ...] = ()
    missing: _Count = 0  # at least 1 if any training row had no value
    edges: tuple[float, ...] = ()
    values: tuple[float, ...] = ()  # a round number near the median of each bin of quantities
    bounds: tuple[float, float] | None = None  # the range of all the training rows, rounded outwards
    codes: tuple[_Count, ...] = ()
    moves_on: bool = False  # whether it is a counter or a date, whose later values are bound to be higher
    importance: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # its share of what moves the answers
    ties: Ties = {}
    by_group: tuple[GroupScores, ...] = ()  # for each of the `DataProfile`'s groups, or for none

    @classmethod
    def of_quantities(cls, sample: Doubles, lowest: float, highest: float) -> Self:
        """Bins of about equal counts, in which a value that many rows share stands alone."""
        ordered = np.sort(sample[~np.isnan(sample)])
        if not (count := len(ordered)):
            return cls((0,), len(sample))
        picked, times = np.unique(ordered[np.arange(1, BINS - 1) * count // (BINS - 1)], return_counts=True)
        found = np.union1d(ordered.searchsorted(picked), ordered.searchsorted(picked[times > 1], "right"))
        cuts = [0]
        for cut in found.tolist():
            if cuts[-1] + _LEAST_ROWS <= cut <= count - _LEAST_ROWS:
                cuts.append(cut)
        bins = [ordered[start:end] for start, end in pairwise([*cuts, count])]
        gaps = [float(above[0] - below[-1]) for below, above in pairwise(bins)]
        blur = min(gaps, default=highest - lowest) / 1000  # of a reading
        wide = _WIDE_GAP * float((ordered / (scale := np.abs(ordered).max() or 1)).std() * scale)
        counts, edges, values, spare = [len(bins[0])], [], [_near_median(bins[0], blur)], BINS - len(bins)
        for (below, above), gap in zip(pairwise(bins), gaps, strict=True):
            # An edge keeps clear of its neighbours, so that rounding moves no value across it.
            low, high = float(below[-1]), float(above[0])
            if spare and gap > wide and (low == below[-_LEAST_ROWS] or high == above[_LEAST_ROWS - 1]):
                # Without an empty bin between 0 and 1, a shift to 0.3 and 1.3 would not show.
                edges += [
                    roundest(low + wide / 8, low + wide / 3),
                    roundest(high - wide / 3, high - wide / 8),
                ]
                counts, values, spare = [*counts, 0], [*values, roundest(*edges[-2:])], spare - 1
            else:
                edges.append(roundest(low + gap / 4, high - gap / 4))
            counts.append(len(above))
            values.append(_near_median(above, blur))
        reach, slack = (highest - lowest) / 20, _PRECISION * (highest - lowest)
        bounds = roundest(lowest - reach, lowest + slack), roundest(highest - slack, highest + reach)
        return cls(tuple(counts), len(sample) - count, tuple(edges), tuple(values), bounds)

    @classmethod
    def of_codes(cls, sample: Doubles, totals: Indices) -> Self:
        """`totals` says how many of all the training rows have each code."""
        kept = np.flatnonzero(totals[1:]) + 1
        # A row whose code is known only thanks to that row stands for a later one with a new value.
        needed = 2 if totals[0] or len(kept) >= _FEW_CODES else 1
        sample = np.where(np.isin(sample, np.flatnonzero(totals <= needed)), 0, sample)
        if len(kept) > _FEW_CODES:
            # Counted on the rows that chose them, the commonest codes would seem commoner than they are.
            choosing, sample = np.array_split(np.random.default_rng(0).permutation(sample), 2)
            seen = np.bincount(choosing[choosing > 0].astype(int), minlength=len(totals))
            kept = np.argsort(-seen, kind="stable")[: min(BINS - 2, np.count_nonzero(seen >= _COMMON_ROWS))]
        bare = cls(codes=tuple(kept.tolist()))
        present = sample[~np.isnan(sample)].astype(int)
        counts = np.bincount(bare.code_bins(len(totals))[present], minlength=len(kept) + 2)
        return cls(tuple(counts.tolist()), len(sample) - len(present), codes=bare.codes)

    def code_bins(self, size: int) -> NDArray[np.uint8]:
        """The bin of each of `size` codes."""
        bins = np.full(size, len(self.codes), np.uint8)
        bins[list(self.codes)], bins[0] = np.arange(len(self.codes)), len(self.codes) + 1
        return bins

    def fits(self, code_size: int) -> bool:
        """Whether it is whole, for a column of this many codes, or of quantities if that is 0."""
        if code_size:
            in_range = all(0 < code < code_size for code in self.codes)
            return in_range and not self.edges and len(self.codes) + 2 == len(self.counts) <= BINS
        sized = len(self.edges) + 1 == len(self.counts) <= BINS and len(self.values) in (0, len(self.counts))
        return sized and not self.codes and list(self.edges) == sorted(self.edges)

    @property
    def rows(self) -> int:
        """How many rows were counted."""
        return sum(self.counts) + self.missing

    @property
    def missing_share(self) -> float:
        return self.missing / max(self.rows, 1)

    @property
    def usual_range(self) -> tuple[float, float]:
        """The values beyond which one is far outside the training rows'."""
        if not (self.bounds and (middle := self.quantiles(1))):
            return -math.inf, math.inf
        (low, high), least = self.bounds, (self.bounds[1] - self.bounds[0]) / 10
        return low - _MARGIN * max(middle[0] - low, least), high + _MARGIN * max(high - middle[0], least)

    def quantiles(self, count: int) -> tuple[float, ...]:
        """Quantities that each stand for an equal share of those that were not missing."""
        ends = np.cumsum(self.counts)
        places = ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])
        return tuple(self.values[place] for place in places) if self.values else ()


def _near_median(ordered: Doubles, blur: float) -> float:
    skipped = 2 * (len(ordered) - 1) // 5
    return roundest(float(ordered[skipped]) - blur, float(ordered[-1 - skipped]) + blur)


def roundest(low: float, high: float) -> float:
    """A number with few digits between two others."""
    middle = low / 2 + high / 2
    if not 0 < high - low < math.inf:
        return middle
    digits = -math.floor(math.log10(high - low))
    return next((r for d in (digits - 1, digits) if low <= (r := round(middle, d)) <= high), middle) + 0.0
