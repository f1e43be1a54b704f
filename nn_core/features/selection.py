"""Choosing the columns of a table that a model will read."""

from collections.abc import Collection

from nn_core.data.columns import Table, kind_of
from nn_core.features.kinds import FEATURE_TYPES, Feature
from nn_core.features.kinds.base import Unusable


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
        else:
            features.append(fitted)
    return features, ignored
