"""Finding the date column, if there is one, that a table's rows are in order of."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Kind, Table, kind_of

_LEAST_ROWS, _LEAST_DATES = 30, 5
_MOST_MISSING = 0.05
_EXAMINED_ROWS = 200_000
# Of the steps from a row to the next, the share that go one way. Series of four dates, end to end, have 3/4.
_ONE_WAY, _ONE_WAY_IN_GROUPS = 0.7, 0.9
_DEVIATIONS = 4.5  # from an even share. Steps in a shuffled table vary less than the coin tosses assumed.


def ordering_column(table: Table) -> str | None:
    """The date column that rises or falls from row to row, overall or within another column's groups."""
    dates = {
        name: column[:_EXAMINED_ROWS]
        for name, column in table.items()
        if isinstance(column, np.ndarray) and kind_of(column) is Kind.DATE and _can_show_order(column)
    }
    shares = {name: _one_way_share(column) for name, column in dates.items()}
    if shares and max(shares.values()) >= _ONE_WAY:
        return max(shares, key=lambda name: shares[name])
    for groups in _groupings(table) if dates else ():
        order = np.argsort(groups, kind="stable")
        for name, column in dates.items():
            if _one_way_share(column[order], groups[order]) >= _ONE_WAY_IN_GROUPS:
                return name
    return None


def _can_show_order(dates: NDArray[Any]) -> bool:
    present = dates[~np.isnat(dates)]
    enough = len(present) >= max(_LEAST_ROWS, (1 - _MOST_MISSING) * len(dates))
    return enough and len(np.unique(present)) >= _LEAST_DATES


def _groupings(table: Table) -> Iterator[NDArray[Any]]:
    """The columns that could say whose series a row belongs to."""
    for column in table.values():
        part = column[:_EXAMINED_ROWS]
        if isinstance(part, Categories):
            yield part.codes
        elif kind_of(part) in (Kind.NUMBER, Kind.BOOLEAN) and not (np.floor(part * 1.0) < part).any():
            yield part


def _one_way_share(dates: NDArray[Any], groups: NDArray[Any] | None = None) -> float:
    """The share of changes of date, within groups, that go the commoner way; 0 if chance could explain it."""
    present = ~np.isnat(dates)
    steps = np.diff(dates[present]).astype(np.int64)
    if groups is not None:
        steps = steps[groups[present][1:] == groups[present][:-1]]
        if len(steps) < len(dates) / 4:  # the groups are mostly single rows
            return 0.0
    changes, commoner = np.count_nonzero(steps), max(np.sum(steps > 0), np.sum(steps < 0))
    is_sorted = groups is None and commoner == changes >= _LEAST_DATES - 1
    is_clear = commoner - changes / 2 > _DEVIATIONS * math.sqrt(changes) / 2
    return float(commoner / changes) if is_sorted or is_clear else 0.0
