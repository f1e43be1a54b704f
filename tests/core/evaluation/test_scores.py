"""Scores, against scikit-learn's."""

from dataclasses import astuple

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from nn_core import Dataset, InputError, create, evaluate, train
from nn_core.evaluation.auc import Auc
from nn_core.evaluation.diagnostics import Diagnostics
from nn_core.evaluation.evaluate import evaluate_batches
from nn_core.model.intervals import Residuals
from support.core import blobs, customers, fit


@pytest.mark.parametrize(("last", "classes"), [("1:sigmoid", 2), ("2:softmax", 2), ("4:softmax", 4)])
def test_classification(last, classes):
    x, y = blobs(203, classes)
    x = x.round()  # repeated rows tie, which the AUC must count as halves
    model = fit(f"4,{last}", x, y, epochs=20, learning_rate=0.01).model
    scores, answer = evaluate(model, x, y), model.classify(x)
    chances = answer.probabilities / answer.probabilities.sum(axis=1, keepdims=True)
    auc = metrics.roc_auc_score(y, chances if classes > 2 else chances[:, 1], multi_class="ovr")
    expected = metrics.accuracy_score(y, answer.labels), metrics.log_loss(y, chances), auc
    assert (scores.accuracy, scores.log_loss, scores.auc) == pytest.approx(expected, rel=1e-4)
    assert np.array_equal(scores.confusion, metrics.confusion_matrix(y, answer.labels))
    precision, recall, _, rows = metrics.precision_recall_fscore_support(y, answer.labels)
    found = [(each.precision, each.recall, each.rows) for each in scores.classes]
    assert np.transpose(found) == pytest.approx(np.array([precision, recall, rows]))


@pytest.mark.parametrize("outputs", [1, 3])
def test_weighted_regression(outputs):
    x, classes = blobs()
    y, weights = x[:, :outputs] ** 2, classes + 1
    result = train(Dataset(x, y, weights), model=create(f"4,8,{outputs}"), epochs=20)
    measures = metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [each(y, result.model.predict(x), sample_weight=weights) for each in measures]
    assert [result.scores.rmse**2, result.scores.mae, result.scores.r2] == pytest.approx(expected)
    assert result.baseline.r2 == pytest.approx(0, abs=1e-6)


def test_the_baseline_guesses_the_classes_shares():
    baseline = fit("1,1:sigmoid", [[0]] * 4, [0, 0, 0, 1], epochs=1).baseline
    expected = 0.75, 0.5, metrics.log_loss([0, 0, 0, 1], [0.25] * 4)
    assert (baseline.accuracy, baseline.auc, baseline.log_loss) == pytest.approx(expected)


def test_blank_targets_are_left_out_and_unknown_labels_are_wrong(models):
    model, x = models["plain"][0], blobs(4)[0]
    scores = evaluate(model, x, [model.classify(x).labels[0], None, 7, 7])
    assert (scores.rows, scores.unknown_labels, scores.accuracy) == (3, 2, 1 / 3)
    for targets, complaint in (([None] * 4, "no row"), ([7] * 4, "no label"), ([0], "as many targets")):
        with pytest.raises(InputError, match=complaint):
            evaluate(model, x, targets)


def test_zero_and_one_stand_for_false_and_true(models):
    model, (table, amounts) = models["classification"][0], customers()
    assert evaluate(model, table, (amounts > 60).astype(float)) == evaluate(model, table, amounts > 60)


def test_pieces_score_as_the_whole(models):
    model, (x, y) = models["plain"][0], blobs()
    pieces = [({"": x[rows]}, {"": y[rows]}) for rows in np.split(np.arange(len(x)), [1, 50])]
    assert evaluate_batches(model, pieces, importance=False) == evaluate(model, x, y)


def test_several_targets_bind_by_name():
    x, _ = blobs()
    targets, swapped = {"a": x[:, 0], "b": 9 * x[:, 1]}, {"b": 9 * x[:, 1], "a": x[:, 0]}
    model = fit("4,2", x, targets, epochs=5).model
    assert evaluate(model, x, swapped) == evaluate(model, x, targets)
    assert train(x, swapped, model=model, epochs=1).scores == train(x, targets, model=model, epochs=1).scores


def test_importance_finds_the_columns_that_matter():
    table, amounts = customers(400)
    model = train(table, amounts, members=1, hidden=(16,)).model
    ranked = [name for name, _ in evaluate(model, table, amounts, importance=True).importance]
    assert set(ranked[:2]) == {"age", "plan"} and set(ranked) == table.keys()


def test_intervals_cover_their_share_where_errors_are_small_and_large():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, (12_000, 1))
    y = x * (1 + 0.1 * rng.normal(size=x.shape))
    model = fit("1,1", x[:8000], y[:8000], validation_fraction=0.5, epochs=20, learning_rate=0.02).model
    low, high = model.predict_interval(x[8000:], 0.9)
    covered, small = (low <= y[8000:]) & (y[8000:] <= high), x[8000:] < 4
    assert [covered[small].mean(), covered[~small].mean()] == pytest.approx([0.9, 0.9], abs=0.03)


@pytest.mark.parametrize(("last", "classes"), [("1:sigmoid", 2), ("2:softmax", 2), ("4:softmax", 4)])
def test_calibration(last, classes):
    x, y = blobs(600, classes)
    model = fit(f"4,{last}", x, y, epochs=3, learning_rate=0.01).model
    bins, answer = evaluate(model, x, y).diagnostics.calibration, model.classify(x)
    picked = answer.indices == y, answer.probabilities.max(axis=1)
    expected = calibration_curve(*((y, answer.probabilities[:, 1]) if classes == 2 else picked), n_bins=10)
    assert np.transpose([(each.observed, each.predicted) for each in bins]) == pytest.approx(
        np.array(expected)
    )
    assert sum(each.rows for each in bins) == len(y)


def test_outputs_that_are_not_probabilities_have_no_calibration():
    x, y = blobs(classes=3)
    assert fit("4,3:sigmoid", x, y, epochs=1).scores.diagnostics.calibration == ()


def test_a_trainings_diagnostics_are_bounded_and_hold_no_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 2))
    y = x[:, 0] + rng.normal(size=5000)
    result = fit("2,1", x, y, epochs=3, learning_rate=0.01)
    predicted, errors = np.transpose(result.scores.diagnostics.targets[0].sample)
    assert len(errors) == 500 and np.std(errors) == pytest.approx(result.scores.rmse, rel=0.1)
    assert np.abs((predicted + errors)[:, None] - y).min() > 1e-9 and len(set(errors)) < 200
    assert result.scores.diagnostics.points == () and result.baseline.diagnostics == Diagnostics()


@pytest.mark.parametrize("seed", range(3))
def test_points_are_a_fair_sample_however_the_rows_are_cut(seed):
    x = np.column_stack([np.arange(4000.0), np.arange(4000.0) % 7])
    model, y = create("2,1"), -x[:, 0]
    cuts = np.sort(np.random.default_rng(seed).choice(np.arange(1, 4000), 6, replace=False))
    pieces = [({"": x[rows]}, {"": y[rows]}) for rows in np.split(np.arange(4000), cuts)]
    points = evaluate_batches(model, pieces, importance=False).diagnostics.points
    assert points == evaluate(model, x, y).diagnostics.points
    assert len(set(points)) == 500 and all((b, target) == (a % 7, -a) for a, b, target in points)
    assert np.mean(points, axis=0)[0] == pytest.approx(2000, rel=0.1)


def test_a_few_hundred_errors_give_intervals_that_grow_with_the_prediction():
    rng = np.random.default_rng(0)
    predicted = rng.lognormal(0, 0.5, (20_700, 1))
    truth = predicted * (1 + 0.1 * rng.standard_t(5, predicted.shape))
    low, high = (
        Residuals.fit(predicted[:700], truth[:700]).at([0.05, 0.95], predicted[700:]).transpose(2, 0, 1)
    )
    covered = ((low <= truth[700:]) & (truth[700:] <= high))[predicted[700:, 0].argsort()]
    assert covered.reshape(4, -1).mean(axis=1) == pytest.approx(0.9, abs=0.04)


def numbers_of(scores):
    def flat(value):
        return [x for part in value for x in flat(part)] if isinstance(value, tuple) else [value]

    return [each for each in flat(astuple(scores)) if isinstance(each, int | float)]


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_no_score_depends_on_the_size_of_the_blocks(classes, monkeypatch):
    x, y = blobs(400, classes or 3)
    y = y if classes else 1e6 + x[:, :2] * [1, 50]
    data = Dataset(x, y, weights=np.random.default_rng(0).random(len(x)))

    def scores():
        result = train(data, epochs=2, hidden=[8])
        found = result.scores, result.baseline, evaluate(result.model, x, y, importance=True)
        return [number for each in found for number in numbers_of(each)]

    whole = scores()
    monkeypatch.setattr("nn_core.evaluation.scores.BLOCK_CELLS", 30)
    assert scores() == pytest.approx(whole, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_an_auc_from_a_sample_is_close_even_if_the_rows_are_sorted(seed, monkeypatch):
    monkeypatch.setattr("nn_core.evaluation.auc._HELD_SCORES", 40_000)  # a tenth of them
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.integers(50, size=8000))
    chances = np.exp(rng.normal(size=(8000, 50)) + np.eye(50)[truth] * np.linspace(0, 2, 50))
    chances /= chances.sum(axis=1, keepdims=True)
    auc = Auc(50)
    for rows in np.split(np.arange(8000), 16):
        auc.add(chances[rows], truth[rows], np.ones(len(rows)))
    exact = metrics.roc_auc_score(truth, chances, multi_class="ovr")
    assert 0 < abs(auc.result() - exact) < 0.005
