"""A saved estimator gives the same answers on a real server, however the same rows are sent."""

import unicodedata
from datetime import date, time
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from nn_core.sklearn import NeurondClassifier, NeurondRegressor
from support.samples import unique_name

BRIEF = {"n_estimators": 2, "hidden_layer_sizes": 8, "max_iter": 3, "random_state": 0}
ROWS = 200


def raw_frame():
    random = np.random.default_rng(0)

    def pick(*values):
        return [values[index] for index in random.integers(len(values), size=ROWS)]

    def hours(most):
        return pd.Series(pd.to_timedelta(random.integers(most, size=ROWS), "h"))

    words = unicodedata.normalize(
        "NFD", "na null café très bon slow late great broken señor 한국 again never"
    ).split()
    moments = pd.Timestamp("2024-01-01") + hours(9000)
    frame = pd.DataFrame(
        {
            "price": random.uniform(1, 9, ROWS).round(3),
            "count": pd.array(pick(1, 2, 30, None), "Int64"),
            "cost": pick(Decimal("1.50"), Decimal("20.25"), None),
            "plan": pick("free", "Pro ", "NA", "", None, unicodedata.normalize("NFD", "été")),
            "zip": pick("02134", "2134", "10001"),
            "store": pd.Categorical(pick(3, 7, 11, None)),
            "size": pd.Categorical(pick("S", "L", None)),
            "account": pick(2**60, 2**60 + 1, 2**60 + 2),
            "active": pick(True, False),
            "agreed": pick(True, False, None),
            "review": [" ".join(random.choice(words, 12)) for _ in range(ROWS - 2)] + [None, " "],
            "born": pick(date(1990, 1, 2), date(2001, 12, 31), date(1975, 6, 7), None),
            "seen": moments.mask(random.random(ROWS) < 0.1),
            "paid": moments.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "written": moments.dt.strftime("%Y-%m-%d %H:%M").mask(random.random(ROWS) < 0.1),
            "clock": pick(time(6, 30), time(18), None),
            "wait": hours(100).mask(random.random(ROWS) < 0.1),
            "pause": hours(9),
        }
    )
    return frame.assign(constant=1, row_id=random.permutation(ROWS))


def json_of(frame):
    """pandas would write times in UTC and long integers as numbers, which JSON cannot keep."""
    texts = {"account": str, "paid": pd.Timestamp.isoformat}
    return frame.assign(**{name: frame[name].map(how) for name, how in texts.items()})


FORMS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(
        {name: [None if pd.isna(cell) else cell for cell in frame[name]] for name in frame}
    ),
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "json": lambda frame: json_of(frame).to_json(orient="records", date_format="iso").encode(),
    "json in UTC": lambda frame: frame.to_json(orient="records", date_format="iso").encode(),
    "dicts": lambda frame: frame.to_dict("records"),
}


@pytest.fixture(scope="module")
def served(remote, tmp_path_factory):
    def serve(estimator):
        estimator.save(path := tmp_path_factory.mktemp("saved") / "model.safetensors")
        remote.load(name := unique_name(), path)
        return name

    return serve


@pytest.fixture(scope="module")
def classifier(served):
    frame = raw_frame()
    y = pd.Series(np.where(frame["price"] > 5, "dear", "Cheap"), name="band")
    fitted = NeurondClassifier(**BRIEF).fit(frame, y)
    return fitted, served(fitted), frame, y


def test_each_column_is_read_as_its_kind(classifier):
    fitted, *_ = classifier
    kinds = {}
    for feature in fitted.model_.encoder.features:
        kinds.setdefault(feature.kind, []).append(feature.name)
    assert kinds == {
        "number": ["price", "count", "cost"],
        "category": ["plan", "zip", "store", "size", "account", "agreed"],
        "boolean": ["active"],
        "text": ["review"],
        "date": ["born", "seen", "paid", "written"],
        "time": ["clock", "wait", "pause"],
    }
    assert list(fitted.ignored_features_) == ["constant", "row_id"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(-1, None)], ids=["all", "first", "last"])
def test_the_server_gives_the_same_probabilities(remote, classifier, form, rows):
    fitted, name, frame, _ = classifier
    answer = remote.classify(name, FORMS[form](frame[rows]))
    np.testing.assert_array_equal(answer.probabilities, fitted.predict_proba(frame)[rows])
    assert list(answer.labels) == list(fitted.predict(frame[rows]))


@pytest.mark.parametrize("gap", ["NA", "null"])
def test_what_pandas_reads_as_a_gap_is_one_on_the_server(remote, classifier, gap):
    fitted, name, frame, _ = classifier
    rows = frame.assign(**{each: frame[each].astype(object).fillna(gap) for each in ("size", "review")})
    expected = fitted.predict_proba(frame)
    np.testing.assert_array_equal(remote.predict(name, FORMS["csv"](rows)), expected)
    np.testing.assert_array_equal(fitted.predict_proba(rows), expected)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["size", "review"])
def test_a_lone_rows_gap_word_is_missing_on_the_server_and_in_onnx(remote, served, tmp_path, column):
    frame = raw_frame()[[column]]
    frame[::4] = None
    fitted = NeurondRegressor(**BRIEF).fit(frame, frame[column].isna() * 9 + np.linspace(0, 1, ROWS))
    name, expected = served(fitted), fitted.predict(pd.DataFrame({column: [None]}))
    assert remote.predict(name, {column: "NA"})[0] == expected != remote.predict(name, {column: "na null"})[0]
    remote.export(name, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(None, {column: np.array([["NA"]], object)})[0].ravel() == pytest.approx(expected, 1e-5)


def test_pandas_and_polars_give_the_same_answers(classifier):
    fitted, _, frame, _ = classifier
    np.testing.assert_array_equal(fitted.predict_proba(FORMS["polars"](frame)), fitted.predict_proba(frame))


def test_the_server_finds_the_target_by_its_name(remote, classifier):
    fitted, name, frame, y = classifier
    assert remote.evaluate(name, frame.join(y)).accuracy == pytest.approx(fitted.score(frame, y))


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels", [[False, True], [-1, 10, 2], [1.0, 2.0], ["a", "A", "b"], ["1", "01"]], ids=str
)
def test_the_server_gives_the_same_labels(remote, served, labels):
    y = np.array(labels * 20)
    x = np.eye(len(labels))[np.arange(len(y)) % len(labels)] + np.linspace(0, 0.1, len(y))[:, None]
    fitted = NeurondClassifier(**BRIEF | {"max_iter": 30}).fit(x, y)
    assert list(remote.classify(served(fitted), x).labels) == list(fitted.predict(x)) == list(y)


def test_the_server_gives_the_same_numbers_and_quantiles(remote, served):
    frame = raw_frame()[["price", "plan", "paid"]]
    fitted = NeurondRegressor(**BRIEF).fit(frame, frame["price"] ** 2)
    answer = remote.predictions(served(fitted), FORMS["csv"](frame), quantiles=[0.1, 0.9])
    np.testing.assert_array_equal(answer.values[:, 0], fitted.predict(frame))
    np.testing.assert_array_equal(answer.quantiles[:, 0], fitted.predict_quantiles(frame, [0.1, 0.9]))
