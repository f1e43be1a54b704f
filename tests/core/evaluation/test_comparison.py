"""The arithmetic behind comparing two models."""

import numpy as np
import pytest

from nn_core.data.hashing import row_hashes
from nn_core.data.known_rows import KnownRows, share_known
from nn_core.evaluation.comparison import Difference, Estimate


@pytest.mark.parametrize("count", [300, 20_000, 1_000_000])
def test_every_training_row_is_recognised_and_a_tenth_of_others(count):
    own, others = (row_hashes({"x": np.arange(start, start + count)}) for start in (0, count))
    known = KnownRows.of(("x",), own)
    assert not known.sort(own)[1].any() and len(known.bits) < 310_000
    matches, new = (int(each.sum()) for each in known.sort(others))
    assert matches / (matches + new) == pytest.approx(0.1, abs=0.04) and share_known(matches, new) == 0


def test_the_filters_bits_never_change():
    assert KnownRows.of(("x",), np.arange(1, 9, dtype=np.uint64)).bits.hex() == "64da681857"


def test_standard_errors_match_the_spread_over_many_samples():
    random = np.random.default_rng(0)
    first, extra, weights = random.exponential(size=(3, 2000, 200))
    ratios = np.array([Estimate.ratio(a, a + b, w) for a, b, w in zip(first, extra, weights, strict=True)])
    assert ratios[:, 1].mean() == pytest.approx(ratios[:, 0].std(), rel=0.06)
    roots = [Difference.of(a, a + b - 0.5 * a).rooted() for a, b in zip(first, extra, strict=True)]
    spread = np.std([each.second - each.first for each in roots])
    assert np.mean([each.error for each in roots]) == pytest.approx(spread, rel=0.06)
