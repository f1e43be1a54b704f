"""Translates scikit-learn's parameters into the core's settings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from nn_core.automl.constraints import DIRECTIONS
from nn_core.errors import InputError, listed, quoted
from nn_core.resources import available_cores
from nn_core.sklearn.inputs import chosen_columns

# The core's name for each parameter that it takes as it is.
_SETTINGS = {
    "n_estimators": "members",
    "hidden_layer_sizes": "hidden",
    "max_iter": "epochs",
    "n_iter_no_change": "patience",
} | {
    name: name
    for name in (
        "loss", "learning_rate", "batch_size", "weight_decay", "dropout", "validation_fraction", "time_limit",
        "backtest",
    )
}  # fmt: skip
_PARAMETERS = (
    {setting: parameter for parameter, setting in _SETTINGS.items()}
    | dict.fromkeys(DIRECTIONS, "monotonic_cst")
    | {"seed": "random_state", "class_weights": "class_weight", "weights": "sample_weight", "target": "y"}
)


def settings_for(parameters: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The options of `train`. What is None is left to the recipe."""
    given = {setting: parameters.get(parameter) for parameter, setting in _SETTINGS.items()}
    state = parameters["random_state"]
    given["seed"] = state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
    if given["hidden"] is not None:
        given["hidden"] = tuple(np.ravel(given["hidden"]).tolist())
    # A search over an array of values gives NumPy's scalars, which a model file cannot hold.
    plain = {name: each.item() if isinstance(each, np.generic) else each for name, each in given.items()}
    settings = {name: value for name, value in plain.items() if value is not None}
    return settings | _constraints(parameters["monotonic_cst"], names)


def _constraints(asked: Any, names: Sequence[str]) -> dict[str, list[str]]:
    if asked is None:
        return {}
    if isinstance(asked, Mapping):
        names, asked = chosen_columns(asked, names, "monotonic_cst"), list(asked.values())
    if np.shape(asked) != (len(names),) or not all(each in (-1, 0, 1) for each in asked):
        raise InputError("give 1, -1 or 0 for each column, or a dict of these by name", "monotonic_cst")
    return {
        option: [name for name, each in zip(names, asked, strict=True) if each == direction]
        for option, direction in DIRECTIONS.items()
    }


def class_weights_by_index(asked: Any, classes: NDArray[Any]) -> Any:
    """Weights by label become weights by class index. Anything else is for the core to judge."""
    if not isinstance(asked, Mapping):
        return asked if asked is None else str(asked)
    weights = {index: asked[label] for index, label in enumerate(classes) if label in asked}
    # A fold may lack a class, so a spare label is a mistake only beside a class with no weight.
    if len(weights) < min(len(asked), len(classes)):
        spare = next(label for label in asked if label not in set(classes))
        raise InputError(f"{quoted(spare)} is not one of the classes, {listed(classes)}", "class_weight")
    return weights


def most_cores(n_jobs: Any) -> int | None:
    """The limit that `n_jobs` sets. None and -1 are all the cores, or a joblib worker's share of them."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"must be None, or a whole number other than 0, not {n_jobs!r}", "n_jobs")
    if n_jobs is not None and int(n_jobs) > 0:
        return int(n_jobs)
    # joblib tells a worker process its share in this variable. It tells a thread nothing.
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(share))
    if get_active_backend()[0].nesting_level:
        return 1
    return None if n_jobs in (None, -1) else max(1, available_cores() + 1 + int(n_jobs))


@contextmanager
def naming_parameters() -> Iterator[None]:
    """Have the core's errors name the estimator's parameter, and not the setting behind it."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, _PARAMETERS.get(error.field, error.field)) from None
