"""Choosing the columns of a table that a model will read."""

import re
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from nn_core.data.columns import Categories, Column, Kind, Table, kind_of
from nn_core.features.kinds import FEATURE_TYPES, Feature
from nn_core.features.kinds.base import Unusable
from nn_core.features.kinds.text import TextFeature, has_rare_levels, is_prose, words_per_text
from nn_core.features.terms import Terms

_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*")
_DISTINCT = 0.2  # of an index's values, which repeat where frames were stacked


def choose_features(
    table: Table, forced: Collection[str] = (), texts: Collection[str] = ()
) -> tuple[list[Feature], dict[str, str]]:
    """A feature for each column worth learning from, and the reason for leaving out each other one.

    Columns in `forced` are never taken for ids or for text, and those in `texts` are always text.
    """
    features: list[Feature] = []
    ignored = {}
    for name, column in table.items():
        if name in texts:
            fitted: Feature | Unusable = TextFeature.fit(name, column, forced=True)
        else:
            fitted = _fit(name, column, name in forced)
        if isinstance(fitted, Unusable):
            ignored[name] = fitted.reason
        elif name not in forced and _is_frame_index(name, table):
            ignored[name] = "an id: a data frame's index"
        else:
            features.append(fitted)
    return features, ignored


def _fit(name: str, column: Column, forced: bool) -> Feature | Unusable:
    """Labels that share words are text if they are long or seldom recur, and else a category with terms."""
    usual = FEATURE_TYPES[kind_of(column)]
    if forced or not isinstance(column, Categories) or not (words := words_per_text(column)):
        return usual.fit(name, column, forced=forced)
    dirty = has_rare_levels(column)
    if (dirty and is_prose(words)) or isinstance(category := usual.fit(name, column, forced=False), Unusable):
        return TextFeature.fit(name, column, forced=False)
    return replace(category, terms=Terms.fit(column)) if dirty else category


def _is_frame_index(name: str, table: Table) -> bool:
    """Whether it holds the row numbers that pandas and R write with no name."""
    # A file's reader names such a column by its position: "0", or "0.1" where "0" is taken.
    is_nameless = name == "0" and not all(other[:1].isdecimal() for other in table)
    is_nameless = name == next(iter(table)) and (is_nameless or (name == "0.1" and "0" in table))
    if not (is_nameless or _INDEX_NAME.fullmatch(name)) or kind_of(table[name]) is not Kind.NUMBER:
        return False
    values = np.asarray(table[name])
    return bool((values == np.floor(values)).all()) and len(np.unique(values)) > _DISTINCT * len(values)
