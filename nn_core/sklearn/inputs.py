"""Reads scikit-learn's `X`, a data frame or a matrix, as the core's typed columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np
from msgspec.structs import replace
from sklearn.utils import check_array

from nn_core.data.columns import Categories, Column, Kind, Table, as_categories, as_column, kind_of, place
from nn_core.data.vocabulary import GAP_WORDS, MISSING_WORDS
from nn_core.errors import InputError, listed, quoted
from nn_core.features.encoder import Encoder
from nn_core.features.kinds import Feature

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_OTHER_DATE = re.compile(r"(\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?)( .*)?")


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and hasattr(type(X), "dtypes")


def frame_or_matrix(X: Any, estimator: Any) -> Any:
    """A pandas or polars frame as it is, and anything else as an array of rows."""
    if hasattr(type(X), "collect"):  # a lazy frame
        X = X.collect()
    if is_frame(X) or (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        return X
    matrix = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator, input_name="X")
    return np.array(X, object) if matrix.dtype.kind == "U" else matrix  # NumPy turns [1, "a"] into text


def column_names(X: Any) -> list[str]:
    """What the model calls each column. A frame's keep their names, by which a server finds them."""
    if not is_frame(X):
        return [f"x{index}" for index in range(X.shape[1])]
    names = [str(label) or f"Unnamed: {index}" for index, label in enumerate(X.columns)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"several columns are named {listed(repeated)}; rename or drop them", "X")
    return names


def chosen_columns(chosen: Iterable[Any] | None, names: Sequence[str], parameter: str) -> list[str]:
    """The columns that a parameter gives by name, by position or as a mask."""
    keys = [] if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    if len(keys) == len(names) and all(isinstance(key, bool | np.bool_) for key in keys):
        return [name for name, is_chosen in zip(names, keys, strict=True) if is_chosen]
    for key in keys:
        is_position = isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names)
        if not (is_position or key in names):
            raise InputError(f"{quoted(key)} is not a column; the columns are {listed(names)}", parameter)
    return [str(key) if isinstance(key, str) else names[key] for key in keys]


def training_table(X: Any, names: Sequence[str], labelled: Collection[str]) -> Table:
    """Every column. Those in `labelled`, and those with a categorical dtype, hold labels."""
    table = {}
    for name, values in zip(names, _columns(X, range(len(names))), strict=True):
        column = _read(name, values)
        is_categorical = str(values.dtype) == "category" and kind_of(column) is Kind.NUMBER
        if name in labelled or is_categorical:
            column = as_categories(column)
        elif isinstance(column, Categories):
            dates, unread = _dates(column)
            column = column if unread is not None or kind_of(dates) is not Kind.DATE else dates
        table[name] = column
    return table


def remarks_on_dates(table: Table) -> Iterator[str]:
    """Names the columns of dates that were not parsed, since only the caller knows their format."""
    labelled = {
        name: each.levels for name, each in table.items() if isinstance(each, Categories) and each.levels
    }
    if names := [
        name for name in labelled if all(_OTHER_DATE.fullmatch(str(each)) for each in labelled[name])
    ]:
        yield f"Columns of strings that look like dates: {listed(names)}. Convert them to have them read so."


def with_gap_words(encoder: Encoder, table: Table) -> Encoder:
    """The encoder, taking NA and the like for missing in each column of labels that held none of them.

    pandas read those as gaps from the training file, and a server will be sent such files as they are.
    """

    def has_none(column: Column) -> bool:
        if not isinstance(column, Categories):
            return False
        return GAP_WORDS.isdisjoint(map(str.strip, map(str, column.levels)))

    features = (replace(each, gap_words=has_none(table[each.name])) for each in encoder.features)
    return replace(encoder, features=tuple(features))


def prediction_table(X: Any, names: Sequence[str], features: Sequence[Feature]) -> Table:
    """Only the columns that these features read. `names` are those of training, in its order."""
    positions = {name: index for index, name in enumerate(names)}
    table = {}
    for feature, values in zip(
        features, _columns(X, [positions[each.name] for each in features]), strict=True
    ):
        column = _read(feature.name, values)
        if feature.kind is Kind.DATE and isinstance(column, Categories):
            dates, unread = _dates(column)
            if unread is not None:
                where = place(feature.name, int(np.argmax(column.codes == unread)))
                problem = f"{where} holds {quoted(column.levels[unread])}, which is not a date"
                raise InputError(f"{problem}; write it like 2024-01-31")
            column = dates
        table[feature.name] = column
    return table


def _columns(X: Any, positions: Iterable[int]) -> list[Any]:
    if not is_frame(X):
        return [X[:, position] for position in positions]
    series = X.get_columns() if hasattr(type(X), "get_columns") else [each for _, each in X.items()]
    return [series[position] for position in positions]


def _read(name: str, values: Any) -> Column:
    try:
        return as_column(values)
    except InputError as error:
        raise InputError(f"column {quoted(name)}: {error}") from None


def _dates(column: Categories) -> tuple[Column, int | None]:
    """Texts in ISO 8601 as dates. Failing that, the column as it is, and its first level that is no date."""
    dates: list[datetime | None] = []
    for index, level in enumerate(column.levels):
        text = str(level).strip()
        try:
            dates.append(datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None)
        except ValueError:
            return column, index
        if not dates[-1] and text.lower() not in MISSING_WORDS:
            return column, index
    return as_column([*dates, None])[column.codes], None
