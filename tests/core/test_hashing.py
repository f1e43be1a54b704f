"""Rows are recognised by their values, however those are typed, ordered or spelled."""

import numpy as np

from nn_core.data.columns import as_table
from nn_core.data.hashing import row_hashes


def hashes(**columns):
    return row_hashes(as_table(columns)).tolist()


def test_order_types_and_spellings_do_not_matter():
    days = np.array(["2024-01-01", "NaT"], "M8[D]")
    one = hashes(n=[3, 0], x=[0.1, None], c=["Red wine", None], b=[True, False], d=days)
    other = hashes(
        d=days.astype("M8[ns]"),
        b=["TRUE", "0"],
        c=[" red  WINE", ""],
        x=np.array([0.1, np.nan], np.float32),
        n=["3.0", -0.0],
    )
    assert one == other


def test_rows_that_differ_get_different_hashes():
    grid = np.indices((60, 60, 60)).reshape(3, -1)
    assert len(set(hashes(a=grid[0], b=grid[1], c=grid[2]))) == 60**3
    assert len(set(hashes(v=grid.T))) == 60**3
    assert len(set(hashes(a=["3", "03", "x", None, "nan"]))) == 5
    assert len(set(hashes(a=[1_700_000_000, 1_700_000_001, 1e300, 1e301, 1e-300, 0]))) == 6


def test_the_hash_never_changes():
    assert hashes(n=[1.5], c=["red"], d=np.array(["2024-01-01"], "M8[D]")) == [4627740470368872575]
