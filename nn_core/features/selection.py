"""Deciding what each column gives a network, and which columns give nothing."""

import re
from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Categories, Column, Kind, Table, kind_of
from nn_core.data.vocabulary import MISSING, Vocabulary, spelling

MAX_LEVELS = 100_000

_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY / 12, 365.2425 * _DAY)
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|index|key|uuid|no|row)$|[a-z](Id|ID)$|^Unnamed: ")
# These also name measurements, so they mark an id only in a column that counts the rows.
_COUNTER_NAME = re.compile(r"(id|idx|no|nr|num|number|serial|seq|obs|record|rownames|#)\W*$", re.IGNORECASE)
_DISTINCT = 0.98  # of an id's values, since a few rows may be there twice
_ENOUGH_TO_TELL = 20  # rows, below which any column may be all different by chance


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """A column that a model reads."""

    name: str
    kind: Kind
    width: int = 1  # of a vector
    levels: tuple[str, ...] = ()  # of a category; "" stands for missing
    periods: tuple[float, ...] = ()  # of a date or time: its cycles, in seconds

    @property
    def numbers(self) -> int:
        """How many numbers it becomes. A date is its trend, then a phase, sine and cosine per cycle."""
        return 0 if self.kind is Kind.CATEGORY else self.width + 3 * len(self.periods)

    def code(self, index: int) -> int:
        """A level's code. 0 is the unknown one, which also takes a missing value where training saw none."""
        if index == MISSING and self.levels[-1] == "":
            return len(self.levels)
        return max(index + 1, 0)

    def expand(self, column: NDArray[Any]) -> NDArray[Any]:
        """The column as (rows, numbers)."""
        if self.kind not in (Kind.DATE, Kind.TIME):
            return column.reshape(len(column), self.width)
        seconds = _seconds(column)[:, None]
        phases = seconds / self.periods % 1
        return np.hstack([seconds, phases, np.sin(2 * np.pi * phases), np.cos(2 * np.pi * phases)])


def choose_features(table: Table, forced: Collection[str] = ()) -> tuple[list[Feature], dict[str, str]]:
    """The columns worth learning from, and why each other is not. `forced` ones are not ids or free text."""
    features, ignored = [], {}
    for name, column in table.items():
        choice = _category(name, column, name in forced) if isinstance(column, Categories) else None
        choice = choice or _numeric(name, np.asarray(column), name in forced)
        if isinstance(choice, str):
            ignored[name] = choice
        else:
            features.append(choice)
    return features, ignored


def exact_feature(name: str, column: Column) -> Feature:
    """A column just as it is."""
    return Feature(name, kind_of(column), 1 if isinstance(column, Categories) else column[:1].size)


def counts_rows(column: Column | None) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 and so on, down to the last row."""
    if not isinstance(column, np.ndarray) or kind_of(column) is not Kind.NUMBER or column[0] not in (0, 1):
        return False
    return len(column) > 2 and np.array_equal(column, int(column[0]) + np.arange(len(column)))


def _category(name: str, column: Categories, forced: bool) -> Feature | str:
    vocabulary = Vocabulary.of(column)
    missing, *counts = np.bincount(vocabulary.index(column) - MISSING, minlength=1).tolist()
    if len(counts) + bool(missing) < 2:
        return "constant" if counts else "empty"
    present, loners = sum(counts), counts.count(1)
    if not forced and len(counts) >= _ENOUGH_TO_TELL and loners > 0.5 * present:
        wordy = sum(" " in spelling(label) for label in vocabulary.labels) > len(counts) / 2
        return "free text" if wordy else "an id: most values occur once"
    # Among many levels, one seen once can only be memorised. Such rows train the unknown level.
    least = 1 if len(counts) < _ENOUGH_TO_TELL or loners == len(counts) else 2
    levels = [
        spelling(label) for label, count in zip(vocabulary.labels, counts, strict=True) if count >= least
    ]
    return Feature(name, Kind.CATEGORY, levels=(*levels[:MAX_LEVELS], *[""] * bool(missing)))


def _numeric(name: str, column: NDArray[Any], forced: bool) -> Feature | str:
    kind = kind_of(column)
    values = _seconds(column) if kind in (Kind.DATE, Kind.TIME) else column
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(lowest).all():
        return "empty"
    if not (lowest < highest).any() and not np.isnan(values).any():
        return "constant"
    if kind is Kind.TIME:
        return Feature(name, kind, periods=(_DAY,))
    if kind is Kind.DATE:
        step = np.diff(np.unique(values[~np.isnan(values)])).min(initial=np.inf)
        return Feature(name, kind, periods=tuple(p for p in _PERIODS if 2 * step < p <= highest - lowest))
    if kind is Kind.NUMBER and not forced and _is_id(name, values):
        return "an id: a different whole number in each row"
    return exact_feature(name, column)


def _is_id(name: str, values: NDArray[Any]) -> bool:
    if not _ID_NAME.search(name):
        return bool(_COUNTER_NAME.search(name)) and counts_rows(values)
    present = values[np.isfinite(values)]
    return bool((present % 1 == 0).all()) and len(np.unique(present)) > _DISTINCT * len(values)


def _seconds(column: NDArray[Any]) -> NDArray[np.float64]:
    elapsed = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
    return np.asarray(elapsed / np.timedelta64(1, "s"))
