"""Reports, read back from their HTML and checked against scikit-learn and plain geometry."""

import base64
import hashlib
import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.path import Path
from scipy.stats import binomtest
from sklearn import calibration, metrics

from neurond import InvalidInputError, PreconditionError
from neurond.report.charts import wilson
from support.samples import as_csv, rows_of, unique_name

BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]
SMALL = {"members": 1, "hidden": [16], "epochs": 8}
AWKWARD = ["<script>alert(1)</script>", "$x$", "_leading", "顧客", '"><img src=//x>', "</style>{{ 7 * 7 }}"]


def page_of(report):
    return BeautifulSoup(report.html, "html.parser")


def words(element):
    return " ".join(element.get_text().split())


def cells(page, table):
    return [[words(cell) for cell in row.find_all(["th", "td"])] for row in page.select(f"#{table} tbody tr")]


def figure(text):
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-").rstrip("%")) / (
        100 if "%" in text else 1
    )


def noisy(seed, rows=400, labels=("no", "yes")):
    rng = np.random.default_rng(seed)
    y = rng.integers(len(labels), size=rows)
    columns = {"signal": y + rng.normal(size=rows), "noise": rng.normal(size=rows), "more": rng.random(rows)}
    return columns | {"y": [labels[each] for each in y]}


@pytest.fixture(scope="module")
def binary(remote):
    return remote.train(unique_name(), noisy(0), target="y", **SMALL)


def test_a_files_numbers_are_scikit_learns(remote, binary):
    rows = noisy(1, 1500)
    page, answer = page_of(remote.report(binary.network, rows)), remote.classify(binary.network, rows)
    truth, chance = np.array(rows["y"]) == "yes", answer.probabilities[:, 1]
    expected = {
        "accuracy": metrics.accuracy_score(rows["y"], answer.labels),
        "log_loss": metrics.log_loss(truth, chance),
        "auc": metrics.roc_auc_score(truth, chance),
    }
    assert {key: figure(words(page.find(id=key))) for key in expected} == pytest.approx(expected, abs=1e-4)
    confusion = [list(map(figure, row[1:])) for row in cells(page, "confusion")]
    assert confusion == metrics.confusion_matrix(rows["y"], answer.labels).tolist()
    shown = np.array([list(map(figure, row[2:4])) for row in cells(page, "by-class")]).T
    assert shown == pytest.approx(
        np.array(metrics.precision_recall_fscore_support(rows["y"], answer.labels)[:2]), abs=1e-3
    )
    observed, predicted = calibration.calibration_curve(truth, chance, n_bins=10)
    counts = np.histogram(chance, 10, (0, 1))[0]
    gap = np.average(abs(observed - predicted), weights=counts[counts > 0])
    assert figure(words(page.find(id="gap"))) == pytest.approx(100 * gap, abs=0.051)
    assert cells(page, "importance")[0][0] == "signal"
    assert [row[:3] for row in cells(page, "reading")][:2] == [
        ["y", "category", "target"],
        ["signal", "number", "input"],
    ]


def test_without_rows_it_shows_the_held_out_scores(remote, binary):
    page = page_of(remote.report(binary.network))
    assert figure(words(page.find(id="log_loss"))) == pytest.approx(binary.scores.log_loss, abs=1e-4)
    assert f"Scored on {binary.scores.rows} held-out rows" in words(page)
    assert page.select_one("#calibration svg") and "Give the report a file to measure it" in words(page)
    again = words(page_of(remote.report(binary.network, noisy(0), importance=False)))
    assert "as many as it trained on" in again and "Importance was not asked for" in again


def test_several_targets_are_each_scored_and_drawn(remote, name):
    x = np.random.default_rng(0).normal(size=(120, 3))
    rows = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "$price$": 1e6 * x[:, 0], "_size": x[:, 1] ** 2}
    remote.train(name, rows, target=["$price$", "_size"], **SMALL)
    page, answers = page_of(remote.report(name, rows)), remote.predict(name, rows)
    for (target, *shown), predicted in zip(cells(page, "by-target"), answers.T, strict=True):
        measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
        expected = [each(rows[target], predicted) for each in measures]
        assert list(map(figure, shown)) == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert [len(picture.select("use")) for picture in page.select("#errors .chart svg")] == [120] * 4


def test_the_page_is_inert_whatever_the_names(remote, name):
    rows = noisy(0, labels=[*AWKWARD, "long\u202e" + "g" * 500])
    rows = {AWKWARD[0]: rows["signal"], AWKWARD[4]: rows["noise"], AWKWARD[5]: rows["y"]}
    remote.train(name, rows, target=AWKWARD[5], **SMALL)
    report = remote.report(name, rows)
    page = page_of(report)
    assert {row[0] for row in cells(page, "by-class")} > set(AWKWARD) and "\u202e" not in report.html
    assert {row[0] for row in cells(page, "reading")} == set(rows)
    assert not page.select("script, img, link, iframe, object, a, [src], [style]")
    assert all(each["href"].startswith("#") for each in page.select("[href]"))
    (style,) = page.select("style")
    assert "url(" not in style.string and "@import" not in style.string
    digest = base64.b64encode(hashlib.sha256(style.string.encode()).digest()).decode()
    policy = page.select_one("head meta[http-equiv=Content-Security-Policy]")["content"]
    assert policy == f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    ids = [each["id"] for each in page.select("[id]")]
    assert len(ids) == len(set(ids))
    frame = BeautifulSoup(report._repr_html_(), "html.parser").iframe
    assert (frame["srcdoc"], frame["sandbox"]) == (report.html, [])


def corners(path):
    return np.array(re.findall(r"-?[\d.]+", path["d"]), float).reshape(-1, 2)


@pytest.mark.parametrize(
    ("layers", "weights", "truth", "wrong"),
    [
        ("2,1:step", [([[1, 2]], [-0.5])], [0, 1, 1, 1], 0),
        ("2,1:step", [([[1, 2]], [-0.5])], [0, 1, 1, 0], 1),
        ("2,2:step,1:step", [([[1, 1], [1, 1]], [-0.5, -1.5]), ([[1, -1]], [-0.5])], [0, 1, 1, 0], 0),
    ],
    ids=["or", "xor by one neuron", "xor"],
)
def test_lines_and_regions_lie_where_the_weights_say(remote, name, layers, weights, truth, wrong):
    remote.create_network(name, layers, weights=weights)
    section = page_of(remote.report(name, BITS, truth)).find(id="plane")
    assert (f"It gets {wrong} wrong" if wrong else "It gets them all right") in words(section)
    marks = np.array(
        [[each["x"], each["y"]] for each in section.select("use.fill-hue0, use.fill-hue1")], float
    )
    origin = np.array([marks[:, 0].min(), marks[:, 1].max()])  # the picture's y runs downwards
    unit = np.ptp(marks, axis=0) * [1, -1]
    lines = [
        (corners(each) - origin) / unit for each in section.select("g > path.stroke-ink[stroke-width='1.4']")
    ]
    for ends, neuron, bias in zip(lines, *weights[0], strict=True):
        assert ends @ neuron + bias == pytest.approx([0, 0], abs=1e-3)
    ones = Path((corners(section.select_one("path.fill-hue1")) - origin) / unit)
    assert ones.contains_points(BITS).tolist() == remote.classify(name, BITS).labels


def test_boolean_inputs_and_unknown_classes_are_drawn(remote, name):
    rows = [{"a": bool(a), "b": bool(b), "y": "on" if a or b else "off"} for a, b in BITS]
    remote.create_network(name, "2,1:step")
    remote.train(name, as_csv(rows), target="y", target_error=0)
    text = words(page_of(remote.report(name, as_csv([*rows, rows[0] | {"y": "new"}]))))
    assert "a class that it lacks" in text and "It gets 1 wrong" in text


def test_curves_follow_the_job_until_it_is_gone(remote, name, tmp_path):
    remote.create_network(name, "2,4:tanh,1:sigmoid")
    remote.reset(name, seed=0)
    untrained = words(page_of(remote.report(name)))
    assert "no scores of its own" in untrained and "has not been trained" in untrained
    job = remote.start_training(name, BITS, [0, 1, 1, 0], epochs=20, report_epochs=1, learning_rate=0.05)
    losses = [each.loss for each in job]
    page = page_of(remote.report(name))
    heights = corners(page.select_one("#learning g > path.stroke-hue0"))[:, 1]
    assert np.corrcoef(heights, losses)[0, 1] == pytest.approx(-1, abs=1e-4)
    assert "Scored on 4 training rows, which flatter it" in words(page)
    remote.delete_job(job.id)
    assert "has been deleted" in words(page_of(remote.report(name)))
    remote.save(name, tmp_path / "model")
    remote.load(name, tmp_path / "model")
    assert "loaded from a model file" in words(page_of(remote.report(name)))
    with remote.learn(name) as stream:
        stream.send(BITS, [0, 1, 1, 0])
    assert "learned online" in words(page_of(remote.report(name)))


def test_versions_are_compared_on_the_same_rows(remote, binary, name, tmp_path):
    remote.save(binary.network, tmp_path / "model")
    for _ in range(2):
        remote.load(name, tmp_path / "model")
    remote.train(name, noisy(2) | {"extra": np.arange(400) % 7}, **SMALL)
    rows = noisy(3)
    page = page_of(remote.report(f"{name}@1", rows))
    third, second, first = cells(page, "rivals")
    assert "Cannot be scored" in third[1] and "extra" in third[1]
    assert (second[0], first[0]) == ("2 live", "1")
    assert figure(second[2]) == pytest.approx(remote.evaluate(name, rows).log_loss, abs=1e-4)
    assert [row[5] for row in cells(page, "all-versions")] == ["train", "load", "load"]
    assert [row[2] == "\N{EN DASH}" for row in cells(page, "all-versions")] == [True, True, False]
    piped = page_of(remote.report(name, io.BytesIO(as_csv(rows_of(rows)))))
    assert "400 rows given" in words(piped) and not piped.find(id="rivals")


def test_many_classes_give_way_to_the_commonest_mistakes(remote, name):
    y = np.arange(1000) % 500
    x = np.random.default_rng(0).normal(size=(1000, 3))
    remote.create_network(name, "3,500:softmax")
    remote.train(name, x, y, epochs=1)
    page = page_of(remote.report(name, x, y, importance=False))
    confusion = metrics.confusion_matrix(y, remote.classify(name, x).labels)
    np.fill_diagonal(confusion, 0)
    listed = [list(map(int, row)) for row in cells(page, "mistakes")]
    assert [rows for *_, rows in listed] == sorted(confusion.ravel())[:-21:-1]
    assert all(confusion[actual, picked] == rows for actual, picked, rows in listed)
    assert not page.find(id="confusion") and len(page.select("#by-class .rest tr")) == 490


def test_threads_draw_the_same_page(remote, binary):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(remote.report, [binary.network] * 3))) == 1


def test_intervals_are_wilsons():
    for hits, rows in ((0, 1), (3, 10), (999, 1000)):
        expected = binomtest(hits, rows).proportion_ci(method="wilson")
        assert wilson(np.array(hits / rows), np.array(rows)) == pytest.approx(expected, abs=1e-4)


def test_refusals_say_what_to_do(remote, binary, monkeypatch, tmp_path):
    with pytest.raises(InvalidInputError, match="targets: need their inputs"):
        remote.report(binary.network, targets=[1])
    with pytest.raises(InvalidInputError, match="cannot write"):
        remote.report(binary.network).save(tmp_path)
    for module in [each for each in sys.modules if each.startswith("neurond.report")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(PreconditionError, match=r"needs jinja2.*pip install '\.\[report\]'"):
        remote.report(binary.network)


def test_a_tuned_version_shows_its_trials(remote, name):
    result = remote.tune(name, rows_of({"x": range(40), "y": range(40)}), target="y", hidden=[4], trials=2)
    shown, best = cells(page_of(remote.report(name)), "trials"), result.progress.leaderboard.best
    assert [int(row[0]) for row in shown] == [each.number for each in best]
    assert [figure(row[1]) for row in shown] == pytest.approx([each.loss for each in best], rel=1e-3)
