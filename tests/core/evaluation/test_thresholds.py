"""Thresholds, against scikit-learn and brute force."""

import json

import numpy as np
import onnxruntime
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_curve

import nn_core
from nn_core import Dataset, InputError, ModelFileError, choose_threshold, evaluate
from nn_core.evaluation.tradeoff import at_threshold, best_decision, surer_decision
from nn_core.export import to_onnx
from nn_core.model.decision import Curve, Goal

SMALL = {"members": 2, "hidden": [16], "epochs": 15}


def loans(count, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    return x, np.where(random.random(count) < 1 / (1 + np.exp(1.5 - 2.5 * x[:, 0])), "bad", "good")


@pytest.fixture(scope="module")
def model():
    return nn_core.train(*loans(3000, 0), **SMALL).model


def scored(seed, count=400):
    random = np.random.default_rng(seed)
    scores = random.random(count).round(random.choice([1, 2, 8]))  # with ties, and without
    weights = random.lognormal(size=count) if seed % 2 else np.ones(count)
    return scores, random.random(count) < scores, weights


@pytest.mark.parametrize("seed", range(12))
def test_each_goal_gets_the_best_threshold_that_there_is(seed):
    scores, truth, weights = scored(seed)
    curve = Curve.of(scores, truth, weights, "row")
    precisions, recalls, cuts = precision_recall_curve(truth, scores, sample_weight=weights)

    def outcome(threshold):
        picked = scores >= threshold
        hits = weights[picked & truth].sum()
        cost = 2 * weights[picked & ~truth].sum() + 7 * weights[~picked & truth].sum()
        return hits / max(weights[picked].sum(), 1e-9), hits / weights[truth].sum(), cost / weights.sum()

    for goal, index, best in [
        (Goal(precision=0.7), 1, recalls[precisions >= 0.7].max()),
        (Goal(recall=0.8), 0, precisions[recalls >= 0.8].max()),
        (Goal(costs=(2, 7)), 2, min(outcome(cut)[2] for cut in [*cuts, 2])),
    ]:
        point = best_decision(curve, 1, goal).expected
        found = outcome(point.threshold)
        assert found[index] == pytest.approx(best)
        assert (point.precision, point.recall, point.cost or found[2]) == pytest.approx(found)
        assert found[0] >= (goal.precision or 0) and found[1] >= (goal.recall or 0) - 1e-9


def test_a_summary_is_small_and_exact_at_the_thresholds_that_it_keeps():
    scores, truth, weights = scored(1, 50_000)
    scores = scores + np.random.default_rng(0).normal(0, 0.01, len(scores))
    summary = Curve.of(scores, truth, weights, "row").summary()
    point = best_decision(summary, 1, Goal(recall=0.8)).expected
    assert len(summary.thresholds) < 410 and 0.8 <= point.recall < 0.806
    assert np.average(scores[truth] >= point.threshold, weights=weights[truth]) == pytest.approx(point.recall)


def test_intervals_are_wilsons():
    scores, truth, weights = scored(0)
    point = best_decision(Curve.of(scores, truth, weights, "row"), 1, Goal(recall=0.8)).expected
    hits = int(((scores >= point.threshold) & truth).sum())
    for found, rows in (point.recall_range, truth), (point.precision_range, scores >= point.threshold):
        assert found == pytest.approx(tuple(binomtest(hits, int(rows.sum())).proportion_ci(method="wilson")))


def test_a_few_lucky_rows_do_not_reach_a_precision():
    truth = np.arange(200) % 2 == 0
    truth[-5:] = True
    curve = Curve.of(np.linspace(0, 1, 200), truth, np.ones(200), "row")
    assert "at least 20 of 200 rows" in best_decision(curve, 1, Goal(precision=0.9)).shortfall


@pytest.mark.parametrize("goal", [{"precision": 0.8}, {"recall": 0.9}, {"recall": 0.6, "positive": "good"}])
def test_a_goal_chosen_on_held_out_rows_holds_on_new_ones(model, goal):
    decided = choose_threshold(model, **goal)
    decision, name = decided.head.decision, next(iter(goal))
    assert model.head.classes[decision.positive] == goal.get("positive", "bad")  # the rarer
    low, high = getattr(decision.expected, f"{name}_range")
    found = getattr(evaluate(decided, *loans(30_000, 1)).classes[decision.positive], name)
    assert abs(found - goal[name]) < high - low < 0.2


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_row_weights_count_and_class_weights_do_not(positive):
    x, y = loans(600, 2)
    weights = np.exp(x[:, 1])
    data = Dataset(*loans(600, 0), class_weights={"bad": 5}, validation=Dataset(x, y, weights, {"bad": 5}))
    result = nn_core.train(data, **SMALL)
    decided = choose_threshold(result.model, recall=0.8, positive=positive)
    said = np.array(decided.classify(x).labels)
    precision = np.average((y == positive)[said == positive], weights=weights[said == positive])
    assert decided.head.decision.expected.precision == pytest.approx(precision, abs=0.03)  # the blends differ
    # The training's own scores do apply class weights, and one half must give them back.
    even = replace(decided.head, decision=replace(decided.head.decision, threshold=0.5))
    restated, scores = at_threshold(result.scores, even), result.scores
    assert (restated.confusion, restated.diagnostics) == (scores.confusion, scores.diagnostics)
    assert restated.accuracy == pytest.approx(scores.accuracy)
    assert restated.classes[0].precision == pytest.approx(scores.classes[0].precision)
    assert restated.standard_errors == pytest.approx(scores.standard_errors, rel=0.01)


@pytest.mark.parametrize("layers", [None, "2,1:sigmoid", "2,2:linear"])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_saved_file_and_onnx_pick_by_the_threshold(model, layers, positive, tmp_path):
    x, y = loans(300, 3)
    model = nn_core.train(x, y, model=nn_core.create(layers), epochs=200).model if layers else model
    nn_core.save(choose_threshold(model, x, y, recall=0.95, positive=positive), tmp_path / "m.json")
    opened = nn_core.load(tmp_path / "m.json")
    labels = opened.classify(x).labels
    assert labels != model.classify(x).labels and np.mean(np.array(labels)[y == positive] == positive) >= 0.95
    exported = onnxruntime.InferenceSession(to_onnx(opened)).run(["label"], {"inputs": x})[0]
    assert exported.tolist() == [label or "" for label in labels]
    assert opened.classify(x, threshold=0.3).labels == model.classify(x, threshold=0.3).labels
    assert nn_core.without_threshold(opened).classify(x).labels == model.classify(x).labels


def test_a_warm_start_keeps_the_goal_and_scores_by_its_own_threshold(model):
    result = nn_core.train(*loans(1000, 4), model=choose_threshold(model, recall=0.9), epochs=2)
    expected = result.model.head.decision.expected
    assert result.scores.classes[0].recall == pytest.approx(expected.recall) and expected.recall >= 0.9
    with pytest.raises(InputError, match="give a file"):  # its weights may know the rows that it scored
        choose_threshold(result.model, recall=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "just one goal"),
        ({"precision": 0.5, "recall": 0.5}, "just one goal"),
        ({"precision": 90}, "such as 0.9"),
        ({"recall": np.nan}, "such as 0.9"),
        ({"costs": [1, 0]}, "two numbers above 0"),
        ({"recall": 0.5, "positive": "ugly"}, "not one of the classes"),
        ({"recall": 0.5, "inputs": [[0, 0]], "targets": ["bad"]}, "no row has the class 'good'"),
        ({"recall": 0.5, "inputs": [[0, 0]], "targets": ["ugly"]}, "row 1 has a class that the model lacks"),
        ({"recall": 0.5, "inputs": [[0, 0]], "targets": ["bad"], "weights": [-1]}, "give 0 or more"),
        ({"precision": 0.9, "inputs": [[0, 0]] * 2, "targets": ["bad", "good"]}, "no threshold reaches"),
    ],
)
def test_bad_requests_are_refused(model, arguments, message):
    with pytest.raises(InputError, match=message):
        choose_threshold(model, **arguments)


def test_an_edited_file_cannot_name_a_third_class(model, tmp_path):
    nn_core.save(choose_threshold(model, recall=0.9), path := tmp_path / "m.json")
    content = json.loads(path.read_text()) | {"checksum": ""}
    content["model"]["head"]["decision"]["positive"] = 2
    path.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match="class 0 or 1"):
        nn_core.load(path)


@pytest.mark.parametrize("goal", [Goal(precision=0.7), Goal(recall=0.8)])
def test_the_margin_that_it_advises_is_seldom_missed_on_new_rows(goal):
    def is_met(decision):
        """Scores are uniform and calibrated, so a threshold's true precision and recall are known."""
        cut = decision.threshold
        return (1 + cut) / 2 >= goal.precision if goal.precision else 1 - cut**2 >= goal.recall

    met = []
    for seed in range(100):
        scores, luck = np.random.default_rng(seed).random((2, 400))
        curve = Curve.of(scores, luck < scores, np.ones(400), "row")
        met.append([is_met(choose(curve, 1, goal)) for choose in (best_decision, surer_decision)])
    plain, surer = np.mean(met, axis=0)
    assert 0.3 < plain < 0.7 and surer >= 0.93
