"""Reads scikit-learn's `y`: labels of any type, or numbers."""

from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nn_core.data.columns import UNNAMED, Label, Table, as_categories, as_column, place
from nn_core.data.vocabulary import label_text
from nn_core.errors import InputError
from nn_core.sklearn.inputs import column_names, is_frame


def target_name(y: Any) -> str:
    """The name of a series or of a frame's only column, by which a server finds true answers in a file."""
    name = column_names(y)[0] if is_frame(y) else getattr(y, "name", None)
    return name if isinstance(name, str) else UNNAMED


def number_targets(y: Any) -> tuple[Table, int]:
    """A regressor's targets, and how many dimensions they came in."""
    values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    if is_frame(y):
        return dict(zip(column_names(y), values.T, strict=True)), 2
    return {target_name(y): values}, values.ndim


def encoded_labels(y: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels in order, and each row's index among them.

    The core is given the indices, since it would take "a" and "A" for one class.
    """
    labels = column_or_1d(np.asarray(y), warn=True)
    if (missing := as_categories(as_column(labels)).codes < 0).any():
        where = place(UNNAMED, int(missing.argmax()))
        raise InputError(f"{where} has no label (it is NaN or None); give it one, or drop the row", "y")
    if labels.dtype != object:
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
            check_classification_targets(labels)
        return np.unique(labels, return_inverse=True)
    distinct = list(dict.fromkeys(labels))
    try:
        distinct.sort()
    except TypeError:  # enums, or several types
        distinct.sort(key=str)
    indices = {label: index for index, label in enumerate(distinct)}
    classes = np.fromiter(distinct, object, len(distinct))
    if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        classes = np.array(distinct)  # scikit-learn's metrics refuse numbers that are held as objects
        check_classification_targets(classes)
    return classes, np.fromiter(map(indices.__getitem__, labels), np.intp, len(labels))


def stored_labels(classes: NDArray[Any]) -> tuple[Label, ...]:
    """The classes as a model file holds them: all booleans, all integers or all text."""
    if classes.dtype.kind == "f":
        return tuple(map(int, classes))
    labels = (classes.astype(str) if classes.dtype.kind in "Mm" else classes).tolist()
    labels = [label.value if isinstance(label, Enum) else label for label in labels]
    return tuple(labels if set(map(type, labels)) in ({bool}, {int}) else map(label_text, labels))
