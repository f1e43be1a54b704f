"""The estimators among scikit-learn's own checks and tools."""

import io
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from enum import Enum

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import nn_core
from nn_core import resources
from nn_core.kernels import passes
from nn_core.sklearn import NeurondClassifier, NeurondRegressor
from nn_core.training import together
from support.core import same_weights
from support.samples import customers

BRIEF = {"n_estimators": 2, "hidden_layer_sizes": (16,), "max_iter": 20, "random_state": 0}
X = pd.DataFrame(customers())
Y = X.pop("churned")
AMOUNTS = 2 * X["age"] + 30 * (X["plan"] == "pro") + np.random.default_rng(0).normal(0, 3, len(X))
Answer = Enum("Answer", {"YES": "y", "NO": "n"})


@pytest.fixture(scope="module")
def classifier():
    return NeurondClassifier(**BRIEF).fit(X, Y)


@pytest.mark.slow
@parametrize_with_checks([NeurondClassifier(n_estimators=2), NeurondRegressor(n_estimators=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NeurondClassifier, NeurondRegressor])
def test_column_names_are_checked_as_scikit_learn_does(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(**BRIEF | {"max_iter": 1}))


@pytest.mark.parametrize("inputs", [X, pl.DataFrame(X.to_dict("list"))], ids=type)
def test_it_fits_the_very_model_that_the_core_does(inputs):
    model = nn_core.train(inputs, Y, members=2, hidden=(16,), epochs=20, seed=0).model
    fitted = NeurondClassifier(**BRIEF).fit(inputs, Y)
    assert same_weights(fitted.model_, model)
    assert np.array_equal(fitted.predict_proba(inputs), model.predict(inputs))


def test_rows_of_mixed_values_keep_their_numbers():
    fitted = NeurondClassifier(**BRIEF).fit(rows := X.to_numpy().tolist(), Y)
    assert [each.kind for each in fitted.model_.encoder.features] == ["category", "number"]
    assert fitted.score(rows, Y) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: y == "yes",
        lambda y: (y == "yes").astype("boolean"),
        lambda y: (y == "yes").astype("Int64") - 5,
        lambda y: (y == "yes").astype(int).astype(object),
        lambda y: (y == "yes") + 2**60,
        lambda y: y.astype("category"),
        lambda y: pl.Series(y.tolist(), dtype=pl.Categorical),
        lambda y: y.map({"yes": "a", "no": "A"}),
        lambda y: y.map({"yes": "", "no": "NA"}),
        lambda y: [Answer[each.upper()] for each in y],
        lambda y: y.map({"yes": date(2024, 1, 1), "no": date(2025, 1, 1)}),
    ],
)
def test_labels_come_back_as_they_were_given(relabel):
    y = relabel(Y)
    fitted = pickle.loads(pickle.dumps(NeurondClassifier(**BRIEF).fit(X, y)))
    assert len(fitted.classes_) == 2
    assert np.mean([found == true for found, true in zip(fitted.predict(X), y, strict=True)]) > 0.9


@pytest.mark.parametrize(("sign", "constraint"), [(-1, {"age": -1}), (1, [0, 1])])
def test_a_constraint_holds_against_the_data(sign, constraint):
    fitted = NeurondRegressor(**BRIEF, monotonic_cst=constraint).fit(X, -sign * AMOUNTS)
    assert (sign * np.diff(fitted.predict(pd.DataFrame({"plan": "pro", "age": range(100)}))) >= 0).all()


def test_a_constraint_on_a_matrix_is_for_the_second_of_the_classes():
    y = np.where(X["age"] > 40, "a", "B")  # which the core alone would sort the other way
    fitted = NeurondClassifier(**BRIEF, monotonic_cst=[1]).fit(X[["age"]].to_numpy(), y)
    answers = fitted.predict_proba(np.arange(100)[:, None])[:, 1]
    assert fitted.classes_[1] == "a" and (np.diff(answers) >= 0).all() and answers[0] < 0.5 < answers[-1]


def test_weights_move_the_probabilities_as_repeats_would():
    x, y = np.random.default_rng(0).normal(size=(600, 1)), np.array(["a", "b"] * 300)
    weighted = NeurondClassifier(**BRIEF).fit(X, y[: len(X)], sample_weight=[1, 4] * (len(X) // 2))
    by_class = NeurondClassifier(**BRIEF, class_weight={"b": 4}).fit(X, y[: len(X)])
    assert same_weights(weighted.model_, by_class.model_)
    for weight in (1, 0.5):  # on a matrix, these are repeats and weights
        fitted = NeurondClassifier(**BRIEF).fit(x, y, sample_weight=np.where(y == "b", 4, 1) * weight)
        assert fitted.predict_proba(x)[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_a_class_with_no_weight_keeps_its_column():
    y = np.arange(90) % 3
    fitted = NeurondClassifier(**BRIEF).fit(x := y[:, None] + np.linspace(0, 0.5, 90)[:, None], y, y != 1)
    assert fitted.predict_proba(x).shape == (90, 3) and (fitted.predict(x) == y)[y != 1].all()


def test_the_order_of_a_matrixs_rows_changes_nothing():
    rng = np.random.default_rng(0)
    x, y, weights = rng.integers(4, size=(200, 3)), rng.integers(3, size=200), rng.random(200)
    fits = [
        NeurondRegressor(**BRIEF).fit(x[order], y[order], weights[order])
        for order in (rng.permutation(200), rng.permutation(200))
    ]
    assert same_weights(fits[0].model_, fits[1].model_)


def test_columns_can_be_declared_as_categories_or_text():
    fitted = NeurondClassifier(**BRIEF, categorical_features=[1], text_features=["plan"]).fit(X, Y)
    assert [each.kind for each in fitted.model_.encoder.features] == ["text", "category"]


def test_several_targets_with_quantiles_and_reasons():
    fitted = NeurondRegressor(**BRIEF).fit(X, pd.DataFrame({"up": AMOUNTS, "down": -AMOUNTS}))
    low, high = np.moveaxis(fitted.predict_quantiles(X, [0.1, 0.9])[:, 0], 1, 0)
    assert 0.65 < ((low < AMOUNTS) & (high > AMOUNTS)).mean() < 0.95
    (explanations,) = fitted.explain(X[:1])
    assert [each.output for each in explanations] == ["up", "down"]
    assert [each.answer for each in explanations] == pytest.approx(fitted.predict(X[:1])[0])


@pytest.mark.parametrize(
    ("parameters", "inputs", "y", "message"),
    [
        ({"max_iter": -1}, X, Y, "^max_iter: must be"),
        ({"n_estimators": 0}, X, Y, "^n_estimators: must be"),
        ({"n_jobs": 0}, X, Y, "^n_jobs: must be"),
        ({"monotonic_cst": [1]}, X, Y, "^monotonic_cst: give 1, -1 or 0"),
        ({"monotonic_cst": {"plan": 1}}, X, Y, "^monotonic_cst: 'plan' is a category"),
        ({"categorical_features": ["aeg"]}, X, Y, "^categorical_features: 'aeg' is not a column"),
        ({"class_weight": {"ja": 2}}, X, Y, "^class_weight: 'ja' is not one of the classes"),
        ({}, X, Y.mask(Y.index == 4), "^y: row 5 has no label"),
        ({}, X, Y[:10], "^y: 300 rows of inputs need as many"),
        ({}, X[["age", "age"]], Y, "several columns are named 'age'"),
        ({}, X.assign(age=np.inf * (X["age"] - 40.5)), Y, "row 1, column 'age' holds"),
    ],
)
def test_errors_name_what_to_correct_and_leave_no_model(classifier, parameters, inputs, y, message):
    estimator = pickle.loads(pickle.dumps(classifier)).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        estimator.fit(inputs, y)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_dates_written_as_text_stay_dates():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=len(X))})
    fitted = NeurondRegressor(**BRIEF).fit(days.astype(str), AMOUNTS)
    assert np.array_equal(fitted.predict(days.astype(str)), fitted.predict(days))
    with pytest.raises(ValueError, match="row 2, column 'day' holds '2024-02-30'"):
        fitted.predict(pd.DataFrame({"day": [None, "2024-02-30"]}))


def test_dates_in_a_format_that_is_not_parsed_are_remarked_on():
    days = pd.date_range("2024-01-01", periods=len(X)).strftime("%m/%d/%Y")
    (remark,) = NeurondClassifier(**BRIEF).fit(X.assign(hired=days), Y).remarks_[-1:]
    assert "look like dates: 'hired'" in remark


def test_a_lazy_frame_is_collected(classifier):
    assert np.array_equal(
        classifier.predict_proba(pl.LazyFrame(X.to_dict("list"))), classifier.predict_proba(X)
    )


def test_the_model_does_not_depend_on_n_jobs(classifier):
    assert same_weights(clone(classifier).set_params(n_jobs=1).fit(X, Y).model_, classifier.model_)


@pytest.mark.slow
def test_in_a_pipeline_a_cross_validation_and_a_calibration():
    scaler = make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough")
    assert cross_val_score(make_pipeline(scaler, NeurondRegressor(**BRIEF)), X, AMOUNTS, cv=2).min() > 0.8
    assert CalibratedClassifierCV(NeurondClassifier(**BRIEF), cv=2).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_search_finds_the_better_setting(n_jobs):
    grid = {"learning_rate": np.array([1e-7, 0.01]), "max_iter": np.array([20])}
    search = GridSearchCV(NeurondClassifier(**BRIEF), grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(
        X, Y
    )
    assert (
        pickle.loads(pickle.dumps(search)).score(X, Y) > 0.9 and search.best_params_["learning_rate"] == 0.01
    )


def threads_used(n_jobs):
    """The most threads that train members at once, and how many answer a large table."""
    pools, answering, predict = [], set(), passes.predict
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            together, "ThreadPoolExecutor", lambda size: pools.append(size) or ThreadPoolExecutor(size)
        )
        fitted = NeurondClassifier(n_estimators=2, max_iter=1, n_jobs=n_jobs).fit(X, Y)
        patch.setattr(
            passes, "predict", lambda *given: answering.add(threading.get_ident()) or predict(*given)
        )
        fitted.predict(pd.concat([X] * 100))
    return max(pools), len(answering)


@pytest.mark.skipif(resources.available_cores() < 2, reason="needs two cores")
def test_n_jobs_limits_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads_used(1) == (1, 1)
    assert threads_used(None)[0] > 1


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_joblibs_workers_share_the_cores(backend, monkeypatch):
    def limit():
        from nn_core.sklearn.parameters import most_cores

        return most_cores(None), most_cores(-1)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    share = max(joblib.cpu_count() // 2, 1) if backend == "loky" else 1
    assert joblib.Parallel(2, backend=backend)([joblib.delayed(limit)()]) == [(share, share)]


def test_a_pickle_holds_the_model_file_and_none_of_the_cores_classes(classifier, tmp_path):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    copy = Watching(io.BytesIO(pickled := pickle.dumps(classifier))).load()
    assert {name for name in named if not name.startswith("numpy")} == {"nn_core.sklearn.NeurondClassifier"}
    classifier.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() in pickled
    joblib.dump(classifier, tmp_path / "dumped")
    for each in (copy, joblib.load(tmp_path / "dumped", mmap_mode="r"), clone(copy).fit(X, Y)):
        assert np.array_equal(each.predict_proba(X), classifier.predict_proba(X))


def test_a_pickle_from_before_a_parameter_gets_its_default(classifier):
    state, older = classifier.__getstate__(), object.__new__(NeurondClassifier)
    del state["backtest"]
    older.__setstate__(state)
    assert older.get_params() == classifier.get_params()


@pytest.mark.slow
def test_scikit_learn_is_optional():
    script = "import sys, nn_core; assert 'sklearn' not in sys.modules\n"
    script += "sys.modules['sklearn'] = None; import nn_core.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install '.[sklearn]'" in done.stderr.splitlines()[-1]
