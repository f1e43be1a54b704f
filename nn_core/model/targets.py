"""Reading targets: which task they pose, and the numbers that stand for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import (
    UNNAMED,
    Categories,
    Column,
    Doubles,
    Label,
    Table,
    as_categories,
    kind_of,
    place,
)
from nn_core.data.vocabulary import MISSING, MISSING_WORDS, UNKNOWN, YES_NO, Vocabulary, spelling
from nn_core.errors import InputError, listed, quoted
from nn_core.limits import MAX_CLASSES
from nn_core.model.counts import are_counts
from nn_core.model.outputs import OutputHead, Task

_LARGEST = 1e150  # of a target, whose square must fit a float


def infer_task(targets: Table, inputs: Table) -> Task:
    """Text is classes. So are whole numbers that look like codes: a few, or a run from 0 or 1."""
    column, *others = targets.values()
    if kind_of(column).is_temporal:
        return Task.REGRESSION
    if (matrix := _several(targets)) is not None:
        if not others and _is_one_hot(matrix):
            return Task.CLASSIFICATION
        return Task.MULTILABEL if is_yes_no(matrix).all() else Task.REGRESSION
    if isinstance(column, Categories) or column.dtype.kind == "b":
        return Task.CLASSIFICATION
    values, counts = np.unique(column[column == column], return_counts=True)
    if (values != np.floor(values)).any() or (len(values) > 2 and counts.mean() < 3):
        return Task.REGRESSION
    a_run = len(values) > 5 and values[0] in (0, 1) and values[-1] - values[0] <= len(values)
    balanced = a_run and counts.min() >= max(20, 0.8 * counts.mean())
    coded = len(values) <= 5 or (a_run and len(values) <= 20) or balanced
    return Task.CLASSIFICATION if coded and not are_counts(column, inputs) else Task.REGRESSION


def settled_task(asked: Task | None, targets: Table, inputs: Table) -> Task:
    """An automatic network's task. Yes/no targets that are not one to a row cannot be classes."""
    if asked is Task.CLASSIFICATION and (matrix := _several(targets)) is not None:
        return Task.MULTILABEL if is_yes_no(matrix).all() and not _is_one_hot(matrix) else asked
    return asked or infer_task(targets, inputs)


def is_yes_no(values: Doubles) -> NDArray[np.bool_]:
    return np.asarray((values == 0) | (values == 1) | np.isnan(values))


def classifying_head(targets: Table) -> OutputHead:
    if (matrix := _several(targets)) is not None:
        named = len(targets) == matrix.shape[1]
        classes = tuple(targets) if named else tuple(range(matrix.shape[1]))
        return OutputHead(Task.CLASSIFICATION, tuple(targets), classes=classes)
    labels = Vocabulary.of(_labels(targets)).labels
    if len(labels) > MAX_CLASSES:
        problem = f"{len(labels):,} classes pass the limit of {MAX_CLASSES:,}"
        raise InputError(f"{problem}; check the target, or ask for regression", "target")
    return OutputHead(Task.CLASSIFICATION, tuple(targets), classes=_in_order(labels))


def regressing_head(targets: Table, task: Task = Task.REGRESSION) -> OutputHead:
    """A head with an output for each number or yes/no target."""
    names = []
    for name, column in _with_bits(targets, always=task is Task.MULTILABEL).items():
        width = _numbers(name, column).shape[1]
        names += [name or "prediction"] if width == 1 else [f"{name or 'output'}_{i}" for i in range(width)]
    return OutputHead(task, tuple(targets), outputs=tuple(names))


def in_trained_order(head: OutputHead, targets: Table) -> Table:
    """Targets bind by name where they have the model's names, and otherwise by position."""
    return {name: targets[name] for name in head.targets} if targets.keys() == set(head.targets) else targets


def class_indices(head: OutputHead, targets: Table) -> NDArray[np.int32]:
    """Each row's class, or MISSING or UNKNOWN. Rows of one 1 among 0s are classes too."""
    matrix = _several(targets)
    if matrix is None:
        return head.vocabulary.index(_labels(targets))
    if matrix.shape[1] != len(head.classes) or not _is_one_hot(matrix):
        raise InputError(f"give one label a row, or one 1 among {len(head.classes)} 0s and 1s", "target")
    return np.where(np.isnan(matrix).any(axis=1), MISSING, matrix.argmax(axis=1)).astype(np.int32)


def known_class_indices(head: OutputHead, targets: Table) -> NDArray[np.int32]:
    indices = class_indices(head, targets)
    if (indices == UNKNOWN).any():
        row, labels = int((indices == UNKNOWN).argmax()), _labels(targets)
        label = spelling(labels.levels[labels.codes[row]])
        problem = f"{place(next(iter(targets)), row)} has the new class {quoted(label)}"
        raise InputError(
            f"{problem}; the model knows {listed(head.classes)}. Train afresh on rows that include it",
            "target",
        )
    return indices


def values_for(head: OutputHead, targets: Table, outputs: int) -> Doubles:
    """`target_values`, checked against a head that does not pick a class."""
    values = target_values(_with_bits(targets, always=True) if head.task is Task.MULTILABEL else targets)
    if values.shape[1] != outputs:
        raise InputError(f"give {outputs} targets a row, not {values.shape[1]}", "target")
    if head.task is Task.MULTILABEL and not (valid := is_yes_no(values)).all():
        row, column = np.argwhere(~valid)[0]
        problem = f"{place(head.outputs[column], row)} holds {values[row, column]:g}"
        raise InputError(f"{problem}; give yes or no, true or false, or 1 or 0", "target")
    return values


def target_values(targets: Table) -> Doubles:
    """(rows, outputs), with NaN where a target is missing."""
    targets = _with_bits(targets)
    values = np.hstack([_numbers(name, column) for name, column in targets.items()], dtype=np.float64)
    if (huge := np.abs(values) > _LARGEST).any():
        row, column = np.argwhere(huge)[0]
        problem = f"{place(UNNAMED, row)} holds {values[row, column]:g}, which is too large to compute with"
        raise InputError(f"{problem}; correct it, or divide the target by a constant", "target")
    return values


def _with_bits(targets: Table, *, always: bool = False) -> Table:
    """Several targets, with each column of yes and no as 1 and 0."""
    if len(targets) == 1 and not always:
        return targets
    return {
        name: _bits(name, each) if isinstance(each, Categories) else each for name, each in targets.items()
    }


def _bits(name: str, column: Categories) -> Doubles:
    words = [spelling(level).casefold() for level in column.levels]
    meanings = [np.nan if word in MISSING_WORDS else YES_NO.get(word, -1.0) for word in words]
    bits = np.array([*meanings, np.nan])[column.codes]
    if (bits < 0).any():
        row = int((bits < 0).argmax())
        problem = f"{place(name, row)} holds {quoted(column.levels[column.codes[row]])}"
        raise InputError(f"{problem}; each of several targets must hold numbers, or yes and no", "target")
    return np.asarray(bits)


def _numbers(name: str, column: Column) -> NDArray[Any]:
    if isinstance(column, Categories) or kind_of(column).is_temporal:
        problem = f"{quoted(name) if name else 'the target'} does not hold numbers"
        raise InputError(f"{problem}; regression needs them", "target")
    matrix = column[:, None] if column.ndim == 1 else column
    if np.isinf(matrix).any():
        raise InputError(f"{place(name, int(np.isinf(matrix).any(axis=1).argmax()))} is infinite", "target")
    return matrix


def _several(targets: Table) -> Doubles | None:
    """The targets as a matrix, if each row has more than one."""
    column, *others = targets.values()
    return (
        target_values(targets) if others or (isinstance(column, np.ndarray) and column[:1].size > 1) else None
    )


def _labels(targets: Table) -> Categories:
    ((name, column),) = targets.items()
    return column if isinstance(column, Categories) else as_categories(_numbers(name, column).ravel())


def _is_one_hot(matrix: NDArray[Any]) -> bool:
    given = matrix[~np.isnan(matrix).any(axis=1)]
    return bool(np.isin(given, (0, 1)).all() and (given.sum(axis=1) == 1).all())


def _in_order(labels: tuple[Label, ...]) -> tuple[Label, ...]:
    """Sort labels, and give them one type: whole numbers read as floats become integers again."""
    numbers = [label for label in labels if not isinstance(label, str | bool)]
    if len(numbers) == len(labels):
        return tuple(sorted(map(int, numbers) if all(n % 1 == 0 for n in numbers) else map(float, numbers)))
    if all(isinstance(label, bool) for label in labels):
        return tuple(sorted(labels))
    texts = [label if isinstance(label, str) else spelling(label) for label in labels]
    return tuple(sorted(texts, key=lambda text: (text.casefold(), text)))
