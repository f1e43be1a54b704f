"""Columns of numbers and of booleans, and telling a column of ids from one of quantities."""

import re
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Column, Kind, kind_of
from nn_core.features.kinds.base import Feature, Unusable, without_variation

_ID_NAME = re.compile(r"(^|[\W_])(?i:id|index|key|uuid|no|row)$|[a-z](Id|ID)$|^Unnamed: ")
# These also name measurements, so they mark an id only in a column that counts the rows.
_COUNTER_NAME = re.compile(r"(id|idx|no|nr|num|number|serial|seq|obs|record|rownames|#)\W*$", re.IGNORECASE)
_DISTINCT = 0.98  # of an id's values, since a few rows may be there twice


class NumberFeature(Feature, frozen=True, tag=Kind.NUMBER.value):
    """A quantity, which fills one number slot."""

    kind: ClassVar[Kind] = Kind.NUMBER
    has_unit: ClassVar[bool] = True
    takes_cells: ClassVar[bool] = True

    @classmethod
    def fit(cls, name: str, column: Column, *, forced: bool) -> Self | Unusable:
        values = np.asarray(column)
        if unusable := without_variation(values):
            return unusable
        if not forced and _is_id(name, values):
            return Unusable("an id: a different whole number in each row")
        return cls(name)


class BooleanFeature(Feature, frozen=True, tag=Kind.BOOLEAN.value):
    """True or false, which fills one number slot with 1 or 0."""

    kind: ClassVar[Kind] = Kind.BOOLEAN
    takes_cells: ClassVar[bool] = True


def counts_rows(column: Column | None) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 and so on, down to the last row."""
    if not isinstance(column, np.ndarray) or kind_of(column) is not Kind.NUMBER or column[0] not in (0, 1):
        return False
    return len(column) > 2 and np.array_equal(column, int(column[0]) + np.arange(len(column)))


def _is_id(name: str, values: NDArray[Any]) -> bool:
    if not _ID_NAME.search(name):
        return bool(_COUNTER_NAME.search(name)) and counts_rows(values)
    present = values[np.isfinite(values)]
    return bool((present % 1 == 0).all()) and len(np.unique(present)) > _DISTINCT * len(values)
