"""Choosing the columns of a table that a model will read."""

import re
from collections.abc import Collection

import numpy as np

from nn_core.data.columns import Kind, Table, kind_of
from nn_core.features.kinds import FEATURE_TYPES, Feature
from nn_core.features.kinds.base import Unusable

_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*")
_DISTINCT = 0.2  # of an index's values, which repeat where frames were stacked


def choose_features(table: Table, forced: Collection[str] = ()) -> tuple[list[Feature], dict[str, str]]:
    """A feature for each column worth learning from, and the reason for leaving out each other one.

    Columns in `forced` are never taken for ids or free text.
    """
    features: list[Feature] = []
    ignored = {}
    for name, column in table.items():
        fitted = FEATURE_TYPES[kind_of(column)].fit(name, column, forced=name in forced)
        if isinstance(fitted, Unusable):
            ignored[name] = fitted.reason
        elif name not in forced and _is_frame_index(name, table):
            ignored[name] = "an id: a data frame's index"
        else:
            features.append(fitted)
    return features, ignored


def _is_frame_index(name: str, table: Table) -> bool:
    """Whether it holds the row numbers that pandas and R write with no name."""
    # A file's reader names such a column by its position: "0", or "0.1" where "0" is taken.
    is_nameless = name == "0" and not all(other[:1].isdecimal() for other in table)
    is_nameless = name == next(iter(table)) and (is_nameless or (name == "0.1" and "0" in table))
    if not (is_nameless or _INDEX_NAME.fullmatch(name)) or kind_of(table[name]) is not Kind.NUMBER:
        return False
    values = np.asarray(table[name])
    return bool((values == np.floor(values)).all()) and len(np.unique(values)) > _DISTINCT * len(values)
