"""The classifier and the regressor. docs/scikit-learn.md lists their parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nn_core.api import train
from nn_core.automl.constraints import remarks_on_constraints
from nn_core.data.columns import UNNAMED, Doubles, Table
from nn_core.errors import InputError
from nn_core.evaluation.reasons import Explanation, explain
from nn_core.model import file as modelfile
from nn_core.model.model import Model
from nn_core.model.outputs import Task
from nn_core.resources import using_cores
from nn_core.sklearn import inputs, targets
from nn_core.sklearn.parameters import class_weights_by_index, most_cores, naming_parameters, settings_for
from nn_core.sklearn.rows import are_plain_numbers, in_fixed_order
from nn_core.training.dataset import Dataset


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    """Those that both take. Their defaults also serve a pickle that is older than a parameter."""

    n_estimators: int | None = None
    hidden_layer_sizes: Sequence[int] | int | None = None
    max_iter: int | None = None
    n_iter_no_change: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    validation_fraction: float | None = None
    time_limit: float | None = None
    backtest: bool = True
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None
    categorical_features: Sequence[str | int] | None = None
    text_features: Sequence[str | int] | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None


class _Estimator(_Parameters, BaseEstimator):
    """What the classifier and the regressor share."""

    model_: Model
    _names: list[str]  # the model's for each column of X, or none if it reads X as one matrix

    def explain(self, X: Any, reasons: int = 3) -> list[list[Explanation]]:
        """For each row, the columns that moved its answer most, as `nn_core.explain` gives them."""
        table = self._table(X)
        with using_cores(most_cores(self.n_jobs)):
            return explain(self.model_, table, reasons)

    def save(self, path: str | Path) -> None:
        """Write a model file, which `neurond load` serves."""
        check_is_fitted(self)
        modelfile.save(self.model_, path)

    def _forget(self, y: Any) -> None:
        """Begin a fit. If it fails, no earlier model is left to answer for other columns."""
        self.__dict__.pop("model_", None)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")

    def _train(self, X: Any, y: Table, task: Task, weights: Any, class_weights: Any = None) -> Model:
        rows = inputs.frame_or_matrix(X, self)
        names = inputs.column_names(rows)
        validate_data(self, rows, skip_check_array=True)
        if len(rows) == 1:
            raise InputError("there is nothing to learn from 1 sample; give more rows", "X")
        settings = settings_for(self.get_params(), names)
        categories = inputs.chosen_columns(self.categorical_features, names, "categorical_features")
        texts = inputs.chosen_columns(self.text_features, names, "text_features")
        is_matrix = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
        self._names = [] if is_matrix and not (categories or texts or "increasing" in settings) else names
        if are_plain_numbers(rows):
            rows, y, weights = in_fixed_order(rows, y, weights)
        table = inputs.training_table(rows, names, {*categories, *texts}) if self._names else rows
        with naming_parameters(), using_cores(most_cores(self.n_jobs)):
            data = Dataset(
                table, y, weights, class_weights, forced=frozenset(categories), texts=frozenset(texts)
            )
            result = train(data, task=task, **settings)
        model = replace(result.model, encoder=inputs.with_gap_words(result.model.encoder, data.inputs))
        on_constraints = set(remarks_on_constraints(model.encoder, model.head))  # which name a class by index
        self.remarks_ = [remark for remark in result.remarks if remark not in on_constraints]
        self.remarks_ += inputs.remarks_on_dates(data.inputs)
        self.ignored_features_ = dict(result.ignored)
        self.n_iter_ = result.progress.epoch
        return model

    def _table(self, X: Any) -> Table:
        # scikit-learn's checks take as long as answering a row, so they run only where they may fail.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows = inputs.frame_or_matrix(X, self)
        if not self._has_same_columns(rows):
            validate_data(self, rows, reset=False, skip_check_array=True)
        if self._names:
            return inputs.prediction_table(rows, self._names, self.model_.encoder.features)
        return {UNNAMED: np.asarray(rows) if isinstance(rows, np.ndarray) else rows.to_numpy()}

    def _has_same_columns(self, rows: Any) -> bool:
        if hasattr(self, "feature_names_in_"):
            return inputs.is_frame(rows) and list(rows.columns) == self._names
        return isinstance(rows, np.ndarray) and rows.shape[1] == self.n_features_in_

    def _outputs(self, X: Any) -> Doubles:
        table = self._table(X)
        with using_cores(most_cores(self.n_jobs)):
            return self.model_.predict(table)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled as its file, which later releases open whatever becomes of its classes."""
        state = dict(super().__getstate__())
        return state | {"model_": modelfile.dump(self.model_)} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = {"model_": modelfile.load(state["model_"])} if "model_" in state else {}
        super().__setstate__(state | model)


@dataclass(kw_only=True, eq=False, repr=False)
class NeurondClassifier(ClassifierMixin, _Estimator):
    """An ensemble of small networks that learns classes from a raw table, with calibrated probabilities.

    `X` may hold numbers, categories, text, dates and missing values. A parameter that is None is chosen
    to suit the data.
    """

    class_weight: Mapping[Any, float] | str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget(y)
        classes, indices = targets.encoded_labels(y)
        labels = targets.stored_labels(classes)
        if len(classes) == 1:
            raise InputError(f"every row has one class, {labels[0]!r}; give rows of at least two", "y")
        class_weights = class_weights_by_index(self.class_weight, classes)
        table = {targets.target_name(y): indices}
        model = self._train(X, table, Task.CLASSIFICATION, sample_weight, class_weights)
        self.classes_ = classes
        self.model_ = replace(model, head=msgspec.structs.replace(model.head, classes=labels))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        indices = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def predict_proba(self, X: Any) -> Doubles:
        """(rows, classes): probabilities, in the order of `classes_`."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> Doubles:
        return np.log(self._outputs(X))


@dataclass(kw_only=True, eq=False, repr=False)
class NeurondRegressor(RegressorMixin, _Estimator):
    """An ensemble of small networks that learns one or more numbers from a raw table, with quantiles.

    `X` may hold numbers, categories, text, dates and missing values. A parameter that is None is chosen
    to suit the data.
    """

    loss: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget(y)
        table, self._target_dimensions = targets.number_targets(y)
        self.model_ = self._train(X, table, Task.REGRESSION, sample_weight)
        return self

    def predict(self, X: Any) -> Doubles:
        """(rows,), or (rows, targets) if `y` was a matrix."""
        return self._shaped_like_y(self._outputs(X))

    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> Doubles:
        """The values that each share of true values falls below: `predict`'s shape, and an axis of these."""
        table = self._table(X)
        with using_cores(most_cores(self.n_jobs)):
            return self._shaped_like_y(self.model_.predict_quantiles(table, np.ravel(quantiles).tolist()))

    def _shaped_like_y(self, answers: Doubles) -> Doubles:
        return answers[:, 0] if self._target_dimensions == 1 else answers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
