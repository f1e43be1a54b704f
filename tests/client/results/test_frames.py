"""Results as data frames, as text and in a notebook."""

import narwhals as nw
import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

from neurond.results import Classifications, Listing, Predictions
from support.samples import QUICK, customers, line, unique_name


@pytest.fixture(params=["pandas", "polars", "arrow"])
def columns(request):
    def convert(result):
        frame = getattr(result, f"to_{request.param}")()
        assert request.param in type(frame).__module__
        return nw.from_native(frame).to_dict(as_series=False)

    return convert


@pytest.fixture(scope="module")
def classifier(remote):
    return remote.train(unique_name(), customers(), target="churned", **QUICK)


@pytest.fixture(scope="module")
def regressor(remote):
    return remote.train(unique_name(), line(), target="y", **QUICK)


def picks(classes, indices):
    chances = np.full((len(indices), len(classes)), 1 / len(classes))
    return Classifications(1, classes, np.array(indices, int), chances, None, {}, {}, 0)


def test_predictions_with_intervals(remote, regressor, columns):
    answer = remote.predictions(regressor.network, line(), interval=0.9, keep=["y"])
    arrays = {"y": answer.values, "y_lower": answer.lower, "y_upper": answer.upper}
    assert columns(answer) == {"input_y": answer.kept["y"]} | {k: v[:, 0].tolist() for k, v in arrays.items()}


def test_classifications(remote, classifier, columns):
    answer = remote.classify(classifier.network, customers(), top_k=2)
    found = columns(answer)
    assert found.pop("label") == answer.labels
    assert found.pop("label_2") == [each[1] for each in answer.top]
    assert found.pop("probability") == answer.probabilities.max(axis=1).tolist()
    assert list(found) == [f"probability_{str(each).lower()}" for each in answer.classes]
    assert list(found.values()) == answer.probabilities.T.tolist()


def test_no_class_no_rows_large_codes_and_clashing_names(columns):
    found = columns(picks([1, 2**60 + 1], [-1, 1]))
    assert found["label"] == [None, 2**60 + 1] and np.isnan(found["probability"][0])
    assert columns(picks(["a", "b"], []))["label"] == [] and columns(Listing()) == {}
    values = np.array([[1.0, 2.0]])
    assert len(columns(Predictions(1, ["y", "y_lower"], values, values, values, {}, {}, 0))) == 6


def test_scores_and_lists(remote, classifier, columns):
    name = classifier.network
    scores = remote.evaluate(name, customers(), importance=True)
    assert columns(scores)["accuracy"] == [scores.accuracy] and "rmse" not in columns(scores)
    assert columns(scores.classes)["recall"] == [each.recall for each in scores.classes]
    assert columns(scores.importance)["column"] == [each.column for each in scores.importance]
    versions = columns(Listing(remote.list_versions(name)))
    assert (versions["aliases"], versions["log_loss"]) == (["live"], [classifier.scores.log_loss])
    assert versions["create_time"] == [classifier.details.create_time]
    assert columns(Listing(remote.list_jobs(name)))["version"] == [1]
    progress = Listing(remote.watch(classifier.job_id))
    assert columns(progress)["loss"] == [each.loss for each in progress]


def test_results_print_compactly(regressor):
    text = repr(regressor)
    assert f"rmse={regressor.scores.rmse:.4g}" in text and "None" not in text and len(text) < 400
    assert repr(picks(list(range(500)), [0] * 1000)) == (
        "Classifications(version=1, classes=[0, 1, 2, 3, 4, 5, ... 494 more], "
        "indices=<1000 array>, probabilities=<1000 x 500 array>)"
    )


def test_a_notebook_shows_a_bounded_table_of_plain_text(classifier):
    def shown(result):
        return BeautifulSoup(DisplayFormatter().format(result)[0]["text/html"], "html.parser")

    page = shown(picks(["<script>", *map(str, range(499))], [0] * 1000))
    assert not page.script and page.td.string == "<script>"
    assert (len(page.select("tbody tr")), len(page.select("th"))) == (20, 20)
    assert page.p.string == "1,000 rows and 502 columns in all"
    assert "accuracy" in shown(classifier).text and "role" in shown(classifier.details.columns).text
